"""`dual`: E = (k S / e_s - C / e_c) / (k - 1), with S and C the two light totals."""

from typing import Any, Literal

import numpy as np
from pydantic import field_validator

from calolab.diagnostics import Diagnostic, Panel, Series
from calolab.errors import InputError
from calolab.events import Columns, Measured, Sample
from calolab.reco.base import Estimate, Fit, Method, Task
from calolab.reco.sum import response
from calolab.resolution import Value
from calolab.settings import Name

_LIGHT = ("scintillation", "cherenkov")
_REPLICAS = 200


class Dual(Method):
    """k is the slope of C / (e_c E) against S / (e_s E) in `sample`, or a fixed number.

    The anchored line runs through the electron point (1, 1) and the sample's mean. Least
    squares is flattened by leakage and noise, and then gives too high an energy.
    """

    k: Literal["anchored", "least-squares"] | float = "anchored"
    sample: Name | None = None

    @field_validator("k", mode="before")
    @classmethod
    def _is_usable(cls, k: Any) -> Any:
        if k not in ("anchored", "least-squares") and not (isinstance(k, int | float) and k > 1):
            raise ValueError('should be "anchored", "least-squares" or a number above 1')
        return k

    def channel_sets(self, available: tuple[str, ...]) -> list[tuple[str, ...]]:
        if self.channels and set(self.channels) != set(_LIGHT):
            raise InputError("dual readout uses scintillation and cherenkov")
        return [_LIGHT]

    def calibration_samples(self, electrons: str) -> dict[str, str]:
        own = {"electrons": electrons} | ({"hadrons": self.sample} if self.sample else {})
        return own | super().calibration_samples(electrons)

    def fit(self, task: Task) -> Fit:
        calibration = {"hadrons": task.train, **task.calibration}
        sample = f"the sample '{self.sample}'" if self.sample else "the training sample"
        e_s, e_c = (response(calibration["electrons"], channel) for channel in _LIGHT)
        electrons, hadrons = _rows(calibration["electrons"]), _rows(calibration["hadrons"])
        rng = np.random.default_rng(0)
        replicas = [
            self._slope(
                *(rows[rng.integers(len(rows), size=len(rows))] for rows in (electrons, hadrons))
            )
            for _ in range(_REPLICAS)
        ]
        k = Value(value=self._slope(electrons, hadrons), error=float(np.std(replicas)))
        if not np.isfinite(k.value + k.error) or abs(k.value - 1) < k.error:
            raise InputError(
                f"the slope k = {k.value:.3g} ± {k.error:.2g} cannot be told from 1; use more "
                f"events in {sample} and the electron sample, or fix k"
            )
        s, c = (hadrons[:, 1:] / hadrons[:, :1] / (e_s.value, e_c.value)).T
        ends = np.array([max(1 - 1 / abs(k.value), np.quantile(s, 0.01)), 1.05])
        series = [
            Series(label=f"k = {k}", x=ends, y=1 + k.value * (ends - 1)),
            Series(label="electrons", x=[1], y=[1], markers=True),
        ]
        panel = Panel(x_label="$S/(e_s E)$", y_label="$C/(e_c E)$", cloud=(s, c), series=series)
        caption = (
            f"Cherenkov against scintillation light in {sample}. "
            "Events on the line are given their true energy."
        )
        constants = {"e_s": e_s, "e_c": e_c, "k": k}
        parameters = {name: np.array(constant.value) for name, constant in constants.items()}
        return Fit(parameters, constants, Diagnostic(caption=caption, panels=[panel]))

    def predict(self, parameters: Columns, measured: Measured) -> Estimate:
        e_s, e_c, k = (parameters[name] for name in ("e_s", "e_c", "k"))
        s, c = (measured.values[channel] for channel in _LIGHT)
        return Estimate((k * s / e_s - c / e_c) / (k - 1) + measured.hcal)

    def _slope(self, electrons: np.ndarray, hadrons: np.ndarray) -> float:
        if not isinstance(self.k, str):
            return self.k
        per_mev = electrons[:, 0] @ electrons[:, 1:] / (electrons[:, 0] @ electrons[:, 0])
        energy, light = hadrons[:, 0], hadrons[:, 1:] / per_mev
        if self.k == "least-squares":
            return float(np.polyfit(light[:, 0] / energy, light[:, 1] / energy, 1)[0])
        s, c = light.sum(axis=0) / energy.sum()
        return float((1 - c) / (1 - s)) if abs(1 - s) > 1e-9 else np.nan


def _rows(sample: Sample) -> np.ndarray:
    """Energy, S and C of the events that left energy to measure."""
    rows = np.column_stack([sample.target, *(sample.measured.values[c] for c in _LIGHT)])
    return rows[sample.target > 0]
