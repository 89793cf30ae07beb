"""The electron scale: each channel's expected signal per MeV of electron shower."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from calolab.errors import InputError
from calolab.events import Shard, join
from calolab.files import write_json
from calolab.readout import DEPOSIT_COLUMNS, Digitiser, Readout, Response, Totals
from calolab.resolution import Value, through_origin
from calolab.study.executor import Executor
from calolab.study.schema import Study
from calolab.study.showers import Shards, key_of
from calolab.study.workspace import Workspace, fingerprint


class Calibrated(NamedTuple):
    """`key` holds all that determines the hits of a shower."""

    digitiser: Digitiser
    scale: dict[str, Value]
    key: list[Any]


def calibrate(
    wanted: Sequence[tuple[Study, Readout, Shards]], workspace: Workspace, executor: Executor
) -> list[Calibrated]:
    """Each readout on its electrons. Those that share electrons share one pass over them."""
    code = fingerprint("events", "readout")
    traced = workspace.stage("light", code)
    responses = [Response(study.detector, readout, traced) for study, readout, _ in wanted]
    keys = [[code, r.readout.model_dump(), r.layout.grids, r.gains.tolist()] for r in responses]
    paths = [
        workspace.stage("scales", key, key_of(electrons)).with_suffix(".json")
        for key, (*_, electrons) in zip(keys, wanted, strict=True)
    ]
    missing: dict[Shards, dict[Any, Response]] = {}
    for path, response, (*_, electrons) in zip(paths, responses, wanted, strict=True):
        if not path.exists():
            missing.setdefault(electrons, {})[path] = response
    for electrons, own in missing.items():
        for path, scale in zip(own, _scales(list(own.values()), electrons, executor), strict=True):
            write_json(path, {channel: _rounded(slope) for channel, slope in scale.items()})
    calibrated = []
    for path, response, key in zip(paths, responses, keys, strict=True):
        scale = {name: Value(**value) for name, value in json.loads(path.read_bytes()).items()}
        yields = {name: slope.value for name, slope in scale.items()}
        calibrated.append(Calibrated(Digitiser(response, yields), scale, [*key, yields]))
    return calibrated


def _rounded(slope: Value) -> dict[str, float]:
    """This makes it the same whichever readouts shared the pass."""
    return {name: float(f"{number:.9g}") for name, number in slope}


def _scales(
    responses: list[Response], electrons: Shards, executor: Executor
) -> list[dict[str, Value]]:
    totals = Totals(responses)

    def of_shard(shard: Shard) -> list[list[np.ndarray]]:
        return [totals.of(batch) for batch in shard.batches(DEPOSIT_COLUMNS)]

    batches = [batch for shard in executor.map(of_shard, electrons) for batch in shard]
    truth, scales = join(shard.events() for shard in electrons), []
    for response, parts in zip(responses, zip(*batches, strict=True), strict=True):
        readout, signals = response.readout, np.concatenate(parts, axis=1)
        reference = truth["truth.energy" if readout.calibrate_to == "beam" else "truth.deposited"]
        channels = dict(zip(readout.channels, signals, strict=True))
        if dark := [channel for channel, signal in channels.items() if not signal.any()]:
            raise InputError(
                f"the sample '{readout.calibration_sample}' gives no {dark[0]} signal to calibrate "
                "on; check that it reaches an active layer that gives one"
            )
        scales.append(
            {name: through_origin(reference, signal) for name, signal in channels.items()}
        )
    return scales
