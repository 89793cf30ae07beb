"""Applying a model to a whole sample, a piece to each worker."""

from functools import partial
from pathlib import Path

from calolab.events import Columns, Measured, join
from calolab.reco import Model, Prediction
from calolab.resuming import resumable
from calolab.study.executor import Executor


def as_columns(prediction: Prediction) -> Columns:
    return {name: values for name, values in prediction._asdict().items() if values is not None}


def predict_all(
    model: Model, measured: Measured, executor: Executor, checkpoints: Path | None = None
) -> Prediction:
    if not model.method.piece_events:
        return model.predict(measured)
    pieces = measured.pieces(model.method.piece_events)
    with model.method.side_by_side():
        found = join(resumable(partial(_predict, model), pieces, checkpoints, executor.stream))
    return Prediction(found["energy"], found.get("sigma"), found["out_of_range"])


def _predict(model: Model, piece: Measured) -> Columns:
    return as_columns(model.predict(piece))
