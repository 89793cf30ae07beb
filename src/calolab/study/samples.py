"""Events on their own: `simulate` writes them, and `load` reads them back."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from calolab.errors import InputError
from calolab.events import Batch, Hits, Signals, join, under_prefix
from calolab.readout import DEPOSIT_COLUMNS, Digitiser, Readout
from calolab.study.executor import Executor
from calolab.study.hits import electron_scale
from calolab.study.reading import StudySource, read_table
from calolab.study.schema import MAIN_BEAM, MAX_EVENTS, Study, require_known
from calolab.study.showers import Shards, plan_shards, simulate_samples
from calolab.study.workspace import Workspace

if TYPE_CHECKING:
    import awkward as ak


def simulate(
    study: StudySource,
    out: str | Path,
    events: int,
    *,
    sample: str = MAIN_BEAM,
    workers: int | None = None,
    seed: int | None = None,
    changes: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Path:
    """Store the deposits of `events` showers of the study's main beam, or of a named `sample`."""
    table = read_table(study, changes, seed)
    settings, executor, workspace = Study.read(table), Executor(workers, progress), Workspace(out)
    if not 1 <= events <= MAX_EVENTS:
        raise InputError(f"events must be between 1 and {MAX_EVENTS:,}")
    settings.source(sample)
    workspace.claim()
    deposits = simulate_samples(settings, {sample: events}, workspace, executor)
    record_samples(workspace, table, deposits, "quick", main=sample)
    return workspace.folder


def record_samples(
    workspace: Workspace, table: dict[str, Any], deposits: dict[str, Shards], scale: str, main: str
) -> None:
    """Tell the manifest which stored events the samples' names now stand for."""
    entries = {
        name: {
            "folder": shards[0].folder.relative_to(workspace.folder).as_posix(),
            "events": shards[0].limit,
            "scale": scale,
            "study": table,
        }
        for name, shards in deposits.items()
    }
    workspace.record(main=main, samples=workspace.manifest["samples"] | entries)


def load(
    folder: str | Path,
    *,
    sample: str | None = None,
    readout: str | Mapping[str, Any] | None = None,
    events: int | None = None,
) -> "ak.Array":
    """The (first `events`) events that `simulate` or `run` stored, in order, in MeV and mm.

    Each has `truth`, and `hits` with `energy`, `x`, `y` and `z`: the plain deposited energy in
    the detector's cells. A `readout`, by its name in the study or as a table of settings, adds
    a field for each channel and puts `energy` on the electron scale. For that it needs the
    study's electron sample, which is simulated if the folder lacks it.
    """
    workspace = Workspace(folder)
    if not (stored := workspace.manifest.get("samples")):
        raise InputError(f"{folder} holds no finished sample; `calolab simulate` writes one")
    name = sample or workspace.manifest["main"]
    require_known("sample", name, stored)
    if events is not None and events < 1:
        raise InputError("events must be at least 1")
    entry, executor = stored[name], Executor()
    study = Study.read(entry["study"])
    shards = plan_shards(
        workspace.folder / entry["folder"], min(events or MAX_EVENTS, entry["events"])
    )
    if lost := [shard for shard in shards if not shard.exists]:
        raise InputError(f"{lost[0].path('rows')} is missing; simulate again to restore it")

    if readout is None:
        digitiser = Digitiser(study.detector, Readout(channels=("energy",)), {"energy": 1.0})
    else:
        settings = _readout(study, readout)
        counts = {
            settings.calibration_sample: study.events(settings.calibration_sample, entry["scale"])
        }
        (electrons,) = simulate_samples(study, counts, workspace, executor).values()
        scale = electron_scale(study, settings, electrons, workspace, executor)
        digitiser = Digitiser(study.detector, settings, {c: v.value for c, v in scale.items()})
    streams = study.source(name).streams
    parts = executor.map(
        lambda shard: [digitiser.read(batch, streams) for batch in shard.batches(DEPOSIT_COLUMNS)],
        shards,
    )
    return _to_awkward([batch for part in parts for batch in part], digitiser.signals)


def _readout(study: Study, readout: str | Mapping[str, Any]) -> Readout:
    if isinstance(readout, str):
        require_known("readout", readout, study.readouts)
        return study.readouts[readout]
    settings = Readout.read(readout, "readout")
    require_known("sample", settings.calibration_sample, study.samples)
    try:
        settings.require_suits(study.detector)
    except ValueError as error:
        raise InputError(f"readout: {error}") from None
    return settings


def _to_awkward(batches: list[Batch], signals: Signals) -> "ak.Array":
    import awkward as ak

    def fields(batch: Batch) -> dict[str, np.ndarray]:
        hits = Hits(signals, batch.events["rows"], batch.rows)
        derived = zip(("energy", "x", "y", "z"), (hits.energy, *hits.positions), strict=True)
        return batch.rows | {name: values.astype(np.float32) for name, values in derived}

    events = join(batch.events for batch in batches)
    record = {
        "number": events["number"],
        "truth": ak.zip(under_prefix("truth", events)),
        "hits": ak.unflatten(ak.zip(join(map(fields, batches))), events["rows"]),
    }
    hcal = {"hcal": events["measured.hcal"]} if "measured.hcal" in events else {}
    return ak.zip(record | hcal, depth_limit=1)
