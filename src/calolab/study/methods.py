"""The reconstruction stage: fit a method, predict the test sample, and measure the resolution."""

import numpy as np

from calolab.diagnostics import Diagnostic
from calolab.errors import InputError
from calolab.files import atomic, write_json
from calolab.reco import FEWEST_TO_FIT, TruthModel
from calolab.report.views import Outcome
from calolab.resolution import Analysis, Entry, Result, Value, analyse
from calolab.study.hits import ReadOut
from calolab.study.schema import Job
from calolab.study.workspace import Workspace, fingerprint
from calolab.units import GEV


class _Fit(Result):
    uses_truth: bool
    constants: dict[str, Value]
    diagnostic: Diagnostic | None


def reconstruct(job: Job, hits: ReadOut, analysis: Analysis, workspace: Workspace) -> Outcome:
    inputs = {name: hits.keys[name] for name in ("train", "test", *job.calibration.values())}
    code = fingerprint("events", "reco", "resolution")
    folder = workspace.stage("methods", code, job.method.model_dump(), job.channels, inputs)
    if not (folder / "fit.json").exists():
        try:
            fit, energies = _fit_and_predict(job, hits)
        except InputError as error:
            raise InputError(f"methods.{job.name} on readouts.{job.readout}: {error}") from None
        with atomic(folder / "energies.npy") as scratch, scratch.open("wb") as file:
            np.save(file, energies)
        write_json(folder / "fit.json", fit.model_dump())
    fit = _Fit.model_validate_json((folder / "fit.json").read_bytes())
    true = hits.samples["test"].beam_energy / GEV
    reconstructed = np.load(folder / "energies.npy") / GEV
    entry = Entry(
        **dict(analyse(true, reconstructed, analysis)),
        readout=job.readout,
        method=job.method.method,
        name=job.name,
        channels=list(job.channels),
        uses_truth=fit.uses_truth,
        sample="test",
        constants=fit.constants,
    )
    return Outcome(entry, true, reconstructed, fit.diagnostic)


def _fit_and_predict(job: Job, hits: ReadOut) -> tuple[_Fit, np.ndarray]:
    for name in ("train", *job.calibration.values()):
        if len(hits.samples[name].measured) < FEWEST_TO_FIT:
            raise InputError(f"too few events to fit on: '{name}' needs {FEWEST_TO_FIT} or more")
    calibration = {role: hits.samples[name] for role, name in job.calibration.items()}
    model, test = (
        job.method.fit(job.channels, hits.samples["train"], calibration),
        hits.samples["test"],
    )
    if isinstance(model, TruthModel):
        energies = model.predict_with_truth(test.measured, test.beam_energy)
    else:
        energies = model.predict(test.measured)
    uses_truth = isinstance(model, TruthModel)
    return _Fit(
        uses_truth=uses_truth, constants=model.constants, diagnostic=model.diagnostic
    ), energies
