"""Samples of hits, and the view of one that holds no truth."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from calolab.events.layout import CellLayout
from calolab.events.record import Columns
from calolab.events.shards import Shard, join


def with_prefix(prefix: str, columns: Columns) -> Columns:
    return {f"{prefix}.{name}": values for name, values in columns.items()}


def under_prefix(prefix: str, columns: Columns) -> Columns:
    start = f"{prefix}."
    return {name[len(start) :]: v for name, v in columns.items() if name.startswith(start)}


class Signals(NamedTuple):
    """What hits mean: their cells, and each channel's signal for 1 MeV of electron shower."""

    layout: CellLayout
    scales: dict[str, float]

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(self.scales)

    def to_json(self) -> dict[str, Any]:
        return {"layout": self.layout.grids, "scales": self.scales}

    @classmethod
    def from_json(cls, header: dict[str, Any]) -> "Signals":
        return cls(CellLayout.from_json(header["layout"]), header["scales"])


@dataclass(frozen=True)
class Hits:
    """The hits of some events: a `cell` column, and one for each channel."""

    signals: Signals
    counts: np.ndarray
    columns: Columns

    @cached_property
    def event(self) -> np.ndarray:
        """Which of these events each hit belongs to."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def energy(self) -> np.ndarray:
        """The first channel, in MeV on the electron scale."""
        channel = self.signals.channels[0]
        return self.columns[channel].astype(float) / self.signals.scales[channel]

    @cached_property
    def positions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.signals.layout.centres(self.columns["cell"])

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each event's sum of a quantity given per hit."""
        sums = np.zeros(len(self.counts))
        filled = self.counts > 0
        starts = np.cumsum(self.counts) - self.counts
        sums[filled] = np.add.reduceat(values, starts[filled], dtype=float)
        return sums

    def summary(self) -> Columns:
        """Per event: each channel's total, and the energy-weighted transverse RMS and depth."""
        total = self.sums(self.energy)
        norm = np.where(total > 0, total, 1.0)
        x, y, z = self.positions
        mean_x, mean_y, zcog, mean_r2 = (
            self.sums(self.energy * value) / norm for value in (x, y, z, x * x + y * y)
        )
        rms = np.sqrt(np.maximum(mean_r2 - mean_x**2 - mean_y**2, 0))
        totals = {name: self.sums(self.columns[name]) for name in self.signals.channels}
        return totals | {"rms": rms, "zcog": zcog}


@dataclass(frozen=True)
class Measured:
    """All that a detector would know of a sample.

    `values` has, per event, what `Hits.summary` gives and the HCAL's energy if there is one.
    """

    signals: Signals
    values: Columns
    _shards: tuple[Shard, ...] = ()

    def __len__(self) -> int:
        return len(self.values["rms"])

    @property
    def has_hcal(self) -> bool:
        return "hcal" in self.values

    @property
    def hcal(self) -> np.ndarray:
        return self.values["hcal"] if self.has_hcal else np.zeros(len(self))

    def energy(self, channel: str) -> np.ndarray:
        """A channel's total in MeV on the electron scale."""
        return self.values[channel] / self.signals.scales[channel]

    def hits(self) -> Iterator[Hits]:
        for shard in self._shards:
            for batch in shard.batches():
                yield Hits(self.signals, batch.events["rows"], batch.rows)


@dataclass(frozen=True)
class Sample:
    """Measured events with their truth."""

    measured: Measured
    truth: Columns

    @classmethod
    def read(cls, shards: tuple[Shard, ...]) -> "Sample":
        events = join(shard.events() for shard in shards)
        signals = Signals.from_json(shards[0].header())
        measured = Measured(signals, under_prefix("measured", events), shards)
        return cls(measured, under_prefix("truth", events))

    @property
    def beam_energy(self) -> np.ndarray:
        """What a method should return. With an HCAL it is counted as the HCAL's input is."""
        return self.truth["available" if self.measured.has_hcal else "energy"]

    @property
    def target(self) -> np.ndarray:
        """The part of `beam_energy` that the hits have to account for."""
        behind = self.truth["virtual_detector"] if self.measured.has_hcal else 0.0
        return self.beam_energy - behind
