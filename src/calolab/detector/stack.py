"""A detector: sections along z, from the front face at z = 0."""

import math
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from calolab.detector.layers import Layer
from calolab.detector.materials import NIST_PREFIX, Material, built_in, over_built_in
from calolab.detector.sections import Placed, Section, Survey
from calolab.errors import suggest
from calolab.settings import Name, Settings
from calolab.units import Length

MAX_LAYERS, MAX_MATRIX_CELLS = 2000, 10_000_000
MAX_EXTENT = 20_000.0  # mm; single-precision positions still resolve 2 um here
# The world exceeds the detector by this much (mm), so that primaries start inside it.
MARGIN = 0.002


class Detector(Settings):
    """`layers`, `repeat` times over, or `sections` in a row, in the smallest box of `surroundings`
    that holds them. Or the world of a `gdml` file, to which reading adds a `survey`."""

    layers: tuple[Layer, ...] = ()
    repeat: Annotated[int, Field(ge=1)] = 1
    sections: dict[Name, Section] = {}
    gdml: str | None = None
    survey: Survey | None = None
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
        if bool(self.layers) == bool(self.sections) or (self.sections and self.repeat > 1):
            raise ValueError("give either layers, with their repeat, or sections")
        if any(bool(section.volumes) != bool(self.survey) for section in self._sections.values()):
            raise ValueError("a gdml file goes with sections that all name their volumes")
        if sum(len(one.layers) * one.repeat for one in self._sections.values()) > MAX_LAYERS:
            raise ValueError(f"more than {MAX_LAYERS} layers; lower the repeat")
        if sum(math.prod(m.count) for p in self.placed if (m := p.layer.matrix)) > MAX_MATRIX_CELLS:
            raise ValueError(f"more than {MAX_MATRIX_CELLS:,} matrix cells; cut slabs into cells")
        if max(self.size) > MAX_EXTENT:
            raise ValueError(f"larger than {MAX_EXTENT / 1000:g} m; check the units")
        if not self.active:
            raise ValueError("no layer is read out; set active = true on one")
        if self.survey:
            extents = self.survey.sections.items()
            for (first, before), (second, after) in pairwise(extents):
                if after.low[2] < before.high[2] - 1e-6:
                    raise ValueError(
                        f"the section {second} begins before {first} ends; list them along +z, "
                        "with volumes that share their depths in one section"
                    )
        if self.wavelengths[0] >= self.wavelengths[1]:
            raise ValueError("wavelengths go from the shorter to the longer")
        for name, material in self.used_materials().items():
            index = material.refractive_index
            if index and not np.all(index.at(np.linspace(*self.wavelengths, 50)) >= 1):
                raise ValueError(f"{name} needs a refractive index of 1 or more at all wavelengths")
        return self

    @property
    def _sections(self) -> dict[str, Section]:
        return self.sections or {
            "": Section.model_construct(layers=self.layers, repeat=self.repeat)
        }

    @cached_property
    def placed(self) -> list[Placed]:
        if self.survey:
            extents, depth = self.survey.sections, self.size[2]
            return [one.around(name, extents[name], depth) for name, one in self.sections.items()]
        layers = [
            (layer, name) for name, s in self._sections.items() for layer in s.layers * s.repeat
        ]
        fronts = accumulate((layer.thickness for layer, _ in layers), initial=0.0)
        return [
            Placed(one, round(z, 9), name) for (one, name), z in zip(layers, fronts, strict=False)
        ]

    @cached_property
    def active(self) -> list[Placed]:
        return [placed for placed in self.placed if placed.layer.active]

    @property
    def read_sections(self) -> list[str]:
        """The names of those with an active layer; "" if there are no sections."""
        return list(dict.fromkeys(placed.section for placed in self.active))

    def front_of(self, section: str) -> float:
        if self.survey:
            return self.survey.sections[section].low[2] + self.size[2] / 2
        return next(placed.front for placed in self.placed if placed.section == section)

    @cached_property
    def size(self) -> tuple[float, float, float]:
        """Width, height and depth of the enclosing box."""
        if self.survey:
            width, height, depth = (side - 2 * MARGIN for side in self.survey.world)
            return width, height, depth
        sections = self._sections.values()
        faces = [layer.face for section in sections for layer in section.layers]
        width, height = np.max([*faces, self.virtual_detector or (0.0, 0.0)], axis=0).tolist()
        return (
            width,
            height,
            sum(s.repeat * sum(one.thickness for one in s.layers) for s in sections),
        )

    def material(self, name: str) -> Material:
        if name in self.materials:
            return self.materials[name]
        if table := over_built_in(name, {}):
            return Material.read(table)
        if self.survey and name in (extent.material for extent in self.survey.sections.values()):
            return Material.model_construct()  # the file's own, which gives no light
        hint = suggest(name, [*self.materials, *built_in()])
        raise ValueError(
            f"unknown material '{name}'; {hint} (Geant4's own start with {NIST_PREFIX})"
        )

    def used_materials(self) -> dict[str, Material]:
        """Every material in the detector, ingredients before their mixtures."""
        parts = [name for placed in self.placed for name in placed.layer.materials]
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
