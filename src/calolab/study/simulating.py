"""Showers on their own: storing them, and simulating a failed one again."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from calolab.errors import EventError, Geant4Error, InputError
from calolab.files import remove_abandoned
from calolab.reco import Scale
from calolab.study.executor import Executor, Scheduler
from calolab.study.kinds import read_simulation
from calolab.study.plan import plan
from calolab.study.reading import StudySource, read_table
from calolab.study.schema import MAX_EVENTS, require_known
from calolab.study.sharding import ArrayJob
from calolab.study.showers import simulate_samples
from calolab.study.simulation import MAIN_BEAM, Simulation
from calolab.study.workspace import Workspace
from calolab.transport import Simulator, require_geant4


def simulate(
    study: StudySource,
    out: str | Path,
    events: int | None = None,
    *,
    sample: str | None = None,
    scale: str = "quick",
    shard: str | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
    seed: int | None = None,
    changes: Mapping[str, Any] | None = None,
    stages: str | Path | None = None,
    progress: bool = True,
) -> Path:
    """Store the deposits of `events` showers of the study's main beam, or of a named `sample`.

    With no `events`, store as many as `run` needs at this `scale`: of that sample, or of all.
    `shard`, as in "3/100", makes just that share, for one job of an array.
    """
    table = read_table(study, changes, seed)
    settings, job = read_simulation(table), None if shard is None else ArrayJob.read(shard)
    require_known("scale", scale, get_args(Scale))
    wanted, main = _wanted(settings, events, sample, scale)
    workspace = Workspace(out)
    with Executor.on(scheduler, workers, progress) as executor:
        workspace.claim(stages)
        if job is None or job.number == 1:
            remove_abandoned(workspace.stages)
        for variant, counts in wanted:
            deposits = simulate_samples(variant, counts, workspace, executor, job)
            if variant is settings:
                workspace.record_samples(table, deposits, scale, main=main)
    return workspace.folder


def _wanted(
    study: Simulation, events: int | None, sample: str | None, scale: str
) -> tuple[list[tuple[Simulation, dict[str, int]]], str]:
    """Studies with the counts of their samples, and the sample that the folder then stands for."""
    if events is not None:
        if not 1 <= events <= MAX_EVENTS:
            raise InputError(f"events must be between 1 and {MAX_EVENTS:,}")
        study.source(name := sample or MAIN_BEAM)
        return [(study, {name: events})], name
    if sample:
        require_known("sample", sample, study.samples)
        return [(study, {sample: study.events(sample, scale)})], sample
    cases = plan(study, scale, ())
    wanted = [(c.study, c.counts(scale)) for c in cases if isinstance(c.study, Simulation)]
    return wanted, study.judge_on


def replay(failure: str | Path) -> str:
    """Simulate the event that a run has noted in a failed-*.json file; returns Geant4's output."""
    try:
        noted = json.loads(Path(failure).read_bytes())
        table, sample, event = dict(noted["study"]), str(noted["sample"]), int(noted["event"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{failure} is not the failed-*.json file that a run has named") from None
    study = read_simulation(table)
    geant4, source = require_geant4(study.transport.is_high_precision), study.source(sample)
    with Simulator(geant4, study.detector, study.transport) as simulator:
        try:
            ((primary, shower),) = simulator.showers(source, range(event, event + 1))
        except EventError as error:
            raise Geant4Error(f"{simulator.bridge.log()}\n{error}") from None
        return (
            f"{simulator.bridge.log()}\nThis time event {event} ({primary['energy']:g} MeV) ends "
            f"after {len(shower.steps):,} steps, so the same command should now go on."
        )
