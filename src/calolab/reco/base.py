"""What every method is: settings that `fit` a model, which `predict`s from measurements alone."""

from collections.abc import Mapping
from typing import Annotated, Protocol, runtime_checkable

import numpy as np
from pydantic import Field

from calolab.diagnostics import Diagnostic
from calolab.events import Channel, Measured, Sample
from calolab.resolution import Value
from calolab.settings import Name, Settings

FEWEST_TO_FIT = 20


class Fitted(Protocol):
    @property
    def constants(self) -> dict[str, Value]: ...

    @property
    def diagnostic(self) -> Diagnostic | None: ...


class Model(Fitted, Protocol):
    def predict(self, measured: Measured) -> np.ndarray:
        """Each event's energy in MeV, the HCAL's included."""
        ...


@runtime_checkable
class TruthModel(Fitted, Protocol):
    """A paper's recipe that data would not allow."""

    def predict_with_truth(self, measured: Measured, beam_energy: np.ndarray) -> np.ndarray: ...


class Method(Settings):
    """`channels` and `readouts` default to all that the method can use."""

    method: str
    channels: Annotated[tuple[Channel, ...], Field(min_length=1)] | None = None
    readouts: tuple[Name, ...] | None = None

    def channel_sets(self, available: tuple[str, ...]) -> list[tuple[str, ...]]:
        """The channels of each result that this method gives for a readout."""
        return [self.channels or available]

    def calibration_samples(self, electrons: str) -> dict[str, str]:
        """The samples that `fit` needs besides the training one: their roles and their names."""
        return {}

    def fit(
        self, channels: tuple[str, ...], train: Sample, calibration: Mapping[str, Sample]
    ) -> Model | TruthModel:
        raise NotImplementedError
