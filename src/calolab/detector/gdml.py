"""A detector as GDML. Geant4 centres its world on the origin, half a depth behind ours."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from calolab.detector.layers import Layer
from calolab.detector.materials import Material
from calolab.detector.sections import Vector
from calolab.detector.stack import MARGIN, Detector

_CENTRE = (0.0, 0.0, 0.0)


def to_gdml(detector: Detector) -> str:
    """Volumes that are read out carry their index in `detector.active` as "Active"."""
    document = _Document(detector)
    width, height, depth = detector.size
    daughters, active = [], 0
    for number, (layer, front, *_) in enumerate(detector.placed):
        volume = document.layer(f"layer{number}", layer, active if layer.active else None)
        daughters.append((volume, (0.0, 0.0, front + (layer.thickness - depth) / 2)))
        active += layer.active
    world = (width + 2 * MARGIN, height + 2 * MARGIN, depth + 2 * MARGIN)
    document.box("world", detector.surroundings, world, daughters)
    setup = SubElement(document.root, "setup", name="Default", version="1.0")
    SubElement(setup, "world", ref="world")
    indent(document.root)
    return tostring(document.root, encoding="unicode")


def geant4_name(name: str, material: Material) -> str:
    """A material's name in GDML, kept apart from those of elements and NIST materials."""
    return material.nist if material.nist and material.density is None else f"material_{name}"


class _Document:
    def __init__(self, detector: Detector) -> None:
        self.root = Element("gdml")
        self.materials, self.solids, self.structure = (
            SubElement(self.root, section) for section in ("materials", "solids", "structure")
        )
        self.surroundings = detector.surroundings
        self.references: dict[str, str] = {}
        for name, material in detector.used_materials().items():
            self.references[name] = self.material(name, material)

    def material(self, name: str, material: Material) -> str:
        if (reference := geant4_name(name, material)) == material.nist:
            return reference
        node = SubElement(self.materials, "material", name=reference)
        SubElement(node, "D", value=repr(material.density), unit="g/cm3")
        for element, count in sorted(material.atoms.items()):
            SubElement(node, "composite", n=str(count), ref=element)
        for part, fraction in sorted(material.mixture.items()):
            SubElement(node, "fraction", n=repr(fraction), ref=self.references[part])
        if material.nist:
            SubElement(node, "fraction", n="1", ref=material.nist)
        return reference

    def box(
        self,
        name: str,
        material: str,
        size: Vector,
        daughters: Iterable[tuple[str, Vector]] = (),
        active: int | None = None,
    ) -> str:
        SubElement(self.solids, "box", _xyz(size), name=f"{name}_box", lunit="mm")
        volume = SubElement(self.structure, "volume", name=name)
        SubElement(volume, "materialref", ref=self.references[material])
        SubElement(volume, "solidref", ref=f"{name}_box")
        for copy, (daughter, position) in enumerate(daughters):
            placement = SubElement(volume, "physvol", copynumber=str(copy))
            SubElement(placement, "volumeref", ref=daughter)
            SubElement(placement, "position", _xyz(position), name=f"{name}_{copy}", unit="mm")
        if active is not None:
            SubElement(volume, "auxiliary", auxtype="Active", auxvalue=str(active))
        return name

    def layer(self, name: str, layer: Layer, active: int | None) -> str:
        matrix, depth = layer.matrix, layer.thickness
        if matrix is None:
            return self.box(name, layer.material, (*layer.face, depth), active=active)
        cell = self.box(f"{name}_cell", layer.material, (*matrix.cell, depth), active=active)
        if wrapping := matrix.wrapping:
            x, y = (side + 2 * wrapping.thickness for side in matrix.cell)
            cell = self.box(f"{name}_wrapping", wrapping.material, (x, y, depth), [(cell, _CENTRE)])
        # Rows keep the file's size proportional to the matrix's side, not its area.
        (nx, ny), (dx, dy) = matrix.count, matrix.pitch
        wall = matrix.wall.material if matrix.wall else self.surroundings
        cells = [(cell, ((i - (nx - 1) / 2) * dx, 0.0, 0.0)) for i in range(nx)]
        row = self.box(f"{name}_row", wall, (nx * dx, dy, depth), cells)
        rows = [(row, (0.0, (j - (ny - 1) / 2) * dy, 0.0)) for j in range(ny)]
        frame = matrix.frame.material if matrix.frame else wall
        return self.box(name, frame, (*layer.face, depth), rows)


def _xyz(vector: Vector) -> dict[str, str]:
    return {axis: repr(value) for axis, value in zip("xyz", vector, strict=True)}
