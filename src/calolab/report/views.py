"""What a report is made from."""

from typing import NamedTuple

import numpy as np

from calolab.diagnostics import Diagnostic
from calolab.events import Sample
from calolab.resolution import Entry, Value


class Outcome(NamedTuple):
    """An entry, the energies (GeV) that it was measured on, and what the method has to show."""

    entry: Entry
    true: np.ndarray
    reconstructed: np.ndarray
    diagnostic: Diagnostic | None


class ReadoutView(NamedTuple):
    """All that is known of one readout."""

    name: str
    outcomes: list[Outcome]
    constants: dict[str, Value]
    electron_resolution: list[Entry]
    train: Sample
    test: Sample
    electrons: Sample

    @property
    def entries(self) -> list[Entry]:
        return [outcome.entry for outcome in self.outcomes]
