"""The event record, its cell layout and its Parquet shards."""

from calolab.events.hits import Hits, Signals, event_sums
from calolab.events.layout import CellLayout, Frame, Grid
from calolab.events.record import CHANNELS, FACES, Channel, Columns, leakage
from calolab.events.samples import (
    Measured,
    Sample,
    beam_levels,
    under_prefix,
    with_prefix,
)
from calolab.events.shards import Batch, Shard, join

__all__ = [
    "CHANNELS",
    "FACES",
    "Batch",
    "CellLayout",
    "Channel",
    "Columns",
    "Frame",
    "Grid",
    "Hits",
    "Measured",
    "Sample",
    "Shard",
    "Signals",
    "beam_levels",
    "event_sums",
    "join",
    "leakage",
    "under_prefix",
    "with_prefix",
]
