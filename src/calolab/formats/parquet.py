"""Parquet files: one table. The member of a list of records is the column "list.member"."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from calolab.formats.mapping import Mapping
from calolab.formats.tables import CHUNK_BYTES, Chunk, Table, Tables, Values, reading


@contextmanager
def tables(path: Path, mapping: Mapping) -> Iterator[Tables]:
    with reading():
        file = pq.ParquetFile(path, arrow_extensions_enabled=False, pre_buffer=False)
    with file:
        leaves = [
            leaf for field in file.schema_arrow for leaf in _leaves((field.name,), field.type, "")
        ]
        paths = {".".join(path): path for path, _ in leaves}
        columns = {".".join(path): kind for path, kind in leaves}
        yield {"": Table(columns, file.metadata.num_rows, partial(_chunks, file, paths))}


def _leaves(
    path: tuple[str, ...], kind: pa.DataType, lists: str
) -> Iterator[tuple[tuple[str, ...], str]]:
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _leaves((*path, field.name), field.type, lists)
    elif pa.types.is_nested(kind):
        yield from _leaves(path, kind.value_type, f"{lists}[]")
    else:
        yield path, f"{kind}{lists}"


def values_of(array: pa.Array, members: tuple[str, ...] = ()) -> Values:
    """Missing numbers become NaN."""
    counts = None
    while pa.types.is_nested((array := getattr(array, "storage", array)).type):
        if pa.types.is_struct(array.type):
            array, members = pc.struct_field(array, members[0]), members[1:]
            continue
        lengths = pc.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)
        if counts is not None:
            lengths = np.diff(np.append(0, lengths.cumsum())[np.append(0, counts.cumsum())])
        counts, array = lengths, array.flatten()
    return Values(array.to_numpy(zero_copy_only=False), counts)


def _chunks(
    file: pq.ParquetFile, paths: dict[str, tuple[str, ...]], names: list[str]
) -> Iterator[Chunk]:
    about = file.metadata
    size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    step = min(max(about.num_rows * CHUNK_BYTES // max(size, 1), 1), 2_000_000)
    for batch in file.iter_batches(step, columns=list({paths[name][0] for name in names})):
        yield {name: values_of(batch[paths[name][0]], paths[name][1:]) for name in names}
