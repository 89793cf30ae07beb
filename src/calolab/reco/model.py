"""A fitted method with all that it was fitted for, stored as one safetensors file."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from safetensors import SafetensorError, safe_open

from calolab.diagnostics import Diagnostic
from calolab.errors import CalolabError, InputError
from calolab.events import CellLayout, Columns, Measured, Sample, Signals
from calolab.files import digest, save_arrays
from calolab.reco.base import FEWEST_TO_FIT, Estimate, Fit, Method, Task
from calolab.reco.methods import METHODS
from calolab.reco.mips import convert_mips, fit_mips
from calolab.resolution import Value
from calolab.units import GEV

FORMAT_VERSION = 1
_DIAGNOSTICS = ("diagnostic", "mip_diagnostic")
_SCALE_TOLERANCE = 0.1  # two electron samples agree far better than this


class Prediction(NamedTuple):
    """Per event, in MeV. `sigma` is None unless the method estimates it."""

    energy: np.ndarray
    sigma: np.ndarray | None
    out_of_range: np.ndarray


@dataclass(frozen=True, repr=False)
class Model:
    """`energies` and `signal` are the training sample's ranges of beam energy and plain sum."""

    method: Method
    fit: Fit
    signals: Signals
    has_hcal: bool
    energies: tuple[float, float]
    signal: tuple[float, float]
    provenance: dict[str, Any]

    @classmethod
    def train(
        cls, method: Method, channels: tuple[str, ...], task: Task, provenance: dict[str, Any]
    ) -> Self:
        train = task.train
        signals = train.measured.signals.only(channels)
        train = Sample(replace(train.measured, signals=signals), train.truth)
        train = train.within(method.train_range, method.train_events)
        train = train.filled_in() if method.learns else train
        for role, sample in {"training": train, **task.calibration}.items():
            if len(sample.measured) < FEWEST_TO_FIT:
                raise InputError(f"too few events: the {role} sample needs {FEWEST_TO_FIT} or more")
        fit = method.fit(replace(task, train=train))
        if method.mip_sample:
            mips = fit_mips(task.calibration["mips"], task.yields["cherenkov"])
            fit = replace(
                fit,
                parameters=fit.parameters | mips.parameters,
                constants=fit.constants | mips.constants,
                mip_diagnostic=mips.diagnostic,
            )
        energies, signal = (
            (float(values.min()), float(values.max()))
            for values in (train.beam_energy, _plain_sum(train.measured))
        )
        provenance = provenance | {"events": len(train.measured)}
        return cls(method, fit, signals, train.measured.has_hcal, energies, signal, provenance)

    def predict(self, measured: Measured) -> Prediction:
        if self.method.needs_truth:
            raise InputError("this model uses the true energy, so it predicts only within a study")
        measured = self._accept(measured)
        return self._finish(measured, self.method.predict(self._own, measured), None)

    def predict_with_truth(self, sample: Sample) -> Prediction:
        measured = self._accept(sample.measured)
        estimate = self.method.predict_with_truth(self._own, measured, sample.beam_energy)
        deposited = sample.truth["deposited"] if self.method.mip_tag == "truth" else None
        return self._finish(measured, estimate, deposited)

    @property
    def key(self) -> str:
        """The same for equal models."""
        sums = {
            name: zlib.crc32(np.asarray(v).tobytes()) for name, v in self.fit.parameters.items()
        }
        return digest(self.method.model_dump(), self.signals.to_json(), sums)

    @property
    def _own(self) -> Columns:
        return {n: v for n, v in self.fit.parameters.items() if not n.startswith("mip.")}

    def require_suits(self, layout: CellLayout, channels: Sequence[str], has_hcal: bool) -> None:
        """Refuse hits that mean something else than those of the training did."""
        if layout != self.signals.layout:
            raise InputError(f"the model is for {self.signals.layout}, not {layout}")
        if missing := [channel for channel in self.signals.inputs if channel not in channels]:
            raise InputError(f"the model needs the {missing[0]} channel, which these hits lack")
        if has_hcal != self.has_hcal:
            raise InputError(f"the model is for events with{'out' * has_hcal} an HCAL")

    def _accept(self, measured: Measured) -> Measured:
        theirs = measured.signals
        self.require_suits(theirs.layout, theirs.inputs, measured.has_hcal)
        for channel, scale in self.signals.scales.items():
            if abs(theirs.scales[channel] / scale - 1) > _SCALE_TOLERANCE:
                raise InputError(
                    f"the model is for a {channel} signal of {scale:.4g} per MeV, but these hits "
                    f"have {theirs.scales[channel]:.4g}; they come from another readout"
                )
        return replace(measured, signals=self.signals)

    def _finish(
        self, measured: Measured, estimate: Estimate, deposited: np.ndarray | None
    ) -> Prediction:
        """A network may answer inside its range for an event far outside, so the sum counts too."""
        energy, sigma = estimate
        if self.method.mip_sample:
            energy = convert_mips(self.fit.parameters, measured, energy, deposited)
        if not (finite := np.isfinite(energy)).all():
            raise CalolabError(f"{self.method.method} gave no number for event {finite.argmin()}")
        outside = np.zeros(len(energy), bool)
        for values, (low, high) in ((energy, self.energies), (_plain_sum(measured), self.signal)):
            outside |= (values < low) | (values > high)
        return Prediction(energy, sigma, outside)

    def save(self, path: str | Path) -> None:
        fit = self.fit
        about = {
            "format": FORMAT_VERSION,
            "method": self.method.model_dump(exclude={"readouts", "scales"}),
            "signals": self.signals.to_json(),
            "constants": {name: value.model_dump() for name, value in fit.constants.items()},
            **{key: (shown := getattr(fit, key)) and shown.model_dump() for key in _DIAGNOSTICS},
            "converged": fit.converged,
            **{key: getattr(self, key) for key in ("has_hcal", "energies", "signal", "provenance")},
        }
        arrays = {name: np.asarray(values) for name, values in fit.parameters.items()}
        save_arrays(Path(path), arrays, {"calolab": json.dumps(about)})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            with safe_open(path, "np") as file:
                about = json.loads((file.metadata() or {})["calolab"])
                parameters = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            is_newer = about["format"] > FORMAT_VERSION or about["method"]["method"] not in METHODS
        except (SafetensorError, OSError, KeyError, ValueError, TypeError) as error:
            raise InputError(
                f"{path} is not a whole calolab model ({error}); `train` and `run` write one"
            ) from None
        if is_newer:
            raise InputError(f"{path} is from a newer calolab; upgrade to use it")
        constants = {name: Value(**value) for name, value in about["constants"].items()}
        shown = {key: about.get(key) and Diagnostic(**about[key]) for key in _DIAGNOSTICS}
        settings: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in about["method"].items()
        }
        return cls(
            # The settings were checked when they were read, and are stored without their units.
            METHODS[about["method"]["method"]].model_construct(**settings),
            Fit(parameters, constants, converged=about["converged"], **shown),
            Signals.from_json(about["signals"]),
            about["has_hcal"],
            tuple(about["energies"]),
            tuple(about["signal"]),
            about["provenance"],
        )

    def __repr__(self) -> str:
        low, high = (energy / GEV for energy in self.energies)
        return (
            f"{self.method.method} on {' + '.join(self.signals.channels)}, trained from "
            f"{low:.3g} to {high:.3g} GeV{'' if self.fit.converged else ', not converged'}"
        )


def _plain_sum(measured: Measured) -> np.ndarray:
    return np.asarray(measured.energy() + measured.hcal)
