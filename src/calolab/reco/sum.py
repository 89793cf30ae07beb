"""`sum`: one channel's total, divided by a constant."""

from typing import Literal

import numpy as np

from calolab.errors import InputError
from calolab.events import Columns, Measured, Sample
from calolab.events.record import SYMBOLS
from calolab.reco.base import Estimate, Fit, Method, Task
from calolab.resolution import Value, through_origin


def response(sample: Sample, channel: str) -> Value:
    """Signal per MeV, from the line through the origin."""
    slope = through_origin(sample.target, sample.measured.values[channel])
    if not slope.value > 0:
        raise InputError(f"the {channel} channel has no signal; check the threshold and the beam")
    return slope


def section_factors(sample: Sample) -> np.ndarray:
    """What each section's energy is to be multiplied by, for the narrowest sum with no bias."""
    measured = sample.measured
    (channel, scale), *_ = measured.signals.scales.items()
    energies, overall = measured.section_energies(), scale / response(sample, channel).value
    weight = 1 / np.sqrt(sample.beam_energy.clip(0.05 * sample.beam_energy.mean()))
    # A section that is always empty keeps the overall factor.
    missing = (sample.target - overall * measured.energy()) * weight
    factors = overall + np.linalg.lstsq(energies * weight[:, None], missing)[0]
    return np.asarray(factors / through_origin(sample.target, energies @ factors).value)


class Sum(Method):
    """Calibrated on the training beam, or left on the readout's electron `scale`.

    On the beam, each section gets a factor of its own.
    """

    scale: Literal["beam", "electron"] = "beam"

    @property
    def wants_margin(self) -> bool:
        return False

    def channel_sets(self, available: tuple[str, ...]) -> list[tuple[str, ...]]:
        return [(channel,) for channel in self.channels or available]

    def fit(self, task: Task) -> Fit:
        ((channel, electron_scale),) = task.train.measured.signals.scales.items()
        if self.scale == "electron":
            return Fit({"factor": np.array(1.0)})
        if sections := task.train.measured.signals.sections:
            factors = section_factors(task.train)
            named = {
                f"factor@{s}": Value(value=f, error=0)
                for s, f in zip(sections, factors, strict=True)
            }
            return Fit({"factors": factors}, named)
        slope = response(task.train, channel)
        return Fit(
            {"factor": np.array(electron_scale / slope.value)}, {f"c_{SYMBOLS[channel]}": slope}
        )

    def predict(self, parameters: Columns, measured: Measured) -> Estimate:
        if "factors" in parameters:
            return Estimate(measured.section_energies() @ parameters["factors"] + measured.hcal)
        return Estimate(parameters["factor"] * measured.energy() + measured.hcal)
