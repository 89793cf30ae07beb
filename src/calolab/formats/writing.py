"""Tables out, as CSV, Parquet or a ROOT TTree, in names that calolab reads back."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from calolab.errors import InputError
from calolab.events import Batch, Columns
from calolab.files import atomic
from calolab.units import GEV

_UNITS = {"energy": "_mev", "x": "_mm", "y": "_mm", "z": "_mm", "time": "_ns"}
_RENAMED = {
    "number": "event",
    "truth.energy": "beam_energy_mev",
    "truth.virtual_detector": "virtual_detector_mev",
    "measured.hcal": "hcal_mev",
}


def require_table_name(path: Path, text: bool) -> None:
    suffixes = (".parquet", ".pq", ".root", *[".csv"] * text)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} should end in one of {', '.join(suffixes)}")


def write_predictions(
    path: Path,
    energy: np.ndarray,
    sigma: np.ndarray | None,
    out_of_range: np.ndarray,
    true: np.ndarray | None,
) -> None:
    energies = {"e_true_gev": true, "e_reco_gev": energy, "sigma_gev": sigma}
    columns = {name: values / GEV for name, values in energies.items() if values is not None}
    table = {"event": np.arange(len(energy)), **columns, "out_of_range": out_of_range}
    _write(path, "predictions", [(table, {}, np.zeros(0))])


def write_hits(path: Path, batches: Iterable[Batch]) -> None:
    """A row for each event, with a list for each of the hits' fields."""

    def named(events: Columns, rows: Columns) -> tuple[Columns, Columns, np.ndarray]:
        kept = {n: v for n, v in events.items() if n in _RENAMED or n.startswith("truth.")}
        if np.isnan(kept["truth.energy"]).all():
            del kept["truth.energy"]
        table = {
            _RENAMED.get(name, name.replace(".", "_")): values for name, values in kept.items()
        }
        return table, {name + _UNITS.get(name, ""): v for name, v in rows.items()}, events["rows"]

    _write(path, "events", (named(*batch) for batch in batches))


def _write(path: Path, tree: str, parts: Iterable[tuple[Columns, Columns, np.ndarray]]) -> None:
    """Each part has plain columns, flat lists, and the lists' lengths."""
    suffix, writer = path.suffix.lower(), None
    with atomic(path) as scratch, ExitStack() as files:
        for plain, lists, counts in parts:
            if suffix == ".root":
                import awkward as ak
                import uproot

                branches = plain | {
                    name: ak.unflatten(flat, counts) for name, flat in lists.items()
                }
                if writer is None:
                    types = {n: ak.Array(v).type.content for n, v in branches.items()}
                    file = files.enter_context(uproot.recreate(scratch))
                    writer = file.mktree(tree, types, counter_name=lambda _: "hits")
                writer.extend(branches)
                continue
            offsets = np.append(0, counts.cumsum()).astype(np.int64)
            table = pa.table(
                plain | {n: pa.LargeListArray.from_arrays(offsets, v) for n, v in lists.items()}
            )
            kind = pyarrow.csv.CSVWriter if suffix == ".csv" else pyarrow.parquet.ParquetWriter
            writer = writer or files.enter_context(kind(scratch, table.schema))
            writer.write_table(table)
