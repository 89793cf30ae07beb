"""The simulation stage: making those shards of deposits that are missing."""

import math
import re
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from calolab.errors import Geant4Error
from calolab.events import Batch, Shard
from calolab.study.executor import Executor
from calolab.study.simulation import Simulation
from calolab.study.workspace import Workspace
from calolab.transport import Geant4, Simulator, determinants, find_geant4, require_geant4

Shards = tuple[Shard, ...]
_LARGEST_SHARD, _SMALLEST_SHARD, _FEWEST_SHARDS = 250, 10, 16


def key_of(shards: Shards) -> tuple[str, int]:
    return shards[0].folder.name, shards[0].limit


def plan_shards(folder: Path, events: int) -> Shards:
    """Cover the first `events` events with the shards that exist, and new ones in the gaps."""
    stops: dict[int, int] = {}
    for path in folder.glob("*.events.parquet"):
        if match := re.match(r"(\d+)-(\d+)\.", path.name):
            start, stop = int(match[1]), int(match[2])
            stops[start] = max(stop, stops.get(start, 0))
    size = min(max(math.ceil(events / _FEWEST_SHARDS), _SMALLEST_SHARD), _LARGEST_SHARD)
    shards, start, ends = [], 0, sorted({*stops, events}, reverse=True)
    while start < events:
        while ends[-1] <= start:
            ends.pop()
        shards.append(Shard(folder, start, stops.get(start) or min(start + size, ends[-1]), events))
        start = shards[-1].stop
    return tuple(shards)


def geant4_version(workspace: Workspace) -> str | None:
    """The Geant4 at hand. Without one, showers stored earlier are still good."""
    geant4 = find_geant4()
    return geant4.version if geant4 else workspace.manifest.get("geant4")


def simulate_samples(
    study: Simulation, counts: Mapping[str, int], workspace: Workspace, executor: Executor
) -> dict[str, Shards]:
    """The deposits of the first `counts` events of each sample."""

    def plan(version: str | None) -> dict[str, Shards]:
        keys = {n: determinants(study.detector, study.transport, study.source(n)) for n in counts}
        return {
            name: plan_shards(workspace.stage("deposits", keys[name], version), count)
            for name, count in counts.items()
        }

    version = geant4_version(workspace)
    samples = plan(version)
    if not all(shard.exists for shards in samples.values() for shard in shards):
        geant4 = require_geant4(study.transport.physics_list)
        version = geant4.version
        samples = plan(version)
        _write_missing(geant4, study, samples, executor)
    workspace.record(geant4=version)
    return samples


def _write_missing(
    geant4: Geant4, study: Simulation, samples: dict[str, Shards], executor: Executor
) -> None:
    sources = {name: study.source(name) for name in samples}
    headers = {
        name: determinants(study.detector, study.transport, source) | {"geant4": geant4.version}
        for name, source in sources.items()
    }
    missing = [(name, s) for name, shards in samples.items() for s in shards if not s.exists]
    # A shower costs about as much as its energy. Large shards go first, so all end together.
    cost = {name: sum(source.beam.energy.limits) for name, source in sources.items()}
    missing.sort(key=lambda task: -cost[task[0]] * len(task[1]))
    simulators: dict[int, Simulator] = {}  # each worker keeps its Geant4 running
    stopped = threading.Event()

    def batches(name: str, shard: Shard) -> Iterator[Batch]:
        if (thread := threading.get_ident()) not in simulators:
            simulators[thread] = Simulator(geant4, study.detector, study.transport)
        for batch in simulators[thread].batches(sources[name], range(shard.start, shard.stop)):
            if stopped.is_set():
                raise Geant4Error("interrupted")
            advance(cost[name] * len(batch.events["rows"]))
            yield batch

    def write(task: tuple[str, Shard]) -> None:
        name, shard = task
        shard.write(headers[name], batches(name, shard))

    showers = sum(len(shard) for _, shard in missing)
    work = sum(cost[name] * len(shard) for name, shard in missing)
    try:
        with executor.track(f"Simulating {showers:,} showers", work) as advance:
            executor.map(write, missing, stopped.set)
    finally:
        for simulator in simulators.values():
            simulator.close()
