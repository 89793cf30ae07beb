"""The cells of a readout: those that light is made in, and those that are read."""

import math
from itertools import groupby

from calolab.detector import Detector, Placed
from calolab.events import CellLayout, Grid
from calolab.readout.settings import SMALLEST_CELL, THINNEST_LAYER, Readout


def physical_layout(detector: Detector, readout: Readout) -> CellLayout:
    """A grid for each active layer."""
    return CellLayout(
        tuple(_grid(placed, readout.of(placed.section)) for placed in detector.active)
    )


def read_layout(detector: Detector, readout: Readout) -> CellLayout:
    return CellLayout(
        tuple(g for name in detector.read_sections for g in read_grids(detector, readout, name))
    )


def read_grids(detector: Detector, readout: Readout, section: str) -> list[Grid]:
    """One section's grids, after merging. The last cell along an axis may have fewer parts."""
    own = readout.of(section)
    grids = [_grid(placed, own) for placed in detector.active if placed.section == section]
    (across, up, along), merged = own.merge, []
    if along > 1 and len(grids) > 1:
        if (
            len({(g.corner[:2], g.pitch[:2], g.shape[:2]) for g in grids}) > 1
            or max(g.shape[2] for g in grids) > 1
        ):
            raise ValueError("only layers that are alike, and one cell deep, merge along z")
        runs = [
            [grid for _, grid in run]
            for _, run in groupby(enumerate(grids), lambda pair: pair[0] // along)
        ]
        depths = [run[-1].corner[2] + run[-1].pitch[2] - run[0].corner[2] for run in runs]
        grids = [
            r[0]._replace(pitch=(*r[0].pitch[:2], d)) for r, d in zip(runs, depths, strict=True)
        ]
    for corner, pitch, shape in grids:
        factors = [min(pair) for pair in zip((across, up, along), shape, strict=True)]
        merged.append(
            Grid(
                corner,
                tuple(side * factor for side, factor in zip(pitch, factors, strict=True)),
                tuple(-(-count // factor) for count, factor in zip(shape, factors, strict=True)),
            )
        )
    return merged


def _grid(placed: Placed, readout: Readout) -> Grid:
    """A slab's cells are centred on it; the outermost may reach past its edges."""
    layer = placed.layer
    if layer.matrix:
        pitch, shape = (*layer.matrix.pitch, layer.thickness), (*layer.matrix.count, 1)
    else:
        size = (*layer.face, layer.thickness)
        x, y, z = map(min, readout.cell or layer.cell or size, size)
        pitch = (x, y, z)
        nx, ny, nz = (math.ceil(side / p - 1e-9) for side, p in zip(size, pitch, strict=True))
        shape = (nx, ny, nz)
    if min(pitch[:2]) < SMALLEST_CELL or (shape[2] > 1 and pitch[2] < THINNEST_LAYER):
        raise ValueError(
            f"cells must be at least {SMALLEST_CELL:g} mm wide and {THINNEST_LAYER:g} mm deep"
        )
    x, y = (
        centre - count * side / 2
        for centre, count, side in zip(placed.centre, shape, pitch, strict=False)
    )
    return Grid((x, y, placed.front), pitch, shape)
