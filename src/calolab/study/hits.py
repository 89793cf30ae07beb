"""The readout stage: the electron scale, then a shard of hits for each shard of deposits."""

import json
from dataclasses import dataclass, replace
from typing import Any

from calolab.errors import InputError
from calolab.events import Sample, Shard, join
from calolab.files import write_json
from calolab.readout import DEPOSIT_COLUMNS, Digitiser, Readout, calibration_points, light_yields
from calolab.resolution import Value, through_origin
from calolab.study.executor import Executor
from calolab.study.schema import Study
from calolab.study.showers import Shards
from calolab.study.workspace import Workspace, fingerprint


@dataclass(frozen=True)
class ReadOut:
    """One readout's samples and its electron scale; the keys of their hits and of their showers."""

    samples: dict[str, Sample]
    scale: dict[str, Value]
    keys: dict[str, Any]
    showers: dict[str, str]


def _determinants(study: Study, readout: Readout) -> list[Any]:
    code = fingerprint("events", "readout")
    layout = readout.layout(study.detector).grids
    return [code, readout.model_dump(), layout, light_yields(study.detector)]


def key_of(shards: Shards) -> tuple[str, int]:
    return shards[0].folder.name, shards[0].limit


def calibrate(
    study: Study, readout: Readout, electrons: Shards, workspace: Workspace, executor: Executor
) -> tuple[Digitiser, dict[str, Value]]:
    """The readout's digitiser, and each channel's expected signal per MeV of electron shower."""
    key = (*_determinants(study, readout), key_of(electrons))
    path = workspace.stage("scales", *key).with_suffix(".json")
    if not path.exists():
        points = join(
            executor.map(lambda s: calibration_points(study.detector, readout, s), electrons)
        )
        if dark := [channel for channel in readout.channels if not points[channel].any()]:
            raise InputError(
                f"the sample '{readout.calibration_sample}' gives no {dark[0]} signal to calibrate "
                "on; check that it reaches an active layer that gives one"
            )
        slopes = {c: through_origin(points["reference"], points[c]) for c in readout.channels}
        write_json(path, {channel: slope.model_dump() for channel, slope in slopes.items()})
    scale = {channel: Value(**value) for channel, value in json.loads(path.read_bytes()).items()}
    return Digitiser(study.detector, readout, {c: v.value for c, v in scale.items()}), scale


def read_out(
    study: Study, name: str, deposits: dict[str, Shards], workspace: Workspace, executor: Executor
) -> ReadOut:
    """The hits of each sample. `deposits` must include the readout's calibration sample."""
    readout = study.readouts[name]
    electrons = deposits[readout.calibration_sample]
    digitiser, scale = calibrate(study, readout, electrons, workspace, executor)
    key = (*_determinants(study, readout), digitiser.response)
    hits, missing = {}, []
    for sample, shards in deposits.items():
        folder = workspace.stage("hits", *key, shards[0].folder.name)
        hits[sample] = tuple(replace(shard, folder=folder) for shard in shards)
        missing += [
            (sample, s, h) for s, h in zip(shards, hits[sample], strict=True) if not h.exists
        ]

    def write(task: tuple[str, Shard, Shard]) -> None:
        sample, source, target = task
        batches = replace(source, limit=source.stop).batches(DEPOSIT_COLUMNS)
        streams = study.source(sample).streams
        target.write(digitiser.signals.to_json(), (digitiser.read(b, streams) for b in batches))
        advance(len(source))

    if missing:
        with executor.track(f"Reading out {name}", sum(len(s) for _, s, _ in missing)) as advance:
            executor.map(write, missing)
    samples = {sample: Sample.read(shards) for sample, shards in hits.items()}
    keys = {sample: key_of(shards) for sample, shards in hits.items()}
    return ReadOut(
        samples, scale, keys, {s: shards[0].folder.name for s, shards in deposits.items()}
    )
