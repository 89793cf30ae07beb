"""What is shot at the detector."""

import math
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from calolab.detector import MARGIN, Detector
from calolab.errors import suggest
from calolab.settings import Name, Settings
from calolab.units import GEV, Coordinate, Energy

MAX_ENERGY = 10_000 * GEV

_GEANT4_NAMES = {
    "e-": 11, "e+": -11, "mu-": 13, "mu+": -13, "gamma": 22, "pi+": 211, "pi-": -211, "pi0": 111,
    "kaon+": 321, "kaon-": -321, "kaon0L": 130, "kaon0S": 310, "proton": 2212, "neutron": 2112,
    "anti_proton": -2212, "anti_neutron": -2112, "lambda": 3122, "deuteron": 1000010020,
    "triton": 1000010030, "alpha": 1000020040, "electron": 11, "positron": -11, "photon": 22,
}  # fmt: skip


def pdg_code(particle: str | int) -> int:
    """The code of a particle named as in Geant4 ("kaon0L") or by the PDG ("K(L)0", "C12")."""
    if isinstance(particle, int):
        return particle
    common = {name.lower(): code for name, code in _GEANT4_NAMES.items()}
    if particle.strip().lower() in common:
        return common[particle.strip().lower()]
    from particle import Particle, ParticleNotFound  # its tables take a while to load

    try:
        return int(Particle.from_name(particle).pdgid)
    except ParticleNotFound:
        raise ValueError(
            f"unknown particle '{particle}'; {suggest(particle, _GEANT4_NAMES)}"
        ) from None


class Spectrum(Settings):
    """Kinetic energies. Events take the `discrete` values in turn."""

    uniform: tuple[Energy, Energy] | None = None
    log_uniform: tuple[Energy, Energy] | None = None
    discrete: Annotated[tuple[Energy, ...], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _is_one_spectrum(self) -> Self:
        if sum(form is not None for form in (self.uniform, self.log_uniform, self.discrete)) != 1:
            raise ValueError("give exactly one of uniform, log_uniform and discrete")
        if (limits := self.uniform or self.log_uniform) and limits[0] >= limits[1]:
            raise ValueError("a range goes from the lower energy to the higher")
        if self.limits[0] == 0 and not self.uniform:
            raise ValueError("these energies must be above zero")
        if self.limits[1] > MAX_ENERGY:
            raise ValueError(f"energies go up to {MAX_ENERGY / GEV:g} GeV; check the unit")
        return self

    @property
    def limits(self) -> tuple[float, float]:
        energies = self.uniform or self.log_uniform or self.discrete or ()
        return min(energies), max(energies)

    def draw(self, rng: np.random.Generator, event: int) -> float:
        (low, high), fraction = self.limits, 1 - rng.random()
        if self.discrete:
            return self.discrete[event % len(self.discrete)]
        return low + (high - low) * fraction if self.uniform else low * (high / low) ** fraction


class Beam(Settings):
    """Primaries start on the front face, or on that of the section `start`, in a Gaussian `spot`
    (sigma) around `position`."""

    particle: str | int
    energy: Spectrum
    position: tuple[Coordinate, Coordinate] = (0.0, 0.0)
    spot: tuple[Annotated[Coordinate, Field(ge=0)], Annotated[Coordinate, Field(ge=0)]] = (0.0, 0.0)
    direction: tuple[float, float, float] = (0.0, 0.0, 1.0)
    start: Name | None = None

    @field_validator("particle")
    @classmethod
    def _is_known(cls, particle: str | int) -> str | int:
        pdg_code(particle)
        return particle

    @field_validator("energy", mode="before")
    @classmethod
    def _plain_energies_are_discrete(cls, energy: Any) -> Any:
        if isinstance(energy, dict | Spectrum):
            return energy
        return {"discrete": energy if isinstance(energy, list) else [energy]}

    @field_validator("direction")
    @classmethod
    def _enters(cls, direction: tuple[float, ...]) -> tuple[float, ...]:
        if direction[2] <= 0:
            raise ValueError("the beam would miss: the detector lies along +z")
        return tuple(component / math.hypot(*direction) for component in direction)

    def start_in(self, detector: Detector) -> float:
        """Geant4's z at which primaries start."""
        depth = detector.size[2]
        return detector.front_of(self.start) - depth / 2 if self.start else -(depth + MARGIN) / 2

    def require_hits(self, detector: Detector) -> None:
        if self.start and self.start not in detector.sections:
            raise ValueError(
                f"unknown section '{self.start}'; {suggest(self.start, detector.sections)}"
            )
        face = detector.size[:2]
        for centre, spot, side in zip(self.position, self.spot, face, strict=True):
            if abs(centre) >= side / 2 or spot > side:
                raise ValueError(
                    f"the beam's position or spot misses the {face[0]:g} x {face[1]:g} mm face"
                )

    def draw_entry(self, rng: np.random.Generator, face: tuple[float, float]) -> np.ndarray:
        """The part of the spot that lies off the face is left out, as a trigger would do."""
        while True:
            entry = rng.normal(self.position, self.spot)
            if abs(entry[0]) < face[0] / 2 and abs(entry[1]) < face[1] / 2:
                return entry
