"""Time and memory at two sample sizes, a factor ten apart. Copies of real showers fill them."""

import shutil
from itertools import cycle
from pathlib import Path

from benchmarks.common import CALOLAB, FAST, Options, measure, show
from calolab.events import Batch, Shard
from calolab.study.executor import Executor
from calolab.study.kinds import read_simulation
from calolab.study.reading import read_table
from calolab.study.showers import simulate_samples
from calolab.study.workspace import Workspace

REAL_SHOWERS = 4000
# The larger training sample, and the test sample's share of that.
SIZES = {"crilin": (1_000_000, 1.0), "pbwo4": (100_000, 0.1)}


def copy(task: tuple[int, Shard]) -> None:
    """Each event gets a number of its own, and so its own readout."""
    start, old = task
    new, shift = Shard(old.folder, start, start + len(old), start + len(old)), start - old.start
    if not new.exists:
        batches = (Batch(e | {"number": e["number"] + shift}, rows) for e, rows in old.batches())
        new.write(old.header(), batches)


def fill(preset: str, counts: dict[str, int], folder: Path) -> None:
    study, workspace = read_simulation(read_table(preset, FAST)), Workspace(folder)
    executor = Executor(progress=False)
    workspace.claim()
    samples = simulate_samples(study, dict.fromkeys(counts, REAL_SHOWERS), workspace, executor)
    for name, real in samples.items():
        whole = [shard for shard in real if len(shard) == len(real[0])]
        starts = range(real[-1].stop, counts[name], len(real[0]))
        executor.map(copy, list(zip(starts, cycle(whole), strict=False)))


def steps(preset: str, counts: dict[str, int], folder: Path) -> dict[str, list]:
    name, readout = next(iter(read_table(preset)["readouts"].items()))
    channels = ", ".join(f'"{channel}"' for channel in readout["channels"])
    changes = FAST | {f"samples.{sample}.events": count for sample, count in counts.items()}
    changes |= {"methods": "{sum = {}, weights = {}, hitnet = {epochs = 2}}"}
    if preset == "pbwo4":
        changes["readouts"] = f"{{{name} = {{channels = [{channels}], quenching = false}}}}"
    study = [preset, "--out", folder, *(f"--set={key}={value}" for key, value in changes.items())]
    train = ["train", folder, "--out", folder / "model.safetensors", "--overwrite", "--method"]
    return {
        "": ["simulate", *study],  # the small samples
        "readout": [*train, "sum"],
        "weights": [*train, "weights"],
        "hitnet, 2 epochs": [*train, "hitnet", "--set=epochs=2"],
        "test sample: readout, predictions, report": ["run", *study],
        "the report alone": ["run", *study, "--set=title=Again"],
    }


def run(options: Options) -> None:
    for preset, (largest, share) in SIZES.items():
        largest //= 1 if options.is_large else 10
        folder, costs = options.folder / f"{preset}-scale", {}
        for events in (largest // 10, largest):
            counts = {"train": events, "test": int(events * share)}
            fill(preset, counts, folder)
            for what, arguments in steps(preset, counts, folder).items():
                costs.setdefault(what, []).append(measure([*CALOLAB, *arguments]))
            shutil.rmtree(folder / "stages/hits")
        print(f"  {preset}: {largest // 10:,} and {largest:,} events")
        for what, pair in list(costs.items())[1:]:
            show(f"  {what}", "; ".join(f"{c.wall:.1f} s, {c.megabytes:.0f} MB" for c in pair))
        shutil.rmtree(folder)
