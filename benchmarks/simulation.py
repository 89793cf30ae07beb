"""Simulation and readout beside their peers, all in one run. Linux only.

    python benchmarks/simulation.py [--events N] [--dd4hep PREFIX]

PREFIX is a conda environment with conda-forge's dd4hep; without it, ddsim is left out.
Each figure is the best of --repeats interleaved runs, start-up included unless it says otherwise.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from calolab.study.executor import Executor
from calolab.study.hits import Request, read_out
from calolab.study.reading import read_table
from calolab.study.showers import simulate_samples
from calolab.study.simulation import MAIN_BEAM, Simulation
from calolab.study.workspace import Workspace
from calolab.transport import Simulator, require_geant4

CORES = sorted(os.sched_getaffinity(0))
BLOCK = """<lccdd><info name="block"/>
<includes>
  <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/elements.xml"/>
  <gdmlFile ref="${DD4hepINSTALL}/DDDetectors/compact/materials.xml"/>
</includes>
<define>
  <constant name="world_x" value="501*mm"/><constant name="world_y" value="501*mm"/>
  <constant name="world_z" value="1002*mm"/>
  <constant name="tracker_region_rmax" value="0"/><constant name="tracker_region_zmax" value="0"/>
</define>
<materials><material name="Crystal"><D value="8.28" unit="g/cm3"/>
  <composite n="4" ref="O"/><composite n="1" ref="W"/><composite n="1" ref="Pb"/>
</material></materials>
<readouts><readout name="Cells">
  <segmentation type="CartesianGridXYZ" grid_size_x="10*mm" grid_size_y="10*mm"
                grid_size_z="20*mm"/>
  <id>system:4,x:-10,y:-10,z:-10</id>
</readout></readouts>
<detectors><detector id="1" name="Slab" type="DD4hep_BoxSegment" readout="Cells" sensitive="true">
  <material name="Crystal"/><sensitive type="calorimeter"/><box x="0.5*m" y="0.5*m" z="1*m"/>
  <position x="0" y="0" z="0"/><rotation x="0" y="0" z="0"/>
</detector></detectors></lccdd>"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float = 0.0


def tree_megabytes(pid: int) -> float:
    """Resident memory of a process and all below it."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        below = [
            c for f in Path(f"/proc/{pid}/task").glob("*/children") for c in f.read_text().split()
        ]
    except OSError:
        return 0.0
    return pages * resource.getpagesize() / 1e6 + sum(tree_megabytes(int(c)) for c in below)


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(command: Sequence[object], cores: int, **options: object) -> Cost:
    """CPU time counts child processes."""
    os.sched_setaffinity(0, CORES[:cores])
    before, start, peak = children_cpu(), time.perf_counter(), 0.0
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options)
        while process.poll() is None:
            peak = max(peak, tree_megabytes(process.pid))
            time.sleep(0.1)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read()[-3000:])
    return Cost(time.perf_counter() - start, children_cpu() - before, peak)


def bare(preset: str, events: int) -> Cost:
    """Geant4 alone on the very same events, with no stepping action. Python is not counted."""
    study = Simulation.read(read_table(preset))
    geant4 = require_geant4(study.transport.physics_list)
    os.sched_setaffinity(0, CORES[:1])
    before, start = children_cpu(), time.perf_counter()
    with Simulator(geant4, study.detector, study.transport, ["bare"]) as simulator:
        for _ in simulator.showers(study.source(MAIN_BEAM), range(events)):
            pass
    return Cost(time.perf_counter() - start, children_cpu() - before)


def ours(preset: str, events: int, workers: int, out: Path, *options: str) -> Cost:
    command = [sys.executable, "-m", "calolab", "simulate", preset, "--out", out]
    return measure([*command, "--events", events, "--workers", workers, *options], workers)


def ddsim(prefix: Path, events: int, folder: Path) -> Cost:
    """5 GeV pions, by their total energy, with ddsim's default output."""
    (folder / "block.xml").write_text(BLOCK)
    script = f"""for f in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$f"; done
        ddsim --compactFile block.xml --physics.list FTFP_BERT --outputFile out.root -N {events} \\
          -G --gun.particle pi- --gun.energy '5.14*GeV' --gun.direction '0 0 1' \\
          --gun.position '0 0 -1001*mm'"""
    environment = {
        "CONDA_PREFIX": str(prefix),
        "DD4hepINSTALL": str(prefix),
        "PATH": f"{prefix}/bin:{os.defpath}",
        "HOME": str(folder),
    }
    return measure(["bash", "-c", script], 1, cwd=folder, env=environment)


def readout_seconds(preset: str, events: int, folder: Path) -> dict[str, float]:
    """CPU time to read stored deposits out and write the hits, calibration included."""
    study, workspace, executor = (
        Simulation.read(read_table(preset)),
        Workspace(folder),
        Executor(1, False),
    )
    deposits = simulate_samples(study, {MAIN_BEAM: events, "electrons": 20}, workspace, executor)
    seconds = {}
    for name in study.readouts:
        start = time.process_time()
        read_out([Request(study, name, deposits)], workspace, executor)
        seconds[name] = time.process_time() - start
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=3000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--dd4hep", type=Path)
    options = parser.parse_args()
    events, repeats = options.events, range(options.repeats)

    def show(what: str, value: str) -> None:
        print(f"  {what:52}{value}", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        ours("pbwo4", 1, 1, folder / "warm-up")  # installs and compiles
        for preset in ("pbwo4", "crilin"):
            runs = [
                (
                    bare(preset, events),
                    *(ours(preset, events, n, folder / f"{preset}{n}{i}") for n in (1, 2)),
                )
                for i in repeats
            ]
            peer, one, two = map(min, zip(*runs, strict=True))
            stored = sum(f.stat().st_size for f in (folder / f"{preset}10").rglob("*.parquet"))
            print(f"{preset}, {events} events")
            show("bare Geant4, CPU", f"{peer.cpu / events * 1e3:.1f} ms/event")
            show("calolab simulate, CPU", f"{one.cpu / events * 1e3:.1f} ms/event")
            show("  over bare Geant4", f"{one.cpu / peer.cpu:.2f}")
            show("two workers' rate over one's", f"{one.wall / two.wall:.2f}")
            show("stored", f"{stored / events / 1e3:.1f} kB/event")
            show("memory with one worker, and two", f"{one.megabytes:.0f}, {two.megabytes:.0f} MB")
            for name, seconds in readout_seconds(preset, events, folder / f"{preset}10").items():
                show(f"readout {name}, times faster than simulating", f"{one.cpu / seconds:.0f}")
        if options.dd4hep:
            # Each program's start-up is taken out, as the time that it needs for one event.
            rates = []
            for run in (
                lambda n, out: ddsim(options.dd4hep.absolute(), n, folder),
                lambda n, out: ours("pbwo4", n, 1, folder / out, "--set", "beam.energy=5 GeV"),
            ):
                short, long = (min(run(n, f"{n}-{i}") for i in repeats) for n in (1, events // 3))
                rates.append((events // 3 - 1) / (long.wall - short.wall))
            print(f"pbwo4, {events // 3} pions of 5 GeV, without start-up")
            show("ddsim", f"{rates[0]:.1f} events/s")
            show("calolab simulate", f"{rates[1]:.1f} events/s")
            show("  over ddsim", f"{rates[1] / rates[0]:.2f}")


if __name__ == "__main__":
    main()
