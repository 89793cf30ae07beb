"""Events on their own: `simulate` writes them, and `load` reads them back."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calolab.errors import InputError
from calolab.readout import DEPOSIT_COLUMNS, Digitiser, Readout, Response
from calolab.study.arrays import to_awkward
from calolab.study.executor import Executor
from calolab.study.reading import StudySource, read_table
from calolab.study.scales import calibrate
from calolab.study.schema import MAIN_BEAM, MAX_EVENTS, Study, require_known
from calolab.study.showers import simulate_samples
from calolab.study.stored import Stored, record_samples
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
    stages: str | Path | None = None,
    progress: bool = True,
) -> Path:
    """Store the deposits of `events` showers of the study's main beam, or of a named `sample`."""
    table = read_table(study, changes, seed)
    settings, executor, workspace = Study.read(table), Executor(workers, progress), Workspace(out)
    if not 1 <= events <= MAX_EVENTS:
        raise InputError(f"events must be between 1 and {MAX_EVENTS:,}")
    settings.source(sample)
    workspace.claim(stages)
    deposits = simulate_samples(settings, {sample: events}, workspace, executor)
    record_samples(workspace, table, deposits, "quick", main=sample)
    return workspace.folder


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
    stored, executor = Stored.open(folder, sample, events), Executor()
    study = stored.study
    if readout is None:
        digitiser = Digitiser(
            Response(study.detector, Readout(channels=("energy",))), {"energy": 1.0}
        )
    else:
        settings = _readout(study, readout)
        name = settings.calibration_sample
        electrons = stored.with_calibration([name], executor)[name]
        digitiser = calibrate([(study, settings, electrons)], stored.workspace, executor)[
            0
        ].digitiser
    streams = study.source(stored.name).streams
    parts = executor.map(
        lambda shard: [digitiser.read(batch, streams) for batch in shard.batches(DEPOSIT_COLUMNS)],
        stored.shards,
    )
    return to_awkward([batch for part in parts for batch in part], digitiser.signals)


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
