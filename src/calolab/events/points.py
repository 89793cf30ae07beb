"""Imported hits lie where their file has them. Methods need cells: this finds some, and bins."""

from typing import NamedTuple

import numpy as np

from calolab.errors import InputError
from calolab.events.hits import Hits, Signals
from calolab.events.layout import CellLayout, Frame, Grid
from calolab.events.record import Columns
from calolab.events.shards import Batch

_SAME = 0.02  # mm
_MOST_ALONG, _MOST_LAYERS, _FOR_SPACING = 4000, 500, 20_000


class _Axis(NamedTuple):
    first: float
    pitch: float
    cells: int


def find_cells(
    batch: Batch, axis: str, cell: tuple[float, float, float] | None
) -> tuple[Frame, CellLayout]:
    """The lattice that the hits lie on. Along an axis with none, cells as wide as hits are apart.

    The origin is put on the front face, where the showers' axis meets the nearest half cell.
    """
    rows, counts = batch.rows, batch.events["rows"]
    if not counts.any():
        raise InputError("the training events have no hits")
    positions = Frame(axis).turn(rows)
    distinct = [_distinct(values) for values in positions]
    spacing = _spacing(positions, counts)
    lattices = [None if cell else _lattice(values, spacing) for values in distinct]
    axes = [
        lattice or _covering(values, cell[number] if cell else spacing)
        for number, (lattice, values) in enumerate(zip(lattices, distinct, strict=True))
    ]
    weights = np.abs(rows["energy"]) + 1e-9
    origin = [
        first + round(2 * (np.average(values, weights=weights) - first) / pitch) * pitch / 2
        for (first, pitch, _), values in zip(axes[:2], positions, strict=False)
    ]
    depths, deep = [axes[2].first], axes[2]
    if not (cell or lattices[2]) and len(distinct[2]) <= _MOST_LAYERS and lattices[0]:
        depths, deep = distinct[2].tolist(), _Axis(0, float(np.diff(distinct[2]).min()), 1)
        lattices[2] = deep  # layers at uneven depths, each a grid of its own
    origin.append(depths[0] - deep.pitch / 2)
    x, y = (
        round(first - pitch / 2 - zero, 6)
        for (first, pitch, _), zero in zip(axes[:2], origin, strict=False)
    )
    _, pitch, shape = zip(*axes[:2], deep, strict=True)
    grids = tuple(Grid((x, y, round(z - depths[0], 6)), pitch, shape) for z in depths)
    return Frame(axis, (origin[0], origin[1], origin[2]), all(lattices)), CellLayout(grids)


def _distinct(values: np.ndarray) -> np.ndarray:
    ordered = np.unique(values).astype(float)
    return ordered[np.diff(ordered, prepend=-np.inf) > _SAME] if len(ordered) < 1e5 else ordered


def _spacing(positions: tuple[np.ndarray, ...], counts: np.ndarray) -> float:
    """The usual distance from a hit to the next one of its event; 1 mm if there is none."""
    from scipy.spatial import KDTree

    event = np.repeat(np.arange(len(counts)), counts) * 1e9
    points = np.unique(np.column_stack([event, *positions])[:_FOR_SPACING], axis=0)
    distances = KDTree(points).query(points, [2])[0]
    near = distances[distances < 1e9]
    return max(float(f"{np.median(near):.3g}"), 0.1) if near.size else 1.0


def _lattice(values: np.ndarray, spacing: float) -> _Axis | None:
    if len(values) == 1:
        return _Axis(float(values[0]), spacing, 1)
    gaps = np.diff(values)
    steps = np.rint(gaps / np.median(gaps[gaps < 1.5 * gaps.min()]))
    pitch = float(f"{gaps.sum() / steps.sum():.6g}")
    if (
        steps.sum() >= _MOST_ALONG
        or np.abs(gaps / pitch - steps).max() > 0.02
        or pitch < spacing / 20
    ):
        return None
    return _Axis(float(values[0]), pitch, int(steps.sum()) + 1)


def _covering(values: np.ndarray, pitch: float) -> _Axis:
    pitch = max(pitch, float(np.ptp(values)) / _MOST_ALONG)
    return _Axis(float(values[0]), pitch, round(float(np.ptp(values)) / pitch) + 1)


def binned(signals: Signals, counts: np.ndarray, points: Columns) -> Hits:
    """Each point goes to the nearest cell, and those that share one are added up."""
    from calolab.events.slots import add_by_key  # Numba is slow to import

    layout, event = signals.layout, np.repeat(np.arange(len(counts)), counts)
    cell = layout.nearest(*(signals.frame or Frame()).turn(points))[0]
    values = np.array([*(points[name] for name in signals.columns), np.ones(len(cell))], float)
    keys, sums = add_by_key(event * layout.first_cells[-1] + cell, values)
    order = np.argsort(keys)
    event, cell = np.divmod(keys[order], layout.first_cells[-1])
    *sums, merged = sums[:, order]
    columns = {name: v.astype(np.float32) for name, v in zip(signals.columns, sums, strict=True)}
    if signals.sections:
        columns["section"] = np.rint(columns["section"] / merged).astype(np.int32)
    if signals.timed:
        columns["time"] /= merged
    return Hits(signals, np.bincount(event, minlength=len(counts)), {"cell": cell, **columns})
