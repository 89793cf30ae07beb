"""The event record, its cell layout and its Parquet shards."""

from calolab.events.layout import CellLayout, Grid
from calolab.events.record import CHANNELS, FACES, Channel, Columns
from calolab.events.samples import (
    Hits,
    Measured,
    Sample,
    Signals,
    event_sums,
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
    "Grid",
    "Hits",
    "Measured",
    "Sample",
    "Shard",
    "Signals",
    "event_sums",
    "join",
    "under_prefix",
    "with_prefix",
]
