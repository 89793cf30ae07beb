"""Where a library can stand in for Geant4: in layers that are one medium, or nearly so."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from calolab.detector import Detector, Material
from calolab.detector.gdml import geant4_name, to_gdml
from calolab.detector.layers import Layer, Matrix
from calolab.transport.bridge import Substance

VOID, GEANT4 = -1, -2  # in place of a medium's number: nothing happens there, or all is tracked
REGION = np.dtype(
    [(name, "f8") for name in ("front", "back", "half_width", "half_height")]
    + [("own_share", "f8"), ("stretch", "f8")]  # of the steps in a matrix; see `_averaged`
    + [("medium", "i8"), ("beside", "i8"), ("volume", "i8"), ("is_delicate", "i8")]
)
_GAS = 0.01  # g/cm3
_THIN_WALL, _THIN_LAYER = 0.01, 0.05  # radiation lengths
_LEAST_FILLED = 0.9
_THIN_SAMPLE, _ELECTRON_REACH = 15.0, 12.0  # g/cm2
_AVERAGED = "averaged-matrix"

Lookup = Callable[[str], Substance]


def find_regions(
    detector: Detector, substances: Mapping[str, Substance]
) -> tuple[np.ndarray, list[Detector]]:
    """A REGION for each layer, in Geant4's coordinates; and a cube of each of their media."""
    if detector.gdml:  # its volumes may have any shape
        return np.empty(0, REGION), []

    def lookup(name: str) -> Substance:
        return substances[geant4_name(name, detector.material(name))]

    kinds: dict[Layer, tuple[float, ...]] = {}
    cubes: dict[str, tuple[int, Detector]] = {}
    for layer in dict.fromkeys(placed.layer for placed in detector.placed):
        face, shares = layer.face, [1.0, 1.0]
        name, materials = layer.material, detector.materials
        beside = VOID if lookup(detector.surroundings).density < _GAS else GEANT4
        if (medium := _in_place_of_a_medium(layer, lookup)) is None:
            if matrix := layer.matrix:
                face = (matrix.count[0] * matrix.pitch[0], matrix.count[1] * matrix.pitch[1])
                mixture, *shares = _averaged(layer.material, matrix, lookup)
                name, materials = _AVERAGED, materials | {_AVERAGED: mixture}
                if matrix.frame and _depth([matrix.frame], lookup) > _THIN_LAYER:
                    beside = GEANT4
            cube = _cube(name, materials, layer.thickness)
            medium = cubes.setdefault(to_gdml(cube), (len(cubes), cube))[0]
        kinds[layer] = (face[0] / 2, face[1] / 2, *shares, medium, beside)
    middle = detector.size[2] / 2
    volumes = np.cumsum([placed.layer.active for placed in detector.placed]) - 1
    delicate = _near_thin_active_layers([placed.layer for placed in detector.placed], lookup)
    regions = [
        (front - middle, front + one.thickness - middle, *kinds[one], n if one.active else -1, near)
        for (one, front, *_), n, near in zip(detector.placed, volumes, delicate, strict=True)
    ]
    return np.array(regions, REGION), [cube for _, cube in cubes.values()]


def _near_thin_active_layers(layers: list[Layer], lookup: Lookup) -> np.ndarray:
    """Their signal hangs on how electrons cross boundaries, which only Geant4 gets right."""
    masses = np.array([layer.thickness / 10 * lookup(layer.material).density for layer in layers])
    thin = (masses < _THIN_SAMPLE) & [layer.active for layer in layers]
    backs = masses.cumsum()
    fronts = backs - masses
    between = np.maximum(fronts[:, None] - backs[thin], fronts[thin] - backs[:, None])
    return np.asarray((between < _ELECTRON_REACH).any(axis=1))


def _in_place_of_a_medium(layer: Layer, lookup: Lookup) -> int | None:
    if all(lookup(name).density < _GAS for name in layer.materials):
        return GEANT4 if layer.active else VOID
    if (matrix := layer.matrix) is None:
        return None
    is_filled = math.prod(matrix.cell) >= _LEAST_FILLED * math.prod(matrix.pitch)
    is_slight = not layer.active and _depth([layer], lookup) < _THIN_LAYER
    walls = [shell for shell in (matrix.wrapping, matrix.wall) if shell]
    return None if _depth(walls, lookup) < _THIN_WALL and (is_filled or is_slight) else GEANT4


def _depth(parts: list, lookup: Lookup) -> float:
    """Of layers or shells, in radiation lengths."""
    return float(sum(part.thickness / lookup(part.material).radiation_length for part in parts))


def _averaged(own: str, matrix: Matrix, lookup: Lookup) -> tuple[Material, float, float]:
    """Cells and walls as one mixture. The cells get the share of its steps that they have of its
    electrons; and such a step is as much shorter as the cells are richer in electrons."""
    volumes, inner, gap = {own: math.prod(matrix.cell)}, math.prod(matrix.cell), 0.0
    for shell in (shell for shell in (matrix.wrapping, matrix.wall) if shell):
        gap += 2 * shell.thickness
        outer = math.prod(side + gap for side in matrix.cell)
        volumes[shell.material], inner = volumes.get(shell.material, 0.0) + outer - inner, outer
    masses = {name: volume * lookup(name).density for name, volume in volumes.items()}
    electrons = sum(volume * lookup(name).electron_density for name, volume in volumes.items())
    mass, richness = sum(masses.values()), lookup(own).electron_density * inner / electrons
    mixture = Material.model_construct(
        mixture={name: part / mass for name, part in masses.items()}, density=mass / inner
    )
    return mixture, richness * math.prod(matrix.cell) / inner, 1 / richness


def _cube(name: str, materials: dict[str, Material], thickness: float) -> Detector:
    """Few tracks get that far within the layer. Layers of about one thickness share a cube."""
    side = 4.0 * 2 ** math.ceil(math.log2(max(thickness, 32)))
    layer = Layer.model_construct(material=name, thickness=side, size=(side, side), active=True)
    return Detector.model_construct(layers=(layer,), materials=materials, surroundings=name)
