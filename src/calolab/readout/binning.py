"""The readout of imported hits: cells, a threshold, and perhaps an HCAL."""

from dataclasses import dataclass

import numpy as np

from calolab.events import Batch, Hits, Signals, with_prefix
from calolab.events.points import binned
from calolab.readout.digitiser import measured_batch
from calolab.readout.settings import Readout
from calolab.streams import Streams


@dataclass(frozen=True)
class Binner:
    readout: Readout
    signals: Signals

    @property
    def yields(self) -> dict[str, float]:
        return self.signals.scales

    def read(self, points: Batch, streams: Streams) -> Batch:
        """Noise makes some signals negative. They are no hits, but with no threshold they count
        in the totals, which would otherwise be too high."""
        signals, threshold = self.signals, self.readout.threshold
        signed = binned(signals, points.events["rows"], points.rows)
        kept = signed.energy >= threshold * (1 - 1e-6) if threshold else signed.energy >= 0
        columns = {name: values[kept] for name, values in signed.columns.items()}
        columns |= {name: columns[name].clip(0) for name in signals.channels}
        hits = Hits(signals, signed.sums(kept).astype(np.int64), columns)
        batch = measured_batch(points.events, hits, self.readout.hcal, streams)
        if not threshold:
            batch.events.update(with_prefix("measured", signed.totals()))
        return batch
