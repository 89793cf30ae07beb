"""Deposits to hits: expected signals, then photostatistics, the threshold and the HCAL."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from calolab.detector import Detector
from calolab.events import CHANNELS, Batch, Columns, Hits, Signals, with_prefix
from calolab.events.record import DEPOSIT_INTEGERS
from calolab.readout.settings import LIGHT, Hcal, Readout
from calolab.streams import Streams
from calolab.units import GEV

_FLOATS = ("energy", "quenching", "cherenkov")
DEPOSIT_COLUMNS = [*DEPOSIT_INTEGERS, *_FLOATS]


def light_yields(detector: Detector) -> list[float]:
    return [detector.material(p.layer.material).light_yield or 0.0 for p in detector.active]


def expected_signals(
    detector: Detector, readout: Readout, deposits: Batch
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each event, its cells and their mean signals: a row for each of `readout.channels`."""
    from calolab.readout.cells import fill_cells  # Numba is slow to import

    layout, yields = readout.layout(detector), np.array(light_yields(detector))
    grids = (layout.corners, layout.pitches, layout.shapes, layout.first_cells)
    layers = (1.0, 1.0, 0.0)
    if sampling := readout.sampling:
        thickness = sampling.period * sampling.fraction
        layers = (sampling.period, thickness, 0.0 if sampling.position == "front" else -thickness)
    chosen = [CHANNELS.index(channel) for channel in readout.channels]
    for start, stop in pairwise(deposits.offsets):
        integers = tuple(deposits.rows[name][start:stop] for name in DEPOSIT_INTEGERS)
        floats = tuple(deposits.rows[name][start:stop] for name in _FLOATS)
        cells, signals = fill_cells(integers, floats, grids, yields, readout.quenching, layers)
        yield cells, signals.T[chosen]


@dataclass(frozen=True)
class Digitiser:
    """`response` is each channel's expected signal for 1 MeV of electron shower."""

    detector: Detector
    readout: Readout
    response: dict[str, float]

    @property
    def signals(self) -> Signals:
        detected: dict[Any, float] = self.readout.photoelectrons
        scales: dict[str, float] = {
            name: detected.get(name, self.response[name]) for name in self.readout.channels
        }
        return Signals(self.readout.layout(self.detector), scales)

    def read(self, deposits: Batch, streams: Streams) -> Batch:
        """Hits in the order of their cells, with each event's truth and measured values."""
        readout, signals = self.readout, self.signals
        efficiency = np.array([[signals.scales[c] / self.response[c]] for c in readout.channels])
        counted = [c in LIGHT and readout.photostatistics for c in readout.channels]
        # A hit exactly on the threshold stays, whichever way the product rounds.
        lowest = readout.threshold * signals.scales[readout.channels[0]] * (1 - 1e-9)
        cells, values = [], []
        expected = expected_signals(self.detector, readout, deposits)
        for number, (cell, signal) in zip(deposits.events["number"], expected, strict=True):
            signal *= efficiency
            for row in np.flatnonzero(counted):
                # A stream per channel: reading one more leaves the others as they were.
                signal[row] = streams.generator(readout.channels[row], number).poisson(signal[row])
            kept = np.flatnonzero(signal[0] >= lowest if lowest else signal.any(axis=0))
            kept = kept[np.argsort(cell[kept])]
            cells.append(cell[kept])
            values.append(signal.take(kept, axis=1))
        rows: Columns = {"cell": np.concatenate(cells)}
        rows |= zip(readout.channels, np.concatenate(values, axis=1, dtype=np.float32), strict=True)
        counts = np.array([len(cell) for cell in cells])
        measured = Hits(signals, counts, rows).summary()
        if readout.hcal:
            measured["hcal"] = _smear(readout.hcal, deposits.events, streams)
        return Batch(deposits.events | {"rows": counts} | with_prefix("measured", measured), rows)


def _smear(hcal: Hcal, events: Columns, streams: Streams) -> np.ndarray:
    energy = events["truth.virtual_detector"]
    sigma = np.hypot(hcal.stochastic * np.sqrt(energy * GEV), hcal.constant * energy)
    pulls = [streams.generator("hcal", number).standard_normal() for number in events["number"]]
    return energy + sigma * pulls
