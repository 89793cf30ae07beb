"""How deposits become signals."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from calolab.detector import Detector, Layer
from calolab.events import CellLayout, Channel, Grid
from calolab.events.record import POSITION_QUANTA
from calolab.settings import Name, Settings
from calolab.units import Energy, Length, PerEnergy

Light = Literal["scintillation", "cherenkov"]
LIGHT: tuple[Light, ...] = ("scintillation", "cherenkov")

SMALLEST_CELL = 0.5  # mm; five times the stored precision
THINNEST_LAYER = 5 * POSITION_QUANTA[2]


class Sampling(Settings):
    """A sampling calorimeter emulated in a slab: only `fraction` of each `period` gives signal."""

    period: Length
    fraction: Annotated[float, Field(gt=0, le=1)]
    position: Literal["front", "back"] = "back"

    @model_validator(mode="after")
    def _is_resolved(self) -> Self:
        if self.period * self.fraction < THINNEST_LAYER * (1 - 1e-9):
            raise ValueError(f"active layers must be at least {THINNEST_LAYER:g} mm thick")
        return self


class Hcal(Settings):
    """The virtual detector's energy, smeared by stochastic / sqrt(E / GeV) (+) constant."""

    stochastic: Annotated[float, Field(ge=0, le=3)]
    constant: Annotated[float, Field(ge=0, le=1)] = 0.0


class Readout(Settings):
    """The first channel gives a hit its energy, and `threshold` applies to that."""

    channels: Annotated[tuple[Channel, ...], Field(min_length=1)]
    cell: tuple[Length, Length, Length] | None = None
    sampling: Sampling | None = None
    quenching: bool = True
    photostatistics: bool = True
    photoelectrons: dict[Light, PerEnergy] = {}
    threshold: Energy = 0.0
    calibration_sample: Name = "electrons"
    calibrate_to: Literal["beam", "deposit"] = "beam"
    hcal: Hcal | None = None

    @model_validator(mode="after")
    def _channels_agree(self) -> Self:
        if len(set(self.channels)) < len(self.channels):
            raise ValueError("a channel is listed twice")
        if unread := set(self.photoelectrons) - set(self.channels):
            raise ValueError(f"photoelectrons are given for {unread.pop()}, which is not read")
        return self

    def require_suits(self, detector: Detector) -> None:
        layers = [placed.layer for placed in detector.active]
        materials = [detector.material(layer.material) for layer in layers]
        if any(layer.matrix for layer in layers) and self.sampling:
            raise ValueError("sampling is emulated in slabs; a matrix's cells are read whole")
        if all(layer.matrix for layer in layers) and self.cell:
            raise ValueError("a matrix's cells are physical; change matrix.cell in the detector")
        if "scintillation" in self.channels and not any(m.light_yield for m in materials):
            raise ValueError("scintillation needs a light_yield for an active material")
        if "cherenkov" in self.channels and not any(m.refractive_index for m in materials):
            raise ValueError("cherenkov needs a refractive_index for an active material")
        if self.hcal and not detector.virtual_detector:
            raise ValueError("an hcal needs a detector.virtual_detector")
        self.layout(detector)

    def layout(self, detector: Detector) -> CellLayout:
        return CellLayout(tuple(self._grid(layer, front) for layer, front in detector.active))

    def _grid(self, layer: Layer, front: float) -> Grid:
        """A slab's cells are centred on the axis; the outermost may reach past its edges."""
        if layer.matrix:
            pitch, shape = (*layer.matrix.pitch, layer.thickness), (*layer.matrix.count, 1)
        else:
            size = (*layer.face, layer.thickness)
            x, y, z = map(min, self.cell or layer.cell or size, size)
            pitch = (x, y, z)
            nx, ny, nz = (math.ceil(side / p - 1e-9) for side, p in zip(size, pitch, strict=True))
            shape = (nx, ny, nz)
        if min(pitch[:2]) < SMALLEST_CELL or (shape[2] > 1 and pitch[2] < THINNEST_LAYER):
            raise ValueError(
                f"cells must be at least {SMALLEST_CELL:g} mm wide and {THINNEST_LAYER:g} mm deep"
            )
        return Grid((-shape[0] * pitch[0] / 2, -shape[1] * pitch[1] / 2, front), pitch, shape)
