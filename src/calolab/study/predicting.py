"""Applying a model to a whole sample, a piece to each worker."""

from functools import partial
from pathlib import Path

from calolab.events import Columns, Measured, Sample, join
from calolab.reco import Model, Prediction
from calolab.resuming import resumable
from calolab.study.executor import Executor


def as_columns(prediction: Prediction) -> Columns:
    return {name: values for name, values in prediction._asdict().items() if values is not None}


def predict_all(
    model: Model,
    measured: Measured,
    executor: Executor,
    checkpoints: Path | None = None,
    truth: Columns | None = None,
) -> Prediction:
    """`truth` is for the methods that need it."""
    sample, predict = Sample(measured, truth or {}), partial(_predict, model)
    if most := model.method.piece_events:
        with model.method.side_by_side():
            found = join(resumable(predict, sample.pieces(most), checkpoints, executor.stream))
    else:
        found = predict(sample)
    return Prediction(found["energy"], found.get("sigma"), found["out_of_range"])


def _predict(model: Model, piece: Sample) -> Columns:
    return as_columns(
        model.predict_with_truth(piece) if piece.truth else model.predict(piece.measured)
    )
