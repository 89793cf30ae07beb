"""Events on disk. A shard is two Parquet tables: a row per deposit or hit, and a row per event.

The second is written last, so a shard whose events table exists is whole.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from calolab.errors import InputError
from calolab.events.record import Columns
from calolab.files import atomic

FORMAT_VERSION = 1
_DELTA_CODED = {"x", "y", "z", "track", "cell", "layer"}  # these change little from row to row


class Batch(NamedTuple):
    """Some whole events. `events` has their `number`, and how many of the `rows` each owns."""

    events: Columns
    rows: Columns

    @property
    def offsets(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.events["rows"])])

    def select(self, kept: np.ndarray) -> "Batch":
        """The events for which a mask is true."""
        rows = np.repeat(kept, self.events["rows"])
        return Batch(
            {n: v[kept] for n, v in self.events.items()}, {n: v[rows] for n, v in self.rows.items()}
        )

    def split(self, rows: int) -> Iterator["Batch"]:
        """Into runs of whole events with about this many rows."""
        offsets = self.offsets
        ends = np.flatnonzero(np.diff(offsets[:-1] // rows, append=-1)) + 1
        for start, stop in pairwise([0, *ends]):
            events = {name: values[start:stop] for name, values in self.events.items()}
            yield Batch(
                events, {n: v[offsets[start] : offsets[stop]] for n, v in self.rows.items()}
            )


def join(tables: Iterable[Columns]) -> Columns:
    parts = list(tables)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True)
class Shard:
    """Events `start` to `stop` of a sample, of which those below `limit` are in use."""

    folder: Path
    start: int
    stop: int
    limit: int

    def path(self, table: str) -> Path:
        return self.folder / f"{self.start:08d}-{self.stop:08d}.{table}.parquet"

    @property
    def exists(self) -> bool:
        return self.path("events").exists() and self.path("rows").exists()

    def __len__(self) -> int:
        return min(self.stop, self.limit) - self.start

    def write(self, header: dict[str, Any], batches: Iterable[Batch]) -> None:
        with self.writer(header) as add:
            for batch in batches:
                add(batch)

    @contextmanager
    def writer(self, header: dict[str, Any]) -> Iterator[Callable[[Batch], None]]:
        """Each batch that is added becomes a row group, and only one is held at a time."""
        events: list[Columns] = []
        writers: list[pq.ParquetWriter] = []

        def add(batch: Batch) -> None:
            table = _table(batch.rows)
            if not writers:
                writers.append(files.enter_context(_row_writer(scratch, table.schema)))
            writers[0].write_table(table, row_group_size=max(table.num_rows, 1))
            events.append(batch.events)

        with atomic(self.path("rows")) as scratch, ExitStack() as files:
            yield add
        groups = [len(part["rows"]) for part in events]
        about = json.dumps({"format": FORMAT_VERSION, "groups": groups, "header": header})
        with atomic(self.path("events")) as scratch:
            table = _table(join(events)).replace_schema_metadata({"calolab": about})
            pq.write_table(table, scratch, compression="zstd", use_dictionary=False)

    def header(self) -> dict[str, Any]:
        header: dict[str, Any] = self._open_events()[1]["header"]
        return header

    def events(self) -> Columns:
        return _columns(self._open_events()[0].slice(0, len(self)))

    def batches(self) -> Iterator[Batch]:
        table, about = self._open_events()
        events, first = _columns(table.slice(0, len(self))), 0
        with self._open("rows") as file:
            for group, count in enumerate(about["groups"]):
                if first >= len(self):
                    break
                part = {name: values[first : first + count] for name, values in events.items()}
                rows = file.read_row_group(group, use_threads=False)
                yield Batch(part, _columns(rows.slice(0, part["rows"].sum())))
                first += count

    def _open(self, table: str) -> pq.ParquetFile:
        try:
            return pq.ParquetFile(self.path(table), pre_buffer=False)
        except (OSError, pa.ArrowInvalid) as error:
            raise InputError(
                f"cannot read {self.path(table)} ({error}); delete it, and a run makes it again"
            ) from None

    def _open_events(self) -> tuple[pa.Table, dict[str, Any]]:
        with self._open("events") as file:
            table = file.read(use_threads=False)
        about = json.loads(table.schema.metadata[b"calolab"])
        if about["format"] > FORMAT_VERSION:
            raise InputError(f"{self.path('events')} is from a newer calolab; upgrade to read it")
        return table, about


def _table(columns: Columns) -> pa.Table:
    fields = [pa.field(name, pa.from_numpy_dtype(v.dtype), False) for name, v in columns.items()]
    return pa.table(list(columns.values()), schema=pa.schema(fields))


def _columns(table: pa.Table) -> Columns:
    return {name: table[name].to_numpy() for name in table.column_names}


def _row_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    if "cell" not in schema.names and "track" not in schema.names:
        # Imported hits are floats, which cost far more time to pack than they save room.
        return pq.ParquetWriter(
            path, schema, compression="none", use_dictionary=False, write_statistics=False
        )
    encodings = {
        name: "DELTA_BINARY_PACKED" if name in _DELTA_CODED else "BYTE_STREAM_SPLIT"
        for name in schema.names
    }
    return pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=False,
        column_encoding=encodings,
        write_statistics=False,
    )
