"""Estimates in each bin, with their bootstrap replicas."""

from typing import NamedTuple

import numpy as np

from calolab.resolution.bins import Bin
from calolab.resolution.estimators import estimate
from calolab.resolution.settings import Analysis


class Replicated(NamedTuple):
    """A value for each bin, and a row of bootstrap deviations for each."""

    values: np.ndarray
    deviations: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        return np.asarray(self.deviations.std(axis=1))

    def over(self, other: "Replicated") -> "Replicated":
        ratio = self.values / other.values
        deviations = (self.deviations - ratio[:, None] * other.deviations) / other.values[:, None]
        return Replicated(ratio, deviations)


def at_bin_energy(true: np.ndarray, reconstructed: np.ndarray, slope: float) -> np.ndarray:
    """Move each event along the response to the bin's mean energy, so its width adds none."""
    return np.asarray(reconstructed - slope * (true - true.mean()))


def estimates_in(
    bins: list[Bin], samples: list[np.ndarray], analysis: Analysis
) -> list[np.ndarray]:
    # Seeded by its events, a bin is resampled alike for every method.
    seeds = [int(b.members[0]) for b in bins]
    estimates = [estimate(s, analysis.estimator, n) for s, n in zip(samples, seeds, strict=True)]
    return [np.array(column) for column in zip(*estimates, strict=True)]
