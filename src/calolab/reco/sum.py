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


class Sum(Method):
    """Calibrated on the training beam, or left on the readout's electron `scale`."""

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
        slope = response(task.train, channel)
        return Fit(
            {"factor": np.array(electron_scale / slope.value)}, {f"c_{SYMBOLS[channel]}": slope}
        )

    def predict(self, parameters: Columns, measured: Measured) -> Estimate:
        return Estimate(parameters["factor"] * measured.energy() + measured.hcal)
