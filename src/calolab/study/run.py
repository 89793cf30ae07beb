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
from calolab.report import publishing
from calolab.report.views import ReadoutView, ScanPoint
from calolab.resolution import against_best
from calolab.study import calibration
from calolab.study.executor import Executor
from calolab.study.hits import Keep, ReadOut, Request, read_out
from calolab.study.kinds import read_study
from calolab.study.measurement import Measurement
from calolab.study.methods import Judge
from calolab.study.plan import Case, plan
from calolab.study.reading import StudySource, name_of, read_table
from calolab.study.results import Results
from calolab.study.schema import require_known
from calolab.study.showers import Shards, geant4_version, key_of, simulate_samples
from calolab.study.simulation import Simulation
from calolab.study.splitting import file_samples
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
    stages: str | Path | None = None,
    progress: bool = True,
) -> Results:
    """Run a study, and write its report, figures and results into `out`.

    `study` is a preset's name, a TOML file or a dict of the same shape; `changes` sets dotted
    keys in it. `only` names the methods or scans to run. `out` defaults to calolab-out/<study>.
    Every finished stage whose inputs are unchanged is reused; they are kept in `out`, or in a
    folder `stages` that several studies may share.
    """
    table = read_table(study, changes, seed)
    settings = read_study(table)
    require_known("scale", scale, get_args(Scale))
    cases = plan(settings, table, scale, only)
    for case in cases:
        _counts(case, scale)
    executor = Executor(workers, progress)
    workspace = Workspace(out or Path("calolab-out", name_of(study)))
    workspace.claim(stages)

    deposits = [_showers(case, scale, workspace, executor) for case in cases]
    main = {
        n: s for c, own in zip(cases, deposits, strict=True) if not c.scan for n, s in own.items()
    }
    workspace.record_samples(table, main, scale, main=settings.judge_on)
    simulated = settings if isinstance(settings, Simulation) else None
    provenance = {
        "scale": scale,
        "seed": settings.seed,
        "events": {name: shards[0].limit for name, shards in main.items()},
        "judged_on": settings.judge_on,
        "physics_list": simulated and simulated.transport.physics_list,
        "versions": ({"geant4": geant4_version(workspace)} if simulated else {})
        | {"python": platform.python_version()}
        | {library: version(library) for library in _LIBRARIES},
        "study": table,
    }
    chosen = [(c.scan, j.readout, j.name, j.channels) for c in cases for j in c.jobs]
    showers = [key_of(shards) for own in deposits for shards in own.values()]
    stage = workspace.stage("reports", fingerprint("."), json.dumps(provenance), chosen, showers)
    if not (stage / "results.json").exists():
        _make_report(cases, deposits, provenance, stage, workspace, executor)
    workspace.publish(stage)
    results = Results.model_validate_json((stage / "results.json").read_bytes())
    return results.model_copy(update={"report": workspace.folder / "report.html"})


def _counts(case: Case, scale: str) -> dict[str, int]:
    study = case.study
    return (
        {name: study.events(name, scale) for name in case.samples}
        if isinstance(study, Simulation)
        else {}
    )


def _showers(case: Case, scale: str, workspace: Workspace, executor: Executor) -> dict[str, Shards]:
    if isinstance(case.study, Measurement):
        return file_samples(case.study, case.samples, workspace, executor)
    assert isinstance(case.study, Simulation)
    return simulate_samples(case.study, _counts(case, scale), workspace, executor)


def _keep(case: Case) -> Keep:
    if not case.scan:
        return Keep.HITS
    return Keep.SHAPES if any(job.method.needs_shapes for job in case.jobs) else Keep.TOTALS


def _make_report(
    cases: list[Case],
    deposits: list[dict[str, Shards]],
    provenance: dict[str, Any],
    stage: Path,
    workspace: Workspace,
    executor: Executor,
) -> None:
    from calolab.report.page import write_report  # Matplotlib is slow to import

    requests = [
        Request(case.study, case.readout, own, _keep(case))
        for case, own in zip(cases, deposits, strict=True)
    ]
    views: list[ReadoutView] = []
    points: list[ScanPoint] = []
    judges: dict[str, Judge] = {}  # of the unchanged study, which comes first
    for case, hits in zip(cases, read_out(requests, workspace, executor), strict=True):
        judge = Judge(case, hits, workspace, executor)
        try:
            if case.scan:
                points.append(_scan_point(judge, judges[case.readout] if case.fitted_in else judge))
            else:
                judges[case.readout] = judge
                views.append(_view(judge, hits, stage / "models"))
        except InputError as error:
            raise InputError(f"{case.place}{error}") from None
    study = cases[0].study
    detector = study.detector if isinstance(study, Simulation) else None
    results = Results.of(study.title, views, points, provenance)
    with executor.track("Drawing the report", 1) as advance:
        write_report(stage, study.title, detector, views, points, provenance, advance)
    publishing.write_points(stage / "results.csv", results.results)
    publishing.write_curves(stage / "curves.csv", results.results)
    publishing.write_hepdata(stage / "hepdata", study.title, results.results)
    write_json(stage / "results.json", results.model_dump())  # last: it marks the stage as whole


def _view(judge: Judge, hits: ReadOut, models: Path) -> ReadoutView:
    case, samples = judge.case, judge.samples
    study, outcomes = case.study, [judge.outcome(job, judge) for job in case.jobs]
    for job in (job for job in case.jobs if not job.method.needs_truth):
        name = f"{case.readout}.{job.name}.{'+'.join(job.channels)}.safetensors"
        judge.model(job).save(models / name)
    compared = against_best([outcome.entry for outcome in outcomes])
    electrons = next(iter(study.electron_samples(case.readout)), None)
    return ReadoutView(
        case.readout,
        [one._replace(entry=entry) for one, entry in zip(outcomes, compared, strict=True)],
        calibration.constants(judge, compared),
        calibration.electron_resolution(case.readout, electrons, samples[electrons], study.analysis)
        if electrons
        else [],
        samples[study.fit_on].within(study.judged_range),
        samples[study.judge_on],
        samples[electrons] if electrons else None,
        calibration.photon_spectra(hits),
        study.analysis.shape,
    )


def _scan_point(judge: Judge, fitter: Judge) -> ScanPoint:
    case = judge.case
    entries = against_best([judge.outcome(job, fitter).entry for job in case.jobs])
    constants = calibration.constants(judge, entries)
    return ScanPoint(case.scan, case.point, case.readout, fitter is judge, entries, constants)
