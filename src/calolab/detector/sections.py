"""Sections: runs of layers, or volumes of a GDML file, that are calibrated as one."""

from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from calolab.detector.layers import Layer
from calolab.settings import Settings
from calolab.units import Length

Vector = tuple[float, float, float]
_REGULAR = 1e-3  # of a pitch


class Placed(NamedTuple):
    """A layer at its depth. Only a GDML file's volumes can lie off the axis."""

    layer: Layer
    front: float
    section: str = ""
    centre: tuple[float, float] = (0.0, 0.0)

    @property
    def back(self) -> float:
        return self.front + self.layer.thickness


class Extent(Settings):
    """What Geant4 found of a section's volumes: their box, their spacing and their material."""

    low: Vector
    high: Vector
    pitch: Vector
    material: str

    @classmethod
    def of(cls, boxes: np.ndarray, material: str) -> Self:
        """From the lowest and highest corner of each. Uneven spacing makes one cell of all."""
        low, high = boxes[:, :3].min(axis=0), boxes[:, 3:].max(axis=0)
        pitch = high - low
        for axis, centres in enumerate((boxes[:, :3] + boxes[:, 3:]).T / 2):
            gaps = np.diff(np.unique(centres.round(4)))
            if gaps.size and np.ptp(gaps) < _REGULAR * gaps[0]:
                pitch[axis] = gaps.mean()
        return cls(low=low.tolist(), high=high.tolist(), pitch=pitch.tolist(), material=material)


class Survey(Settings):
    """What Geant4 found in a GDML file, in its coordinates; `digest` stands for its content."""

    digest: str
    world: Vector
    sections: dict[str, Extent]


class Section(Settings):
    """Either `layers`, `repeat` times over, or the `volumes` of a GDML file."""

    layers: tuple[Layer, ...] = ()
    repeat: Annotated[int, Field(ge=1)] = 1
    size: tuple[Length, Length] | None = None
    volumes: tuple[Annotated[str, Field(pattern=r"^[^\n\x00]+$")], ...] = ()
    material: str | None = None
    cell: tuple[Length, Length, Length] | None = None

    @model_validator(mode="before")
    @classmethod
    def _slabs_take_its_size(cls, table: Any) -> Any:
        if not (
            isinstance(table, dict) and "size" in table and isinstance(table.get("layers"), list)
        ):
            return table
        sized = [
            {"size": table["size"]} | layer
            if isinstance(layer, dict) and "matrix" not in layer
            else layer
            for layer in table["layers"]
        ]
        return table | {"layers": sized}

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.layers) == bool(self.volumes):
            raise ValueError("give either layers, or the volumes of a GDML file")
        foreign = {"material", "cell"} if self.layers else {"repeat", "size"}
        if given := foreign & self.model_fields_set:
            raise ValueError(
                f"{given.pop()} is not for a section of {'layers' if self.layers else 'volumes'}"
            )
        return self

    def around(self, name: str, extent: Extent, depth: float) -> Placed:
        """The slab of whole cells that holds its volumes, in a detector of this depth."""
        low, high, cell = (
            np.array(v) for v in (extent.low, extent.high, self.cell or extent.pitch)
        )
        cell = np.minimum(cell, high - low)
        size = (np.ceil((high - low) / cell - 1e-6) * cell).tolist()
        x, y, z = ((low + high) / 2).tolist()
        layer = Layer.model_construct(
            material=self.material or extent.material,
            thickness=size[2],
            active=True,
            size=(size[0], size[1]),
            cell=tuple(cell.tolist()),
        )
        return Placed(layer, round(z + (depth - size[2]) / 2, 9), name, (x, y))
