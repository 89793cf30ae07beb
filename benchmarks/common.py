"""Timing commands and calls, and the real showers that several parts need."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from calolab.events import Sample
from calolab.study.executor import Executor
from calolab.study.hits import Request, read_out
from calolab.study.kinds import read_simulation
from calolab.study.reading import read_table
from calolab.study.showers import simulate_samples
from calolab.study.workspace import Workspace

CORES = sorted(os.sched_getaffinity(0))
CALOLAB = (sys.executable, "-m", "calolab")
FAST = {"transport.mode": "fast"}  # for inputs, where simulating is not what is timed


class Options(NamedTuple):
    """`folder` is scratch space that all parts share."""

    folder: Path
    is_large: bool
    dd4hep: Path | None


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float = 0.0


def show(what: str, value: str) -> None:
    print(f"  {what:52}{value}", flush=True)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The best of some."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _tree_megabytes(pid: int) -> float:
    """Resident memory of a process and all below it."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = [file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:
        return 0.0
    below = sum(_tree_megabytes(int(child)) for child in " ".join(lists).split())
    return pages * resource.getpagesize() / 1e6 + below


def measure(command: Sequence[object], cores: int = len(CORES), **options: Any) -> Cost:
    """CPU time and memory count child processes."""
    pinned = ["taskset", "-c", ",".join(map(str, CORES[:cores])), *map(str, command)]
    before, start, peak = children_cpu(), time.perf_counter(), 0.0
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(pinned, stdout=log, stderr=log, **options)
        while process.poll() is None:
            peak = max(peak, _tree_megabytes(process.pid))
            time.sleep(min(0.005 + (time.perf_counter() - start) / 100, 0.1))
        if process.returncode:
            log.seek(0)
            sys.exit(log.read()[-3000:])
    return Cost(time.perf_counter() - start, children_cpu() - before, peak)


def samples_of(preset: str, counts: dict[str, int], folder: Path) -> dict[str, Sample]:
    """Real showers in the preset's first readout."""
    study = read_simulation(read_table(preset, FAST))
    workspace, executor = Workspace(folder / preset), Executor(progress=False)
    workspace.claim()
    deposits = simulate_samples(study, {"electrons": 60} | counts, workspace, executor)
    (hits,) = read_out([Request(study, next(iter(study.readouts)), deposits)], workspace, executor)
    return {name: hits.sample(name) for name in deposits}
