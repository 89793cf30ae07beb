"""Importing hits, beside merely reading the same columns with uproot or pyarrow."""

import argparse
import tempfile
import time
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

REPEATS = 3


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


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=20_000)
    parser.add_argument("--hits", type=int, default=500, help="in an event")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, read in write_files(folder, arguments.events, arguments.hits).items():
            outs = (folder / f"{file}.{repeat}" for repeat in range(REPEATS))
            imports = [
                partial(calolab.import_files, folder / file, o, progress=False) for o in outs
            ]
            ours, theirs = np.min([(seconds(one), seconds(read)) for one in imports], axis=0)
            print(f"{file:15} read {theirs:.2f} s, import {ours:.2f} s: ratio {theirs / ours:.2f}")


if __name__ == "__main__":
    main()
