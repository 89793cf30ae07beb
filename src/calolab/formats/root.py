"""ROOT files: each TTree and RNTuple is a table."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import uproot

from calolab.errors import InputError
from calolab.formats.mapping import Mapping
from calolab.formats.tables import CHUNK_BYTES, Chunk, Table, Tables, Values, reading


@contextmanager
def tables(path: Path, mapping: Mapping) -> Iterator[Tables]:
    with reading():
        file = uproot.open(path.resolve(), array_cache=None, handler=uproot.MemmapSource)
    with file:
        with reading():
            classes = file.classnames(cycle=False)
            if "ROOT::Experimental::RNTuple" in classes.values():
                raise InputError(
                    "it holds a pre-release RNTuple (ROOT before 6.34), which uproot cannot read; "
                    "write it again as a TTree, or with a newer ROOT"
                )
            kinds = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
            found = {name: _table(file[name]) for name, kind in classes.items() if kind in kinds}
        if not found:
            raise InputError("it holds no TTree and no RNTuple")
        yield found


def _table(tree: Any) -> Table:
    # A TTree's member "hits.energy" is listed as "hits/hits.energy".
    types = {name.rpartition("/")[2]: kind for name, kind in tree.typenames().items()}
    return Table(types, int(tree.num_entries), partial(_chunks, tree))


def _chunks(tree: Any, names: list[str]) -> Iterator[Chunk]:
    rows, columns = int(tree.num_entries), {name: tree[name] for name in names}
    if not rows:
        return
    if isinstance(tree, uproot.TTree):
        step = rows * CHUNK_BYTES // max(sum(b.uncompressed_bytes for b in columns.values()), 1)
    else:
        step = tree.num_entries_for(CHUNK_BYTES, filter_name=names)
    for start in range(0, rows, max(int(step), 1)):
        span = {"entry_start": start, "entry_stop": min(start + max(int(step), 1), rows)}
        yield {name: Values.of(column.array(**span)) for name, column in columns.items()}
