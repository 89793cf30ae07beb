"""Samples of hits, and the view of one that holds no truth."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from calolab.errors import InputError
from calolab.events.layout import CellLayout
from calolab.events.record import Columns
from calolab.events.shards import Batch, Shard, join

_ENOUGH_HITS = 1_000_000


def with_prefix(prefix: str, columns: Columns) -> Columns:
    return {f"{prefix}.{name}": values for name, values in columns.items()}


def under_prefix(prefix: str, columns: Columns) -> Columns:
    start = f"{prefix}."
    return {name[len(start) :]: v for name, v in columns.items() if name.startswith(start)}


def event_sums(counts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sums of consecutive runs of values, which have these lengths."""
    sums, filled = np.zeros(len(counts)), counts > 0
    sums[filled] = np.add.reduceat(values, (np.cumsum(counts) - counts)[filled], dtype=float)
    return sums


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
    """The hits of some events: a `cell` column, which rises in each event, and one per channel."""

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

    @cached_property
    def calibrated(self) -> np.ndarray:
        """A column for each channel, in MeV on the electron scale."""
        scales = self.signals.scales.items()
        return np.column_stack([self.columns[name] / np.float32(scale) for name, scale in scales])

    @property
    def indices(self) -> np.ndarray:
        """Each hit's column, row and layer."""
        return np.column_stack(self.signals.layout.indices(self.columns["cell"]))

    def select(self, events: np.ndarray) -> "Hits":
        """The events for which a mask is true."""
        rows = np.repeat(events, self.counts)
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Hits(self.signals, self.counts[events], columns)

    def seen_by(self, signals: Signals) -> "Hits":
        """The hits that a readout of just these channels would have. A hit that only another
        channel has would give that channel's information away."""
        columns = {name: self.columns[name] for name in ("cell", *signals.channels)}
        if len(columns) == len(self.columns):
            return Hits(signals, self.counts, columns)
        lit = np.logical_or.reduce([columns[name] > 0 for name in signals.channels])
        counts = self.sums(lit).astype(self.counts.dtype)
        return Hits(signals, counts, {name: values[lit] for name, values in columns.items()})

    def split(self, events: int) -> Iterator["Hits"]:
        """In order, at most `events` at a time."""
        stop = 0
        for first in range(0, len(self.counts), events):
            counts = self.counts[first : first + events]
            start, stop = stop, stop + counts.sum()
            yield Hits(self.signals, counts, {n: v[start:stop] for n, v in self.columns.items()})

    def require_some(self) -> None:
        if not self.energy.any():
            raise InputError("the training events have no signal; check the threshold and the beam")

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each event's sum of a quantity given per hit."""
        return event_sums(self.counts, values)

    def summary(self) -> Columns:
        """Per event and channel: the total, and the weighted transverse RMS and mean depth."""
        x, y, z = self.positions
        moments, summary = (x, y, z, x * x + y * y), {}
        for name in self.signals.channels:
            total = summary[name] = self.sums(self.columns[name])
            mean_x, mean_y, summary[f"{name}.zcog"], mean_r2 = (
                self.sums(self.columns[name] * value) / np.where(total > 0, total, 1.0)
                for value in moments
            )
            summary[f"{name}.rms"] = np.sqrt(np.maximum(mean_r2 - mean_x**2 - mean_y**2, 0))
        return summary


@dataclass(frozen=True)
class Measured:
    """All that a detector would know of a sample.

    `values` has, per event, what `Hits.summary` gives and the HCAL's energy if there is one.
    """

    signals: Signals
    values: Columns
    batches: Callable[[], Iterable[Hits]] = tuple

    def __len__(self) -> int:
        return len(self.values[self.signals.channels[0]])

    @property
    def has_hcal(self) -> bool:
        return "hcal" in self.values

    @property
    def hcal(self) -> np.ndarray:
        return self.values["hcal"] if self.has_hcal else np.zeros(len(self))

    def energy(self, channel: str | None = None) -> np.ndarray:
        """The total of a channel, by default the first, in MeV on the electron scale."""
        channel = channel or self.signals.channels[0]
        return self.values[channel] / self.signals.scales[channel]

    def shape(self, observable: str) -> np.ndarray:
        """The first channel's "rms" or "zcog"."""
        return self.values[f"{self.signals.channels[0]}.{observable}"]

    def hits(self) -> Iterator[Hits]:
        """All events in order, a batch of bounded size at a time."""
        for batch in self.batches():
            yield batch.seen_by(self.signals)

    def first_hits(self, events: int) -> Hits:
        """The first `events` events, or fewer if that is enough hits to take scales from."""
        parts: list[Hits] = []
        for batch in self.hits():
            parts.append(next(batch.split(events)))
            events -= len(parts[-1].counts)
            if not events or sum(part.counts.sum() for part in parts) > _ENOUGH_HITS:
                break
        counts = np.concatenate([part.counts for part in parts])
        return Hits(self.signals, counts, join(part.columns for part in parts))

    def rescaled(self, scales: dict[str, float]) -> "Measured":
        """The same energies, as a readout with these signals per MeV would give them."""
        signals = Signals(self.signals.layout, self.signals.scales | scales)
        factors = {name: signals.scales[name] / own for name, own in self.signals.scales.items()}

        def scaled(columns: Columns) -> Columns:
            return columns | {name: columns[name] * factor for name, factor in factors.items()}

        def batches() -> Iterator[Hits]:
            for batch in self.batches():
                yield Hits(signals, batch.counts, scaled(batch.columns))

        return Measured(signals, scaled(self.values), batches)

    def select(self, events: np.ndarray) -> "Measured":
        """The events for which a mask is true."""

        def batches() -> Iterator[Hits]:
            stop, last = 0, np.flatnonzero(events).max(initial=0)
            for batch in self.batches():
                start, stop = stop, stop + len(batch.counts)
                if (own := events[start:stop]).any():
                    yield batch if own.all() else batch.select(own)
                if stop > last:
                    return

        return Measured(self.signals, {n: v[events] for n, v in self.values.items()}, batches)


@dataclass(frozen=True)
class Sample:
    """Measured events with their truth."""

    measured: Measured
    truth: Columns

    @classmethod
    def of(
        cls, signals: Signals, events: Columns, batches: Callable[[], Iterable[Batch]]
    ) -> "Sample":
        """From a table of events, and the source of their hits."""

        def hits() -> Iterator[Hits]:
            return (Hits(signals, batch.events["rows"], batch.rows) for batch in batches())

        measured = Measured(signals, under_prefix("measured", events), hits)
        return cls(measured, under_prefix("truth", events))

    @classmethod
    def read(cls, shards: tuple[Shard, ...]) -> "Sample":
        return cls.of(
            Signals.from_json(shards[0].header()),
            join(shard.events() for shard in shards),
            lambda: (batch for shard in shards for batch in shard.batches()),
        )

    def within(self, limits: tuple[float, float] | None, most: int | None = None) -> "Sample":
        """The first `most` events with kinetic energies in this range; None is no limit."""
        if limits is None and most is None:
            return self
        low, high = limits or (0, np.inf)
        kept = (self.truth["energy"] >= low) & (self.truth["energy"] <= high)
        kept &= kept.cumsum() <= (most or len(kept))
        return Sample(self.measured.select(kept), {n: v[kept] for n, v in self.truth.items()})

    @property
    def beam_energy(self) -> np.ndarray:
        """What a method should return. With an HCAL it is counted as the HCAL's input is."""
        return self.truth["available" if self.measured.has_hcal else "energy"]

    @property
    def target(self) -> np.ndarray:
        """The part of `beam_energy` that the hits have to account for."""
        behind = self.truth["virtual_detector"] if self.measured.has_hcal else 0.0
        return self.beam_energy - behind
