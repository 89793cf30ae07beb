"""Mean signals to measured ones: photostatistics, the threshold and the HCAL."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from calolab.events import Batch, Columns, Hits, Signals, event_sums, with_prefix
from calolab.readout.response import Response
from calolab.readout.settings import LIGHT, Hcal
from calolab.streams import Streams
from calolab.units import GEV


@dataclass(frozen=True)
class Digitiser:
    """`yields` is each channel's expected signal for 1 MeV of electron shower."""

    response: Response
    yields: dict[str, float]

    @cached_property
    def signals(self) -> Signals:
        readout = self.response.readout
        detected: dict[Any, float] = readout.photoelectrons
        scales: dict[str, float] = {c: detected.get(c, self.yields[c]) for c in readout.channels}
        return Signals(self.response.layout, scales)

    @cached_property
    def efficiency(self) -> np.ndarray:
        """What `photoelectrons` leave of each channel, as a column."""
        return np.array([[scale / self.yields[c]] for c, scale in self.signals.scales.items()])

    @property
    def counted(self) -> list[tuple[int, str]]:
        """The rows and names of the channels that have photostatistics."""
        readout = self.response.readout
        return [
            (i, c) for i, c in enumerate(readout.channels) if c in LIGHT and readout.photostatistics
        ]

    def read(self, deposits: Batch, streams: Streams) -> Batch:
        """Hits in the order of their cells, with each event's truth and measured values."""
        readout, signals = self.response.readout, self.signals
        # A hit exactly on the threshold stays, whichever way the product rounds.
        lowest = readout.threshold * signals.scales[readout.channels[0]] * (1 - 1e-9)
        cells, values = [], []
        expected = self.response.cells(deposits)
        for number, (cell, signal) in zip(deposits.events["number"], expected, strict=True):
            signal *= self.efficiency
            for row, channel in self.counted:
                # A stream per channel: reading one more leaves the others as they were.
                signal[row] = _count(signal[row], streams.generator(channel, number))
            kept = np.flatnonzero(signal[0] >= lowest if lowest else signal.any(axis=0))
            kept = kept[np.argsort(cell[kept])]
            cells.append(cell[kept])
            values.append(signal.take(kept, axis=1))
        rows: Columns = {"cell": np.concatenate(cells)}
        rows |= zip(readout.channels, np.concatenate(values, axis=1, dtype=np.float32), strict=True)
        counts = np.array([len(cell) for cell in cells])
        measured = Hits(signals, counts, rows).summary() | _hcal(readout.hcal, deposits, streams)
        events = deposits.events | {"rows": counts} | with_prefix("measured", measured)
        return Batch(events | _cherenkov_truth(deposits, readout.channels), rows)


def read_totals(
    digitisers: Sequence[Digitiser], means: Sequence[np.ndarray], deposits: Batch, streams: Streams
) -> list[Columns]:
    """From each readout's mean totals, the very totals that its hits would add up to."""
    totals = [mean * one.efficiency for one, mean in zip(digitisers, means, strict=True)]
    counted: dict[str, list[np.ndarray]] = {}
    for digitiser, total in zip(digitisers, totals, strict=True):
        for row, channel in digitiser.counted:
            counted.setdefault(channel, []).append(total[row])
    for channel, rows in counted.items():
        for event, number in enumerate(deposits.events["number"]):
            rng = streams.generator(channel, number)
            start = rng.bit_generator.state  # going back is far quicker than seeding again
            for values in rows:
                rng.bit_generator.state = start
                values[event] = rng.poisson(values[event])
    readouts = [digitiser.response.readout for digitiser in digitisers]
    return [
        dict(zip(readout.channels, total, strict=True)) | _hcal(readout.hcal, deposits, streams)
        for readout, total in zip(readouts, totals, strict=True)
    ]


def _count(means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Independent Poisson counts, drawn as their total first, which `read_totals` can repeat."""
    total = means.sum()
    return rng.multinomial(rng.poisson(total), means / total) if total else means


def _hcal(hcal: Hcal | None, deposits: Batch, streams: Streams) -> Columns:
    if hcal is None:
        return {}
    energy, numbers = deposits.events["truth.virtual_detector"], deposits.events["number"]
    sigma = np.hypot(hcal.stochastic * np.sqrt(energy * GEV), hcal.constant * energy)
    pulls = [streams.generator("hcal", number).standard_normal() for number in numbers]
    return {"hcal": energy + sigma * pulls}


def _cherenkov_truth(deposits: Batch, channels: Sequence[str]) -> Columns:
    """The Cherenkov photons made in all, and by the primary itself."""
    if "cherenkov" not in channels:
        return {}
    photons, primary = deposits.rows["cherenkov"], deposits.rows["track"] == 1
    return {
        f"truth.{name}": event_sums(deposits.events["rows"], values)
        for name, values in (("cherenkov", photons), ("cherenkov_primary", photons * primary))
    }
