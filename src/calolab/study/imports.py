"""The import stage: users' files as shards of hits in their own coordinates."""

import json
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from calolab.errors import InputError
from calolab.events import Batch, Frame, Shard
from calolab.files import write_json
from calolab.formats.importing import File, open_hits
from calolab.formats.mapping import Mapping
from calolab.study.executor import Executor
from calolab.study.progress import Advance
from calolab.study.reading import read_mapping
from calolab.study.schema import MAX_EVENTS
from calolab.study.showers import Shards, plan_shards
from calolab.study.workspace import MANIFEST, Workspace, fingerprint

SAMPLE = "imported"
_BATCH_ROWS = 200_000


class Imported(NamedTuple):
    """`energy` is that of all hits, in MeV. `notes` say how the files were understood."""

    folder: Path
    events: int
    hits: int
    energy: float
    notes: list[str]

    def __str__(self) -> str:
        total = f"{self.events:,} events with {self.hits:,} hits and {self.energy:,.3f} MeV"
        return "\n".join(
            [*(f"Read: {note}" for note in self.notes), f"{total} are in {self.folder}"]
        )


def import_files(
    files: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    mapping: str | Path | dict[str, Any] | None = None,
    progress: bool = True,
    **keys: Any,
) -> Imported:
    """Store the hits of `files`, for `load`, `train`, `predict` and studies.

    A name may be a pattern, and may end in a beam energy: "run7.root@10 GeV". `mapping` is a TOML
    file or a dict that says what the columns mean; other keywords are further keys of it.
    """
    table = read_mapping(Path(mapping)) if isinstance(mapping, str | Path) else mapping or {}
    settings = Mapping.read(table | keys)
    named = list_files([files] if isinstance(files, str | Path) else files)
    with open_hits(named[0], settings):  # a wrong mapping should leave no folder behind
        workspace = Workspace(out)
    workspace.claim()
    shards = imported(named, settings, workspace, Executor(progress=progress))
    workspace.record_samples({}, {SAMPLE: shards}, "quick", main=SAMPLE)
    return Imported(workspace.folder, **json.loads((shards[0].folder / "import.json").read_bytes()))


def list_files(names: Iterable[str | Path]) -> list[File]:
    files = [file for name in names for file in File.named(name)]
    if not files:
        raise InputError("no file is named")
    seen = set()
    for file in files:
        if file.path.resolve() in seen:
            raise InputError(f"{file.path} is named twice, which would count its events twice")
        seen.add(file.path.resolve())
    return files


def imported(
    files: Sequence[File], mapping: Mapping, workspace: Workspace, executor: Executor
) -> Shards:
    """A file is unchanged while its size and time are. A folder is an earlier import."""
    if any(file.path.is_dir() for file in files):
        return _from_folder(files)
    paths = [file.path for file in files] + [
        path for path in [Path(mapping.binning or "")] if path.is_file()
    ]
    stamps = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    key = (stamps, [file.beam_energy for file in files], mapping.model_dump(exclude_unset=True))
    folder = workspace.stage("imports", fingerprint("formats"), key)
    if not (summary := folder / "import.json").exists():
        with executor.track(
            f"Importing {len(files)} file{'s' * (len(files) > 1)}", len(files)
        ) as advance:
            notes: dict[str, None] = {}
            totals = write_points(folder, _read(files, mapping, notes, advance))
        if not totals["events"]:
            raise InputError(f"{files[0].path}: there are no events")
        write_json(summary, totals | {"notes": list(notes)})
    return plan_shards(folder, json.loads(summary.read_bytes())["events"])


def _from_folder(files: Sequence[File]) -> Shards:
    folder = files[0].path
    entry = (
        Workspace(folder).manifest.get("samples", {}).get(SAMPLE)
        if (folder / MANIFEST).exists()
        else None
    )
    if len(files) > 1 or files[0].beam_energy or not entry:
        raise InputError("a folder must be one that `calolab import` wrote, and stand alone")
    return plan_shards(folder / entry["folder"], entry["events"])


def _read(
    files: Sequence[File], mapping: Mapping, notes: dict[str, None], advance: Advance
) -> Iterator[tuple[dict[str, Any], Batch]]:
    first = None
    for file in files:
        with open_hits(file, mapping) as source:
            origin = Frame(source.axis).turn(dict(zip("xyz", mapping.origin, strict=True)))
            notes |= dict.fromkeys([*source.notes, f"the beam runs along {source.axis}"])
            for batch in source.batches:
                has_truth = not np.isnan(batch.events["truth.energy"]).any()
                header = source.header() | {
                    "origin": origin,
                    "truth": sorted(batch.events) * has_truth,
                }
                if (first := first or header) != header:
                    raise InputError(
                        f"its channels, sections, axis or truth differ from {files[0].path}"
                    )
                if not has_truth:
                    notes["no beam energy, so these events serve for predictions alone"] = None
                yield header, batch
        advance(1)


def write_points(folder: Path, parts: Iterable[tuple[dict[str, Any], Batch]]) -> dict[str, Any]:
    """A shard for each part, written while the next is read. Returns what they hold in all."""
    events, hits, energy = 0, 0, 0.0
    with ThreadPoolExecutor(1) as pool:
        writing: Future[None] | None = None
        for header, (table, rows) in parts:
            start, events = events, events + len(table["rows"])
            if events > MAX_EVENTS:
                raise InputError(f"a sample may have {MAX_EVENTS:,} events")
            hits, energy = (
                hits + len(rows["energy"]),
                energy + float(rows["energy"].sum(dtype=float)),
            )
            numbered = Batch(table | {"number": np.arange(start, events)}, rows)
            if writing:
                writing.result()
            if events > start:
                writing = pool.submit(
                    Shard(folder, start, events, events).write, header, numbered.split(_BATCH_ROWS)
                )
        if writing:
            writing.result()
    return {"events": events, "hits": hits, "energy": energy}
