"""Where the entries of a fixed-length vector of cells lie, as rows of x, y and z in mm."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from calolab.errors import InputError
from calolab.formats.mapping import Mapping

# CaloChallenge's datasets 2 and 3 by their voxels: layers, angles, and rings with their width.
_CHALLENGE = {6480: (45, 16, 9, 4.65), 40_500: (45, 50, 18, 2.325)}
_CHALLENGE_LAYER = 3.4  # mm; a binning file gives no depths


def on_grid(mapping: Mapping, length: int) -> np.ndarray:
    assert mapping.grid is not None
    if (cells := int(np.prod(mapping.grid))) != length:
        raise InputError(f"the grid has {cells} cells, but an event has {length} energies")
    slowest_first = ["xyz".index(axis) for axis in reversed(mapping.order or "xyz")]
    indices = np.indices([mapping.grid[axis] for axis in slowest_first]).reshape(3, -1)
    return np.asarray(indices[np.argsort(slowest_first)].T * (mapping.cell or (1.0, 1.0, 1.0)))


def in_rings(mapping: Mapping, length: int) -> np.ndarray:
    """CaloChallenge's order: the radius runs fastest, then the angle from -pi, then the layer."""
    if mapping.binning:
        layers = _read_binning(Path(mapping.binning))
    elif length in _CHALLENGE:
        depth, angles, rings, width = _CHALLENGE[length]
        layers = [(width * np.arange(rings + 1), angles)] * depth
    else:
        raise InputError(
            f"{length} voxels are not those of dataset 2 or 3; give the binning XML file"
        )
    thickness, parts = mapping.cell[2] if mapping.cell else _CHALLENGE_LAYER, []
    for number, (edges, angles) in enumerate(layers):
        angle = np.pi * ((2 * np.arange(angles) + 1) / angles - 1)
        plane = np.outer(np.exp(1j * angle), (edges[1:] + edges[:-1]) / 2).ravel()
        parts.append(
            np.column_stack(
                [plane.real, plane.imag, np.full(len(plane), (number + 0.5) * thickness)]
            )
        )
    if (voxels := sum(map(len, parts))) != length:
        raise InputError(f"{mapping.binning} has {voxels} voxels, but an event has {length}")
    return np.concatenate(parts)


def _read_binning(path: Path) -> list[tuple[np.ndarray, int]]:
    try:
        layers = [
            (np.array(layer.attrib["r_edges"].split(","), float), int(layer.attrib["n_bin_alpha"]))
            for layer in ElementTree.parse(path).iter("Layer")
        ]
    except (OSError, ElementTree.ParseError, KeyError, ValueError) as error:
        raise InputError(f"cannot read the binning {path}: {error}") from None
    if sum(len(edges) * angles for edges, angles in layers) > 10**7:
        raise InputError(f"{path} has over ten million voxels")
    return [(edges, angles) for edges, angles in layers if len(edges) > 1]
