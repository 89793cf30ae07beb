"""The CPU time of the PbWO4 paper's hundred readouts, beside that of simulating their showers."""

import os
import tempfile

from benchmarks.common import Options, show
from calolab.study.executor import Executor
from calolab.study.hits import Keep, Request, read_out
from calolab.study.kinds import read_simulation
from calolab.study.plan import plan
from calolab.study.reading import read_table
from calolab.study.showers import simulate_samples
from calolab.study.workspace import Workspace


def cpu_seconds() -> float:
    """Geant4's processes count once they have ended."""
    return sum(os.times()[:4])


def run(options: Options) -> None:
    events = 2000 if options.is_large else 300
    table = read_table("pbwo4-sampling")
    study, executor = read_simulation(table), Executor(1, progress=False)
    cases = plan(study, "paper", "sum,grid,fraction,period")
    readouts = {repr(case.study.readouts[case.readout]): case for case in cases if case.scan}
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        workspace.claim()
        for counts in ({"electrons": 2}, {"test": events, "electrons": events // 10}):  # warm first
            start = cpu_seconds()
            deposits = simulate_samples(study, counts, workspace, executor)
            simulated = cpu_seconds()
            requests = [
                Request(c.study, c.readout, deposits, Keep.TOTALS) for c in readouts.values()
            ]
            read_out(requests, workspace, executor)
            simulating, reading = simulated - start, cpu_seconds() - simulated
    show(
        f"{len(readouts)} readouts of {events:,} showers",
        f"{reading / simulating:.3f} of simulating them",
    )
