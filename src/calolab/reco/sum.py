"""`sum`: one channel's total, divided by a constant."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from calolab.errors import InputError
from calolab.events import Measured, Sample
from calolab.events.record import SYMBOLS
from calolab.reco.base import Method
from calolab.resolution import Value, through_origin


def response(sample: Sample, channel: str) -> Value:
    """Signal per MeV, from the line through the origin."""
    slope = through_origin(sample.target, sample.measured.values[channel])
    if not slope.value > 0:
        raise InputError(f"the {channel} channel has no signal; check the threshold and the beam")
    return slope


@dataclass(frozen=True)
class SumModel:
    channel: str
    per_mev: float
    constants: dict[str, Value]
    diagnostic: None = None

    def predict(self, measured: Measured) -> np.ndarray:
        return np.asarray(measured.values[self.channel] / self.per_mev + measured.hcal)


class Sum(Method):
    """Calibrated on the training beam, or left on the readout's electron `scale`."""

    scale: Literal["beam", "electron"] = "beam"

    def channel_sets(self, available: tuple[str, ...]) -> list[tuple[str, ...]]:
        return [(channel,) for channel in self.channels or available]

    def fit(
        self, channels: tuple[str, ...], train: Sample, calibration: Mapping[str, Sample]
    ) -> SumModel:
        (channel,) = channels
        if self.scale == "electron":
            return SumModel(channel, train.measured.signals.scales[channel], {})
        slope = response(train, channel)
        return SumModel(channel, slope.value, {f"c_{SYMBOLS[channel]}": slope})
