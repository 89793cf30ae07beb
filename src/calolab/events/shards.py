"""Events on disk. A shard is two Parquet tables: a row per deposit or hit, and a row per event.

The second is written last, and has the checksums of both.
"""

import json
import logging
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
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
_STAMP = 2_000_000_000  # ns by which the rows of a shard that has been checked are older

log = logging.getLogger("calolab")


class Damaged(InputError):
    """A shard's file is not as it was written."""


class Batch(NamedTuple):
    """Some whole events. `events` has their `number`, and how many of the `rows` each owns."""

    events: Columns
    rows: Columns

    @classmethod
    def of(cls, batches: Iterable["Batch"]) -> "Batch":
        return cls(*(join(tables) for tables in zip(*batches, strict=True)))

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

    @property
    def size(self) -> int:
        return sum(self.path(table).stat().st_size for table in ("rows", "events"))

    def __len__(self) -> int:
        return min(self.stop, self.limit) - self.start

    def is_whole(self) -> bool:
        """Reading always compares checksums; this does only if the files' times have changed."""
        try:
            rows, events = (self.path(table).stat().st_mtime_ns for table in ("rows", "events"))
            if events - rows != _STAMP:
                self._open_rows(self._open_events()[1])
                self._stamp(_STAMP)
        except FileNotFoundError:
            return False
        except Damaged:
            log.warning("%s is damaged, and has to be made again.", self.path("*"))
            return False
        return True

    def _stamp(self, older: int) -> None:
        with suppress(OSError):  # someone else's, or read-only
            time = self.path("events").stat().st_mtime_ns - older
            os.utime(self.path("rows"), ns=(time, time))

    def write(self, header: dict[str, Any], batches: Iterable[Batch], packed: bool = True) -> None:
        with self.writer(header, packed) as add:
            for batch in batches:
                add(batch)

    @contextmanager
    def writer(
        self, header: dict[str, Any], packed: bool = True
    ) -> Iterator[Callable[[Batch], None]]:
        """Each batch that is added becomes a row group, and only one is held at a time."""
        events: list[Columns] = []
        writers: list[pq.ParquetWriter] = []

        def add(batch: Batch) -> None:
            table = _table(batch.rows)
            if not writers:
                writers.append(files.enter_context(_row_writer(scratch, table.schema, packed)))
            writers[0].write_table(table, row_group_size=max(table.num_rows, 1))
            events.append(batch.events)

        with atomic(self.path("rows")) as scratch:
            with ExitStack() as files:
                yield add
            rows = zlib.crc32(scratch.read_bytes())
        about = {"format": FORMAT_VERSION, "place": self._place, "header": header, "rows": rows}
        text = json.dumps(about | {"groups": [len(part["rows"]) for part in events]})
        columns = join(events)
        table = _table(columns).replace_schema_metadata(
            {"calolab": text, "checksum": _checksum(text.encode(), columns)}
        )
        with atomic(self.path("events")) as scratch:
            pq.write_table(
                table, scratch, compression="zstd", use_dictionary=False, write_statistics=False
            )
        self._stamp(_STAMP)

    @property
    def _place(self) -> str:
        """The folder's name stands for all that determined the events."""
        return f"{self.folder.name}/{self.start}-{self.stop}"

    def header(self) -> dict[str, Any]:
        header: dict[str, Any] = self._open_events()[1]["header"]
        return header

    def content(self) -> tuple[int, int, int]:
        """Equal for shards with the same rows: their checksum, their bytes and their number."""
        events, about = self._open_events()
        return about["rows"], self.path("rows").stat().st_size, int(events["rows"].sum())

    def events(self) -> Columns:
        return {name: values[: len(self)] for name, values in self._open_events()[0].items()}

    def batches(self) -> Iterator[Batch]:
        events, about = self._open_events()
        file, first = self._open_rows(about), 0
        for group, count in enumerate(about["groups"]):
            if first >= len(self):
                break
            part = {n: v[first : min(first + count, len(self))] for n, v in events.items()}
            rows = file.read_row_group(group, use_threads=False)
            yield Batch(part, _columns(rows.slice(0, part["rows"].sum())))
            first += count

    def _damaged(self, table: str, how: str) -> Damaged:
        self._stamp(0)
        return Damaged(f"{self.path(table)} {how}; the command that made it makes it again")

    def _open_rows(self, about: dict[str, Any]) -> pq.ParquetFile:
        data = self.path("rows").read_bytes()
        if zlib.crc32(data) != about["rows"]:
            raise self._damaged("rows", "is truncated or altered, as its checksum shows")
        return pq.ParquetFile(pa.BufferReader(data), pre_buffer=False)

    def _open_events(self) -> tuple[Columns, dict[str, Any]]:
        data = self.path("events").read_bytes()
        try:
            table = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False).read(use_threads=False)
            notes, columns = table.schema.metadata, _columns(table)
            about = json.loads(notes[b"calolab"])
            is_newer = about["format"] > FORMAT_VERSION
            is_intact = notes[b"checksum"].decode() == _checksum(notes[b"calolab"], columns)
        except (OSError, pa.ArrowException, ValueError, KeyError, TypeError):
            is_newer = is_intact = False
        if is_newer:
            raise InputError(f"{self.path('events')} is from a newer calolab; upgrade to read it")
        if not is_intact:
            raise self._damaged("events", "is truncated or altered, as its checksum shows")
        if about["place"] != self._place:
            raise self._damaged("events", "belongs to another sample, version or setting")
        return columns, about


def all_events(shards: Sequence[Shard], wanted: Callable[[str], bool] = bool) -> Columns:
    """The `wanted` columns of their tables of events, with no second copy in memory."""
    total, table = sum(map(len, shards)), {}
    for shard in shards:
        start = shard.start - shards[0].start
        for name, values in shard.events().items():
            if not wanted(name):
                continue
            if name not in table:
                table[name] = np.empty(total, values.dtype)
            table[name][start : start + len(values)] = values
    return table


def _checksum(about: bytes, columns: Columns) -> str:
    checksum = zlib.crc32(about)
    for name, values in columns.items():
        checksum = zlib.crc32(values.tobytes(), zlib.crc32(name.encode(), checksum))
    return str(checksum)


def _table(columns: Columns) -> pa.Table:
    fields = [pa.field(name, pa.from_numpy_dtype(v.dtype), False) for name, v in columns.items()]
    return pa.table(list(columns.values()), schema=pa.schema(fields))


def _columns(table: pa.Table) -> Columns:
    return {name: table[name].to_numpy() for name in table.column_names}


def _row_writer(path: Path, schema: pa.Schema, packed: bool) -> pq.ParquetWriter:
    if not packed:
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
