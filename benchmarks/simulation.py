"""Simulation and readout beside their peers. Start-up is included unless it says otherwise."""

import os
import shutil
import time
from pathlib import Path

import calolab
from benchmarks.common import CALOLAB, CORES, Cost, Options, children_cpu, measure, seconds, show
from calolab.study.executor import Executor
from calolab.study.hits import Request, read_out
from calolab.study.reading import read_table
from calolab.study.showers import simulate_samples
from calolab.study.simulation import MAIN_BEAM, Simulation
from calolab.study.workspace import Workspace
from calolab.transport import Simulator, require_geant4

EVENTS = {"pbwo4": 3000, "crilin": 2000, "steel-scintillator": 400}  # with --large
FAST = "--set=transport.mode=fast"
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


def bare(preset: str, events: int) -> Cost:
    """Geant4 alone on the very same events, with no stepping action. Python is not counted."""
    study = Simulation.read(read_table(preset))
    geant4 = require_geant4()
    os.sched_setaffinity(0, CORES[:1])
    before, start = children_cpu(), time.perf_counter()
    with Simulator(geant4, study.detector, study.transport, ["bare"]) as simulator:
        for _ in simulator.showers(study.source(MAIN_BEAM), range(events)):
            pass
    os.sched_setaffinity(0, CORES)
    return Cost(time.perf_counter() - start, children_cpu() - before)


def ours(preset: str, events: int, workers: int, out: Path, *options: str) -> Cost:
    command = [*CALOLAB, "simulate", preset, "--out", out]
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
    taken = {}
    for name in study.readouts:
        start = time.process_time()
        read_out([Request(study, name, deposits)], workspace, executor)
        taken[name] = time.process_time() - start
    return taken


def library(preset: str, folder: Path) -> tuple[float, float]:
    """The CPU seconds and megabytes of building it in an empty cache."""
    geant4, cache = require_geant4(), folder / "cache"
    path = f"{geant4.config.parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"CALOLAB_CACHE": str(cache), "PATH": path}
    command = [*CALOLAB, "simulate", preset, "--events", 1, "--out"]
    measure([*command, folder / "compiles"], env=environment)
    first, again = (measure([*command, folder / out, FAST], env=environment).cpu for out in "ab")
    size = sum(file.stat().st_size for file in cache.glob("libraries/*/*"))
    shutil.rmtree(cache / "libraries")
    return first - again, size / 1e6


def compare(preset: str, events: int, folder: Path) -> None:
    ours(preset, 1, 1, folder / "warm-up", FAST)  # installs, compiles and builds
    peer = bare(preset, events)
    print(f"  {preset}, {events:,} events")
    show("  bare Geant4, CPU", f"{peer.cpu / events * 1e3:.1f} ms/event")
    one = {}
    for mode in ("full", "fast"):
        out = folder / f"{preset}-{mode}"
        one[mode] = cost = ours(preset, events, 1, out, f"--set=transport.mode={mode}")
        stored = sum(file.stat().st_size for file in out.rglob("*.parquet"))
        show(
            f"  {mode} transport, CPU",
            f"{cost.cpu / events * 1e3:.1f} ms/event, {peer.cpu / cost.cpu:.2f} of the bare rate; "
            f"{stored / events / 1e3:.1f} kB/event; {cost.megabytes:.0f} MB",
        )
    out, changes = folder / f"{preset}-call", {"transport.mode": "fast"}
    call = seconds(lambda: calolab.simulate(preset, out, events, changes=changes, progress=False))
    show(f"  fast, as a call on {len(CORES)} cores", f"{one['fast'].wall / call:.2f} of one's rate")
    built, megabytes = library(preset, folder)
    repaid = built * events / (one["full"].cpu - one["fast"].cpu)
    show("  the library", f"{built:.1f} s, {megabytes:.0f} MB; repaid in {repaid:,.0f} showers")
    for name, took in readout_seconds(preset, events, folder / f"{preset}-full").items():
        show(f"  readout {name}", f"{took / events * 1e3:.2f} ms/event")


def run(options: Options) -> None:
    folder, share = options.folder, 1 if options.is_large else 4
    for preset, events in EVENTS.items():
        compare(preset, events // share, folder)
    if not (prefix := options.dd4hep):
        return
    # Each program's start-up is taken out, as the time that it needs for one event.
    events, beam = 600 // share, "--set=beam.energy=5 GeV"
    print(f"  pbwo4, {events} pions of 5 GeV, without start-up")
    for name, simulate in {
        "ddsim": lambda n: ddsim(prefix.absolute(), n, folder),
        "full transport": lambda n: ours("pbwo4", n, 1, folder / f"full{n}", beam),
        "fast transport": lambda n: ours("pbwo4", n, 1, folder / f"fast{n}", beam, FAST),
    }.items():
        show(
            f"  {name}", f"{(events - 1) / (simulate(events).wall - simulate(1).wall):.1f} events/s"
        )
