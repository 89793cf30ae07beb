"""How deposits become signals."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from calolab.detector import Detector, Layer, tabulated
from calolab.errors import suggest
from calolab.events import CellLayout, Channel, Grid
from calolab.events.record import POSITION_QUANTA
from calolab.settings import Name, Settings
from calolab.units import Energy, Length, PerEnergy

Light = Literal["scintillation", "cherenkov"]
LIGHT: tuple[Light, ...] = ("scintillation", "cherenkov")

SMALLEST_CELL = 0.5  # mm; five times the stored precision
THINNEST_LAYER = 5 * POSITION_QUANTA[2]

Share = Annotated[float, Field(ge=0, le=1)]
# No curve is published for the EQR20: this is a blue-sensitive SiPM's usual shape, with its peak.
_EQR20 = {300: 0.1, 350: 0.35, 380: 0.44, 420: 0.478, 460: 0.45, 500: 0.39, 550: 0.31, 600: 0.24}
_EQR20 |= {700: 0.13, 800: 0.06, 900: 0.02}
SENSORS = {"EQR20-approximate": [(f"{nm} nm", share) for nm, share in _EQR20.items()]}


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

    @property
    def layers(self) -> tuple[float, float, float]:
        """The period, and the thickness and the front of one active layer."""
        thickness = self.period * self.fraction
        return self.period, thickness, 0.0 if self.position == "front" else -thickness


class Detection(Settings):
    """A sensor on each cell's back face, behind a medium with the refractive index `coupling`."""

    sensor: Annotated[tuple[tuple[Length, Share], ...], Field(min_length=2)]
    reflectivity: Share = 0.96
    walls: Literal["specular", "diffuse"] = "specular"
    coupling: Annotated[float, Field(ge=1, le=4)] = 1.0

    @field_validator("sensor", mode="before")
    @classmethod
    def _look_up(cls, sensor: Any) -> Any:
        if isinstance(sensor, str) and sensor not in SENSORS:
            raise ValueError(f"unknown sensor '{sensor}'; {suggest(sensor, SENSORS)}")
        return SENSORS[sensor] if isinstance(sensor, str) else sensor

    def efficiency_at(self, wavelengths: np.ndarray) -> np.ndarray:
        return tabulated(self.sensor, wavelengths, outside=0.0)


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
    detection: Detection | None = None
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
        if self.photoelectrons and self.detection:
            raise ValueError("photoelectrons and detection both set the efficiency; give one")
        return self

    @property
    def is_additive(self) -> bool:
        """Whether an event's totals can be had without its cells."""
        return not self.threshold and "charged" not in self.channels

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
        for layer, material in zip(layers, materials, strict=True) if self.detection else ():
            if not material.refractive_index:
                raise ValueError(f"detection needs a refractive_index for {layer.material}")
            if "scintillation" in self.channels and material.light_yield and not material.emission:
                raise ValueError(f"detection needs an emission spectrum for {layer.material}")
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
