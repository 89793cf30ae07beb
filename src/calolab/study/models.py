"""Models outside a study: train one on stored showers, apply it, export it."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from calolab.errors import InputError
from calolab.files import require_new, write_json
from calolab.reco import METHODS, Model
from calolab.study.arrays import measured_from
from calolab.study.executor import Executor
from calolab.study.hits import Request, read_out
from calolab.study.methods import Judge
from calolab.study.plan import Case
from calolab.study.schema import require_known
from calolab.study.stored import Stored

if TYPE_CHECKING:
    import awkward as ak

log = logging.getLogger("calolab")


class Predictions(NamedTuple):
    """Per event, in MeV. `sigma` is None unless the method gives one, `true` unless it is known."""

    energy: np.ndarray
    sigma: np.ndarray | None
    out_of_range: np.ndarray
    true: np.ndarray | None


def train(
    folder: str | Path,
    method: str = "hitnet",
    *,
    readout: str | None = None,
    sample: str | None = None,
    channels: Iterable[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Model:
    """Fit a method on the showers that `simulate` or `run` stored in `folder`.

    `readout` defaults to the study's first, and `sample` to `train` if the folder has one.
    `settings` are the method's keys. An interrupted training goes on when it is called again.
    """
    stored, executor = Stored.open(folder, sample, prefer="train"), Executor(workers, progress)
    study, readout = stored.study, readout or next(iter(stored.study.readouts))
    require_known("method", method, METHODS)
    table = {**(settings or {}), "method": method, "readouts": [readout]}
    chosen = METHODS[method].read(
        table | ({"channels": list(channels)} if channels else {}), method
    )
    if chosen.needs_truth:
        raise InputError("a method that uses the true energy can run only within a study")
    job = study.jobs_of(method, chosen)[0]
    if chosen.learns and study.source(stored.name).beam.energy.discrete:
        log.warning("Trained on discrete energies, a model snaps to them: judge it on others.")
    needed = {study.readouts[readout].calibration_sample, *job.calibration.values()}
    deposits = stored.with_calibration(sorted(needed), executor)
    (hits,) = read_out([Request(study, readout, deposits)], stored.workspace, executor)
    case = Case(study.model_copy(update={"fit_on": stored.name}), readout, [job])
    return Judge(case, hits, stored.workspace, executor).model(job)


def load_model(path: str | Path) -> Model:
    """A model that `Model.save`, `calolab train` or a run has written."""
    return Model.load(path)


def predict(
    model: Model | str | Path,
    events: "str | Path | ak.Array",
    *,
    readout: str | None = None,
    sample: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Predictions:
    """Apply a model to a folder of stored showers, or to an array like those of `load`.

    A folder is read with `readout`, by default the one that has the name of the model's.
    Hits whose channels or geometry differ from the model's are refused.
    """
    model, true = model if isinstance(model, Model) else Model.load(model), None
    if isinstance(events, str | Path):
        stored, executor = Stored.open(events, sample), Executor(workers, progress)
        readout = readout or model.provenance["readout"]
        require_known("readout", readout, stored.study.readouts)
        settings = stored.study.readouts[readout]
        model.require_suits(
            settings.layout(stored.study.detector), settings.channels, bool(settings.hcal)
        )
        deposits = stored.with_calibration([settings.calibration_sample], executor)
        (hits,) = read_out([Request(stored.study, readout, deposits)], stored.workspace, executor)
        if hits.showers(stored.name) == model.provenance["showers"]:
            log.warning("The model was trained on these events, so it will look better than it is.")
        read = hits.samples()[stored.name]
        measured, true = read.measured, read.beam_energy
    else:
        measured = measured_from(events, model.signals)
    return Predictions(*model.predict(measured), true)


def export(model: Model | str | Path, out: str | Path, *, overwrite: bool = False) -> Path:
    """Write a network as ONNX, checked against onnxruntime. Returns the JSON that describes it."""
    from calolab.reco.networks.export import export_onnx

    out = Path(out)
    if out.suffix.lower() != ".onnx":
        raise InputError(f"{out} should end in .onnx")
    for path in (out, description := out.with_suffix(".json")):
        require_new(path, overwrite)
    write_json(
        description, export_onnx(model if isinstance(model, Model) else Model.load(model), out)
    )
    return description
