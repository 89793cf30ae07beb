"""The mean signal of deposits, before any chance: in each cell, or in all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from calolab.detector import Detector
from calolab.events import CHANNELS, Batch, CellLayout
from calolab.events.record import DEPOSIT_INTEGERS, POSITION_QUANTA
from calolab.readout.detection import efficiencies
from calolab.readout.settings import Readout

_FLOATS = ("energy", "quenching", "cherenkov")
DEPOSIT_COLUMNS = [*DEPOSIT_INTEGERS, *_FLOATS]


@dataclass(frozen=True)
class Response:
    """One readout of one detector. Traced light collection is kept in `cache`."""

    detector: Detector
    readout: Readout
    cache: Path | None = None

    @cached_property
    def layout(self) -> CellLayout:
        return self.readout.layout(self.detector)

    @cached_property
    def gains(self) -> np.ndarray:
        """Per active layer: scintillation per visible MeV, and signal per Cherenkov photon."""
        materials = [self.detector.material(p.layer.material) for p in self.detector.active]
        made = np.array([(material.light_yield or 0.0, 1.0) for material in materials])
        return np.asarray(made * efficiencies(self.detector, self.readout, self.cache))

    @property
    def rows(self) -> list[int]:
        return [CHANNELS.index(channel) for channel in self.readout.channels]

    @property
    def active_depths(self) -> np.ndarray:
        """Where each run of depths that gives a signal begins and ends, in turn."""
        if (sampling := self.readout.sampling) is None or sampling.fraction == 1:
            return np.array([-np.inf, np.inf])
        period, thickness, start = sampling.layers
        fronts = start + period * np.arange(-1, self.detector.size[2] // period + 3)
        return np.column_stack([fronts, fronts + thickness]).ravel().round(9)

    def cells(self, deposits: Batch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each event, its cells and their signals: a row for each of the readout's channels."""
        from calolab.readout.cells import fill_cells  # Numba is slow to import

        layout, readout = self.layout, self.readout
        grids = (layout.corners, layout.pitches, layout.shapes, layout.first_cells)
        layers = readout.sampling.layers if readout.sampling else (1.0, 1.0, 0.0)
        for start, stop in pairwise(deposits.offsets):
            integers = tuple(deposits.rows[name][start:stop] for name in DEPOSIT_INTEGERS)
            floats = tuple(deposits.rows[name][start:stop] for name in _FLOATS)
            cells, signals = fill_cells(
                integers, floats, grids, self.gains, readout.quenching, layers
            )
            yield cells, signals.T[self.rows]


class Totals:
    """Each event's totals for many readouts at once.

    Readouts that differ only in their sampling share one profile of the signal along the depth,
    from which each takes its own layers. Only the count of tracks needs cells.
    """

    def __init__(self, responses: Sequence[Response]) -> None:
        self._responses = responses
        groups: dict[tuple[bytes, bool], list[int]] = {}
        for number, response in enumerate(responses):
            if "charged" not in response.readout.channels:
                key = (response.gains.tobytes(), response.readout.quenching)
                groups.setdefault(key, []).append(number)
        self._groups = []
        for members in groups.values():
            depths = [responses[n].active_depths / POSITION_QUANTA[2] for n in members]
            edges, places = np.unique(np.concatenate(depths), return_inverse=True)
            layers = np.array([len(own) // 2 for own in depths])
            self._groups.append((members, edges, places.reshape(-1, 2), layers))

    def of(self, deposits: Batch) -> list[np.ndarray]:
        """For each readout: a row for each of its channels, and a column per event."""
        from calolab.readout.profiles import sums_in_layers

        totals: dict[int, np.ndarray] = {}
        columns = tuple(deposits.rows[name] for name in ("z", "dz", "layer", *_FLOATS))
        for members, edges, places, layers in self._groups:
            first = self._responses[members[0]]
            sums = sums_in_layers(
                deposits.offsets, columns, first.gains, first.readout.quenching,
                edges, places, layers,
            )  # fmt: skip
            totals |= {n: s[self._responses[n].rows] for n, s in zip(members, sums, strict=True)}
        return [
            totals[number]
            if number in totals
            else np.transpose([signals.sum(axis=1) for _, signals in response.cells(deposits)])
            for number, response in enumerate(self._responses)
        ]
