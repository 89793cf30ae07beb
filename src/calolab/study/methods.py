"""The reconstruction stages: fit a method, predict the test sample, and measure the resolution."""

from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from calolab.errors import InputError
from calolab.events import Sample
from calolab.files import atomic
from calolab.reco import Model, Task
from calolab.report.views import Outcome
from calolab.resolution import Analysis, Entry, analyse, coverage
from calolab.study.executor import Executor
from calolab.study.hits import ReadOut
from calolab.study.schema import Job
from calolab.study.workspace import Workspace, fingerprint
from calolab.units import GEV

_MARGIN = 0.05  # training should reach this far beyond the judged energies


def _model_key(job: Job, hits: ReadOut, sample: str) -> list[Any]:
    settings = job.method.model_dump(exclude={"readouts", "scales", "channels"})
    inputs = [hits.keys[name] for name in (sample, *job.calibration.values())]
    return [fingerprint("events", "reco", "resolution"), settings, job.channels, inputs]


def fitted(job: Job, hits: ReadOut, sample: str, workspace: Workspace, executor: Executor) -> Model:
    """The job's model, from the cache or else trained on `sample`, going on from any checkpoint."""
    folder = workspace.stage("models", *_model_key(job, hits, sample))
    if not (path := folder / "model.safetensors").exists():
        calibration = {role: hits.samples[name] for role, name in job.calibration.items()}
        task = Task(hits.samples[sample], calibration, folder, executor.track)
        provenance = {
            "readout": job.readout,
            "sample": sample,
            "events": len(hits.samples[sample].measured),
            "showers": hits.showers[sample],
        }
        try:
            Model.train(job.method, job.channels, task, provenance).save(path)
        except InputError as error:
            raise InputError(f"methods.{job.name} on readouts.{job.readout}: {error}") from None
        (folder / "checkpoint").unlink(missing_ok=True)
    return Model.load(path)


def reconstruct(
    job: Job, hits: ReadOut, analysis: Analysis, workspace: Workspace, executor: Executor
) -> tuple[Model, Outcome]:
    model, test = fitted(job, hits, "train", workspace, executor), hits.samples["test"]
    key = (*_model_key(job, hits, "train"), hits.keys["test"])
    if not (path := workspace.stage("predictions", *key).with_suffix(".safetensors")).exists():
        with atomic(path) as scratch:
            save_file(_predict(model, test), scratch)
    predicted = load_file(path)
    true, energy = test.beam_energy / GEV, predicted["energy"] / GEV
    sigma = predicted["sigma"] / GEV if "sigma" in predicted else None
    resolution = analyse(true, energy, analysis)
    entry = Entry(
        **dict(resolution),
        readout=job.readout,
        method=job.method.method,
        name=job.name,
        channels=list(job.channels),
        uses_truth=job.method.needs_truth,
        sample="test",
        constants=model.fit.constants,
        converged=model.fit.converged,
        coverage=None if sigma is None else coverage(true, energy, sigma, resolution.points),
    )
    entry = entry.model_copy(update={"notes": entry.notes + _cautions(model, entry)})
    return model, Outcome(entry, true, energy, model.fit.diagnostic)


def _predict(model: Model, test: Sample) -> dict[str, np.ndarray]:
    if model.method.needs_truth:
        energy, sigma, _ = model.predict_with_truth(test.measured, test.beam_energy)
    else:
        energy, sigma, _ = model.predict(test.measured)
    return {"energy": energy} | ({} if sigma is None else {"sigma": np.ascontiguousarray(sigma)})


def _cautions(model: Model, entry: Entry) -> list[str]:
    notes = []
    if not entry.converged:
        notes.append("Not converged: it was still improving at its last epoch.")
    if not (model.method.learns and entry.points):
        return notes
    (low, high), first, last = (e / GEV for e in model.energies), entry.points[0], entry.points[-1]
    for point, near in (
        (first, low > (1 - _MARGIN) * first.bin_gev[0]),
        (last, high < (1 + _MARGIN) * last.bin_gev[1]),
    ):
        if near:
            fair = point.resolution_linearised
            notes.append(
                f"Trained only from {low:.3g} to {high:.3g} GeV, whose edge may flatter: at "
                f"{point.energy_gev:.3g} GeV the resolution reads {point.resolution:.1%} with a "
                f"bias of {point.bias:+.1%}" + (f", and is {fair:.1%} linearised." if fair else ".")
            )
    return notes
