"""Importing hits, beside merely reading the same columns with uproot or pyarrow."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import uproot

import calolab
from benchmarks.common import CALOLAB, Options, measure, seconds, show

REPEATS, HITS = 3, 500


def write_files(folder: Path, events: int, hits: int) -> dict[str, Callable[[], object]]:
    """The same made-up events in each layout, with the plainest way to read each."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(hits, events)
    cells = rng.normal(0, 6, (3, counts.sum())).round().astype(np.float32)
    flat = {"energy_mev": rng.lognormal(0, 1.5, counts.sum()).astype(np.float32)}
    flat |= {f"{axis}_mm": 10 * values for axis, values in zip("xyz", cells, strict=True)}
    beam = np.full(events, 4.0 * hits)
    lists = {name: ak.unflatten(values, counts) for name, values in flat.items()}
    lists["beam_energy_mev"] = beam
    rows = flat | {
        "event": np.arange(events).repeat(counts),
        "beam_energy_mev": beam.repeat(counts),
    }
    for name, columns in (("events", lists), ("hits", rows)):
        with uproot.recreate(folder / f"{name}.root") as file:
            tree = file.mktree("t", {n: ak.Array(v).type.content for n, v in columns.items()})
            step = len(columns["energy_mev"]) // 20 + 1
            for start in range(0, 20 * step, step):
                tree.extend({n: v[start : start + step] for n, v in columns.items()})
    ak.to_parquet(ak.zip(lists, depth_limit=1), folder / "events.parquet", extensionarray=False)
    pq.write_table(pa.table(rows), folder / "hits.parquet")
    pyarrow.csv.write_csv(pa.table(rows), folder / "hits.csv")

    def with_uproot(name: str, columns: list[str]) -> object:
        with uproot.open(folder / name) as file:
            return file["t"].arrays(columns)

    return {
        "events.root": partial(with_uproot, "events.root", list(lists)),
        "hits.root": partial(with_uproot, "hits.root", list(rows)),
        "events.parquet": partial(pq.read_table, folder / "events.parquet"),
        "hits.parquet": partial(pq.read_table, folder / "hits.parquet"),
        "hits.csv": partial(pyarrow.csv.read_csv, folder / "hits.csv"),
    }


def run(options: Options) -> None:
    folder, events = options.folder / "imports", 20_000 if options.is_large else 4000
    folder.mkdir()
    for file, read in write_files(folder, events, HITS).items():
        outs = (folder / f"{file}.{repeat}" for repeat in range(REPEATS))
        imports = [partial(calolab.import_files, folder / file, o, progress=False) for o in outs]
        ours, theirs = np.min([(seconds(one), seconds(read)) for one in imports], axis=0)
        command = measure([*CALOLAB, "import", folder / file, "--out", folder / f"{file}.out"])
        show(
            f"{file}, {events * HITS:,} hits",
            f"{command.wall:.2f} s; as a call {ours:.2f} s, {theirs / ours:.2f} of reading's rate",
        )
    shutil.rmtree(folder)
