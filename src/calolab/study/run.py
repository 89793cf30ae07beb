"""A whole study, from showers to the report."""

import json
import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

from calolab.errors import InputError
from calolab.files import write_json
from calolab.reco import Scale
from calolab.report.views import ReadoutView
from calolab.resolution import against_best
from calolab.study import calibration
from calolab.study.executor import Executor
from calolab.study.hits import read_out
from calolab.study.methods import reconstruct
from calolab.study.reading import StudySource, name_of, read_table
from calolab.study.results import Results
from calolab.study.schema import Job, Study, require_known
from calolab.study.showers import Shards, geant4_version, simulate_samples
from calolab.study.stored import record_samples
from calolab.study.workspace import Workspace, fingerprint

_LIBRARIES = ("calolab", "numpy", "scipy", "numba", "pyarrow", "torch", "matplotlib")


def run(
    study: StudySource,
    out: str | Path | None = None,
    *,
    scale: str = "quick",
    only: Iterable[str] | str = (),
    workers: int | None = None,
    seed: int | None = None,
    changes: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Results:
    """Run a study, and write its report, figures and results into `out`.

    `study` is a preset's name, a TOML file or a dict of the same shape; `changes` sets dotted
    keys in it. `only` names the methods to run. `out` defaults to calolab-out/<study>, and
    every finished stage in it whose inputs are unchanged is reused.
    """
    table = read_table(study, changes, seed)
    settings = Study.read(table)
    require_known("scale", scale, get_args(Scale))
    jobs = _chosen(settings.jobs(), only, scale)
    needed = {"train", "test", *(name for job in jobs for name in job.calibration.values())}
    needed |= {settings.readouts[job.readout].calibration_sample for job in jobs}
    counts = {name: settings.events(name, scale) for name in settings.samples if name in needed}
    executor = Executor(workers, progress)
    workspace = Workspace(out or Path("calolab-out", name_of(study)))
    workspace.claim()

    deposits = simulate_samples(settings, counts, workspace, executor)
    record_samples(workspace, table, deposits, scale, main="test")
    provenance = {
        "scale": scale,
        "seed": settings.seed,
        "events": counts,
        "physics_list": settings.transport.physics_list,
        "versions": {"geant4": geant4_version(workspace), "python": platform.python_version()}
        | {library: version(library) for library in _LIBRARIES},
        "study": table,
    }
    chosen = [(job.readout, job.name, job.channels) for job in jobs]
    stage = workspace.stage("reports", fingerprint("."), json.dumps(provenance), chosen)
    if not (stage / "results.json").exists():
        _make_report(settings, jobs, deposits, provenance, stage, workspace, executor)
    workspace.publish(stage)
    results = Results.model_validate_json((stage / "results.json").read_bytes())
    return results.model_copy(update={"report": workspace.folder / "report.html"})


def _chosen(jobs: list[Job], only: Iterable[str] | str, scale: str) -> list[Job]:
    names = set(only.replace(",", " ").split() if isinstance(only, str) else only)
    at_scale = [job for job in jobs if scale in (job.method.scales or [scale])]
    for name in sorted(names):
        require_known("method", name, {n for job in jobs for n in (job.name, job.method.method)})
        if not any(name in (job.name, job.method.method) for job in at_scale):
            raise InputError(
                f"the study does not run {name} at the scale '{scale}'; see its scales"
            )
    if not at_scale:
        raise InputError(f"the study runs no method at the scale '{scale}'")
    return [job for job in at_scale if not names or {job.name, job.method.method} & names]


def _make_report(
    study: Study,
    jobs: list[Job],
    deposits: dict[str, Shards],
    provenance: dict[str, Any],
    stage: Path,
    workspace: Workspace,
    executor: Executor,
) -> None:
    from calolab.report.page import write_report  # Matplotlib is slow to import

    views = []
    for name in dict.fromkeys(job.readout for job in jobs):
        hits = read_out(study, name, deposits, workspace, executor)
        own = []
        for job in (job for job in jobs if job.readout == name):
            model, outcome = reconstruct(job, hits, study.analysis, workspace, executor)
            own.append(outcome)
            if not job.method.needs_truth:
                model.save(
                    stage / "models" / f"{name}.{job.name}.{'+'.join(job.channels)}.safetensors"
                )
        compared = against_best([outcome.entry for outcome in own])
        own = [outcome._replace(entry=entry) for outcome, entry in zip(own, compared, strict=True)]
        electrons = study.readouts[name].calibration_sample
        train = hits.samples["train"].within(study.judged_range)
        constants = calibration.constants(hits.scale, hits.samples[electrons], train)
        constants |= next(
            ({"k": o.entry.constants["k"]} for o in own if o.entry.method == "dual"), {}
        )
        resolution = calibration.electron_resolution(
            name, electrons, hits.samples[electrons], study.analysis
        )
        samples = (train, hits.samples["test"], hits.samples[electrons])
        views.append(ReadoutView(name, own, constants, resolution, *samples))
    results = Results(
        title=study.title,
        results=[outcome.entry for view in views for outcome in view.outcomes],
        calibration={view.name: view.constants for view in views},
        electrons=[entry for view in views for entry in view.electron_resolution],
        provenance=provenance,
    )
    with executor.track("Drawing the report", 1) as advance:
        write_report(stage, study.title, study.detector, views, provenance, advance)
    results.write_csv(stage / "results.csv")
    write_json(stage / "results.json", results.model_dump())  # last: it marks the stage as whole
