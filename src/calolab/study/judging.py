"""From showers to a Judge for each case: the stages that `run` and `check` share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from calolab.errors import InputError
from calolab.study.executor import Executor
from calolab.study.hits import Keep, Request, read_out
from calolab.study.measurement import Measurement
from calolab.study.methods import Judge
from calolab.study.plan import Case
from calolab.study.schema import Job
from calolab.study.sharding import Shards
from calolab.study.showers import simulate_samples
from calolab.study.simulation import Simulation
from calolab.study.splitting import file_samples
from calolab.study.workspace import Workspace


def showers_of(
    case: Case, scale: str, workspace: Workspace, executor: Executor
) -> dict[str, Shards]:
    if isinstance(case.study, Measurement):
        return file_samples(case.study, case.samples, workspace, executor)
    assert isinstance(case.study, Simulation)
    return simulate_samples(case.study, case.counts(scale), workspace, executor)


def judges_of(
    cases: Sequence[Case],
    deposits: Sequence[dict[str, Shards]],
    workspace: Workspace,
    executor: Executor,
) -> Iterator[Judge]:
    """One at a time, since each comes to hold its samples. A cluster fits all methods first."""
    requests = [
        Request(case.study, case.readout, own, _keep(case))
        for case, own in zip(cases, deposits, strict=True)
    ]
    judges = [
        Judge(case, hits, workspace, executor)
        for case, hits in zip(cases, read_out(requests, workspace, executor), strict=True)
    ]
    if executor.client:
        fits = {
            judge.model_path(job): (replace(judge, executor=Executor(1, progress=False)), job)
            for judge in judges
            for job in (() if judge.case.fitted_in else judge.case.jobs)
        }
        if missing := [fit for path, fit in fits.items() if not path.exists()]:
            with executor.track(f"Fitting {len(missing):,} models", len(missing)) as advance:
                executor.map(_fit, missing, lambda fit, _: advance(1))
    while judges:
        yield judges.pop(0)


def _fit(task: tuple[Judge, Job]) -> None:
    judge, job = task
    try:
        replace(judge).model(job)  # a copy, whose samples go when it does
    except InputError as error:
        raise InputError(f"{judge.case.place}{error}") from None


def _keep(case: Case) -> Keep:
    if not case.scan:
        return Keep.HITS
    return Keep.SHAPES if any(job.method.needs_shapes for job in case.jobs) else Keep.TOTALS
