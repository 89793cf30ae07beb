"""The event record, its cell layout and its Parquet shards."""

from calolab.events.hits import Hits, Signals, event_sums
from calolab.events.layout import CellLayout, Frame, Grid
from calolab.events.record import CHANNELS, FACES, Channel, Columns, leakage
from calolab.events.samples import (
    PIECE_EVENTS,
    Measured,
    Sample,
    beam_levels,
    under_prefix,
    with_prefix,
)
from calolab.events.shards import Batch, Shard, all_events, join

__all__ = [
    "CHANNELS",
    "FACES",
    "PIECE_EVENTS",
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
    "all_events",
    "beam_levels",
    "event_sums",
    "join",
    "leakage",
    "under_prefix",
    "with_prefix",
]
