"""What a run has to do: the study itself and each point of its scans, with their jobs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import get_args

from calolab.errors import InputError
from calolab.readout import read_layout
from calolab.reco import Scale
from calolab.study.kinds import read_study
from calolab.study.reading import read_table
from calolab.study.scans import as_text
from calolab.study.schema import Job, Study, require_known
from calolab.study.simulation import Simulation


@dataclass(frozen=True)
class Case:
    """One readout of one study. At a scan's point, `fitted_in` may name whose models it judges."""

    study: Study
    readout: str
    jobs: list[Job]
    scan: str = ""
    point: dict[str, str] = field(default_factory=dict)
    fitted_in: "Case | None" = None

    @property
    def samples(self) -> list[str]:
        study = self.study
        names = {study.judge_on, *study.electron_samples(self.readout)}
        if self.fitted_in is None or not isinstance(study, Simulation):  # its cells come from these
            names |= {study.fit_on, *(n for job in self.jobs for n in job.calibration.values())}
        return [name for name in study.samples if name in names]

    def counts(self, scale: str) -> dict[str, int]:
        """How many showers of each sample have to be simulated."""
        study = self.study
        return (
            {n: study.events(n, scale) for n in self.samples}
            if isinstance(study, Simulation)
            else {}
        )

    @property
    def place(self) -> str:
        """How a message about it begins."""
        return _place(self.scan, self.point) if self.scan else ""


def plan(study: Study, scale: str, only: Iterable[str] | str) -> list[Case]:
    """`only` names methods, scans or both; what it names none of runs in full."""
    require_known("scale", scale, get_args(Scale))
    names = set(only.replace(",", " ").split() if isinstance(only, str) else only)
    kinds = {n for name, method in study.methods.items() for n in (name, method.method)}
    for name in sorted(names):
        require_known("method or scan" if study.scans else "method", name, [*kinds, *study.scans])
    methods, scans = names & kinds, names - kinds

    def chosen(variant: Study) -> list[Job]:
        jobs = [job for job in variant.jobs() if scale in (job.method.scales or [scale])]
        return [job for job in jobs if not methods or {job.name, job.method.method} & methods]

    base = {name: Case(study, name, jobs) for name, jobs in _by_readout(chosen(study)).items()}
    cases = list(base.values())
    for name, scan in study.scans.items():
        if scale not in (scan.scales or [scale]) or (scans and name not in scans):
            continue
        for point in scan.points:
            labels = {key: as_text(value) for key, value in point.items()}
            try:
                variant = read_study(read_table(study.table | {"scans": {}}, scan.set | point))
                jobs = [
                    job
                    for job in chosen(variant if scan.refit else study)
                    if scan.covers("readouts", job.readout) and scan.covers("methods", job.name)
                ]
                for readout, own in _by_readout(jobs).items():
                    fitted_in = None if scan.refit else base[readout]
                    cases.append(Case(variant, readout, own, name, labels, fitted_in))
                    _require_transferable(cases[-1])
            except InputError as error:
                raise InputError(f"{_place(name, labels)}{error}") from None
    ran = {
        n for case in cases for job in case.jobs for n in (job.name, job.method.method, case.scan)
    }
    if idle := sorted(names - ran):
        raise InputError(f"the study does not run {idle[0]} at the scale '{scale}'; see its scales")
    if not base:
        raise InputError(f"the study runs no method at the scale '{scale}'")
    for case in cases:
        case.counts(scale)
    return cases


def _by_readout(jobs: list[Job]) -> dict[str, list[Job]]:
    names = dict.fromkeys(job.readout for job in jobs)
    return {name: [job for job in jobs if job.readout == name] for name in names}


def _place(scan: str, point: dict[str, str]) -> str:
    return f"scans.{scan} at {', '.join(f'{key} = {text}' for key, text in point.items())}: "


def _require_transferable(case: Case) -> None:
    if (base := case.fitted_in) is None:
        return
    if case.study.methods != base.study.methods:
        raise InputError("a method's keys have no effect without a refit")
    require_known("readout", case.readout, case.study.readouts)
    ours, theirs = (one.study.readouts[case.readout] for one in (case, base))
    cells = [
        read_layout(one.study.detector, readout)
        if isinstance(one.study, Simulation)
        else readout.cell
        for one, readout in ((case, ours), (base, theirs))
    ]
    if cells[0] != cells[1]:
        raise InputError("other cells need a refit")
    if bool(ours.hcal) != bool(theirs.hcal) or not set(theirs.inputs) <= set(ours.inputs):
        raise InputError("other channels need a refit")
    seen = {base.study.fit_on, *(n for job in case.jobs for n in job.calibration.values())}
    if case.study.judge_on in seen:
        raise InputError(
            f"the methods were fitted on '{case.study.judge_on}', so it cannot judge them"
        )
    for job in case.jobs:
        case.study.require_unseen_energies(job.method, base.study)
