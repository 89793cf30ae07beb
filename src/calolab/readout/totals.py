"""Each event's mean totals for many readouts at once."""

from collections.abc import Sequence

import numpy as np

from calolab.events import Batch
from calolab.events.record import POSITION_QUANTA
from calolab.readout.response import Response

_COLUMNS = ("z", "dz", "layer", "energy", "quenching", "cherenkov")


class Totals:
    """Readouts that differ only in their sampling share one profile of the signal along the depth,
    from which each takes its own layers. Only the count of tracks needs cells.
    """

    def __init__(self, responses: Sequence[Response]) -> None:
        self._responses = responses
        groups: dict[object, list[int]] = {}
        for number, response in enumerate(responses):
            if "charged" not in (readout := response.readout).channels:
                key = (response.gains.tobytes(), response.section, readout.quenching, readout.gate)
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
        for members, edges, places, layers in self._groups:
            first = self._responses[members[0]]
            own = first.own(deposits)
            columns = tuple(own.rows[name] for name in _COLUMNS)
            sums = sums_in_layers(
                own.offsets, columns, first.gains, first.readout.quenching,
                edges, places, layers,
            )  # fmt: skip
            totals |= {n: s[self._responses[n].rows] for n, s in zip(members, sums, strict=True)}
        return [
            totals[number]
            if number in totals
            else np.transpose([signals.sum(axis=1) for _, signals in response.cells(deposits)])[
                : len(response.rows)
            ]
            for number, response in enumerate(self._responses)
        ]
