"""`rms` and `zcog`: the sum divided by p0 + p1 x, for a shower's width or depth x.

The coefficients depend on energy. The CRILIN paper looks them up by the true beam energy; the
default looks them up by the reconstructed one, the HCAL's included.
"""

from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from calolab.diagnostics import Diagnostic, Panel, Series
from calolab.errors import InputError
from calolab.events import Columns, Measured
from calolab.reco.base import FEWEST_TO_FIT, Estimate, Fit, Method, Task
from calolab.units import GEV, Energy

_AXES = {"rms": "transverse RMS [mm]", "zcog": "depth of the centre of gravity [mm]"}
_SHOWERING = 0.05  # the share of the beam's energy that an event must leave to be fitted
_EVENTS_PER_INTERVAL, _EVENTS_PER_SLICE, _MOST_SLICES = 50, 12, 10
_KNOTS = 12


class _Lines(NamedTuple):
    """p0 and p1 at some energies. Beyond `limits`, x is held at them."""

    energies: np.ndarray
    coefficients: np.ndarray
    limits: np.ndarray
    floor: np.ndarray

    def response(self, x: np.ndarray, energy: np.ndarray) -> np.ndarray:
        p0, p1 = (np.interp(energy, self.energies, column) for column in self.coefficients.T)
        return np.asarray(np.maximum(p0 + p1 * x.clip(*self.limits), self.floor))


class Shape(Method):
    """With `uses_truth`, a line is fitted in each `interval` of true beam energy."""

    uses_truth: bool = False
    interval: Annotated[Energy, Field(gt=0)] = 5 * GEV

    @model_validator(mode="after")
    def _interval_is_used(self) -> Self:
        if "interval" in self.model_fields_set and not self.uses_truth:
            raise ValueError("an interval is of true energy, so it needs uses_truth = true")
        return self

    @property
    def needs_truth(self) -> bool:
        return self.uses_truth or super().needs_truth

    @property
    def needs_shapes(self) -> bool:
        return True

    def channel_sets(self, available: tuple[str, ...]) -> list[tuple[str, ...]]:
        return [(channel,) for channel in self.channels or available[:1]]

    def fit(self, task: Task) -> Fit:
        train = task.train
        seen = train.measured.energy()
        used = (train.target > _SHOWERING * train.beam_energy) & (seen > 0)
        if np.count_nonzero(used) < FEWEST_TO_FIT:
            raise InputError(f"fewer than {FEWEST_TO_FIT} training events leave a shower to fit")
        x, energy = train.measured.shape(self.method)[used], train.beam_energy[used]
        target, limits = train.target[used], np.quantile(x, (0.005, 0.995))
        ratio = seen[used] / target
        if self.uses_truth:
            knots, coefficients = _lines_through_peaks(x, ratio, energy, self.interval)
        else:
            knots, coefficients = _smooth_lines(x.clip(*limits), ratio, energy, target)
        floor = np.quantile(ratio, 0.05)  # a line may cross zero where events are rare
        lines = _Lines(knots, coefficients, limits, np.array(floor))
        return Fit(lines._asdict(), diagnostic=_diagnostic(self.method, lines, x, ratio, energy))

    def predict(self, parameters: Columns, measured: Measured) -> Estimate:
        energy = measured.energy() + measured.hcal
        for _ in range(10):  # the coefficients change slowly, so this settles quickly
            energy = self._corrected(parameters, measured, energy)
        return Estimate(energy)

    def predict_with_truth(
        self, parameters: Columns, measured: Measured, beam_energy: np.ndarray
    ) -> Estimate:
        if not self.uses_truth:
            return self.predict(parameters, measured)
        knots = parameters["energies"]
        interval = np.searchsorted((knots[1:] + knots[:-1]) / 2, beam_energy)
        return Estimate(self._corrected(parameters, measured, knots[interval]))

    def _corrected(self, parameters: Columns, measured: Measured, energy: np.ndarray) -> np.ndarray:
        response = _Lines(**parameters).response(measured.shape(self.method), energy)
        return np.asarray(measured.energy() / response + measured.hcal)


def _lines_through_peaks(
    x: np.ndarray, ratio: np.ndarray, energy: np.ndarray, interval: float
) -> tuple[np.ndarray, np.ndarray]:
    """In each interval, a line through the median response in slices of x."""
    count = max(min(round(np.ptp(energy) / interval), len(x) // _EVENTS_PER_INTERVAL), 1)
    edges = np.linspace(energy.min(), energy.max(), count + 1)
    index, knots, lines = np.searchsorted(edges[1:-1], energy), [], []
    for number, knot in enumerate((edges[1:] + edges[:-1]) / 2):
        members = np.flatnonzero(index == number)
        if len(members) < 2:
            continue
        slices = np.clip(len(members) // _EVENTS_PER_SLICE, 2, _MOST_SLICES)
        parts = np.array_split(members[np.argsort(x[members])], slices)
        design = [(1.0, np.median(x[part])) for part in parts]
        lines.append(np.linalg.lstsq(np.array(design), [np.median(ratio[p]) for p in parts])[0])
        knots.append(knot)
    return np.array(knots), np.array(lines)


def _smooth_lines(
    x: np.ndarray, ratio: np.ndarray, energy: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """p0 and p1 linear in log E, by least squares of the signal with stochastic weights."""
    low, high = np.quantile(energy, (0.05, 1))
    knots = np.geomspace(low, high, _KNOTS)
    log_energy = np.log(energy.clip(low) / high)
    design = np.column_stack([np.ones_like(x), x, log_energy, x * log_energy])
    weight = target / np.sqrt(energy)
    base, trend = np.linalg.lstsq(design * weight[:, None], ratio * weight)[0].reshape(2, 2)
    return knots, base + np.log(knots / high)[:, None] * trend


def _diagnostic(
    observable: str, lines: _Lines, x: np.ndarray, ratio: np.ndarray, energy: np.ndarray
) -> Diagnostic:
    panels, across = [], np.linspace(lines.limits[0], lines.limits[1])
    for levels in ((0.1, 0.3), (0.7, 0.9)):
        low, high = np.quantile(energy, levels)
        shown = (energy >= low) & (energy <= high)
        line = lines.response(across, np.full_like(across, (low + high) / 2))
        panels.append(
            Panel(
                title=f"{low / GEV:.3g} to {high / GEV:.3g} GeV",
                x_label=_AXES[observable],
                y_label="sum / true energy in the calorimeter",
                cloud=(x[shown], ratio[shown]),
                series=[Series(label="correction", x=across, y=line)],
            )
        )
    caption = "Response of showering training events, and the line that it is divided by."
    return Diagnostic(caption=caption, panels=panels)
