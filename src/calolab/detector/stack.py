"""A detector: layers along z, from the front face at z = 0."""

from graphlib import CycleError, TopologicalSorter
from itertools import accumulate
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from calolab.detector.layers import Layer
from calolab.detector.materials import NIST_PREFIX, Material, built_in, over_built_in
from calolab.errors import suggest
from calolab.settings import Name, Settings
from calolab.units import Length

MAX_LAYERS = 2000
MAX_EXTENT = 20_000.0  # mm; single-precision positions still resolve 2 um here


class Placed(NamedTuple):
    """A layer at its depth."""

    layer: Layer
    front: float

    @property
    def back(self) -> float:
        return self.front + self.layer.thickness


class Detector(Settings):
    """`layers`, `repeat` times over, in the smallest box of `surroundings` that holds them."""

    layers: Annotated[tuple[Layer, ...], Field(min_length=1)]
    repeat: Annotated[int, Field(ge=1)] = 1
    materials: dict[Name, Material] = {}
    surroundings: str = "G4_AIR"
    virtual_detector: tuple[Length, Length] | None = None
    wavelengths: tuple[Length, Length] = (350e-6, 550e-6)

    @field_validator("materials", mode="before")
    @classmethod
    def _complete_materials(cls, tables: Any) -> Any:
        if not isinstance(tables, dict):
            return tables
        return {name: over_built_in(name, table) for name, table in tables.items()}

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if len(self.layers) * self.repeat > MAX_LAYERS:
            raise ValueError(f"more than {MAX_LAYERS} layers")
        if max(self.size) > MAX_EXTENT:
            raise ValueError(f"larger than {MAX_EXTENT / 1000:g} m; check the units")
        if not self.active:
            raise ValueError("no layer is read out; set active = true on one")
        if self.wavelengths[0] >= self.wavelengths[1]:
            raise ValueError("wavelengths go from the shorter to the longer")
        for name, material in self.used_materials().items():
            index = material.refractive_index
            if index and not np.all(index.at(np.linspace(*self.wavelengths, 50)) >= 1):
                raise ValueError(f"{name} needs a refractive index of 1 or more at all wavelengths")
        return self

    @property
    def placed(self) -> list[Placed]:
        layers = self.layers * self.repeat
        fronts = accumulate((layer.thickness for layer in layers), initial=0.0)
        return [Placed(layer, round(z, 9)) for layer, z in zip(layers, fronts, strict=False)]

    @property
    def active(self) -> list[Placed]:
        return [placed for placed in self.placed if placed.layer.active]

    @property
    def size(self) -> tuple[float, float, float]:
        """Width, height and depth of the enclosing box."""
        faces = [layer.face for layer in self.layers] + [self.virtual_detector or (0.0, 0.0)]
        width, height = np.max(faces, axis=0).tolist()
        return width, height, self.repeat * sum(layer.thickness for layer in self.layers)

    def material(self, name: str) -> Material:
        if name in self.materials:
            return self.materials[name]
        if table := over_built_in(name, {}):
            return Material.read(table)
        hint = suggest(name, [*self.materials, *built_in()])
        raise ValueError(
            f"unknown material '{name}'; {hint} (Geant4's own start with {NIST_PREFIX})"
        )

    def used_materials(self) -> dict[str, Material]:
        """Every material in the detector, ingredients before their mixtures."""
        parts = [name for layer in self.layers for name in layer.materials]
        pending, ingredients = [self.surroundings, *parts], {}
        for name in pending:
            if name not in ingredients:
                ingredients[name] = sorted(self.material(name).mixture)
                pending += ingredients[name]
        try:
            order = list(TopologicalSorter(ingredients).static_order())
        except CycleError as error:
            raise ValueError(f"mixture '{error.args[1][0]}' contains itself") from None
        return {name: self.material(name) for name in order}
