"""Kills, clusters, job arrays, full disks and damaged files, with real processes and real Geant4.

CALOLAB_KILLS sets how many runs are killed at random moments; `make faults` asks for 50.
"""

import json
import os
import random
import re
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from types import SimpleNamespace

import awkward as ak
import psutil
import pytest
from distributed import Client, LocalCluster

import calolab
from calolab.errors import CalolabError, Geant4Error, InputError
from calolab.study import imports
from calolab.study.workspace import Workspace
from calolab.transport import Geant4, install

pytestmark = pytest.mark.xdist_group("faults")  # they share one undisturbed run

STUDY = """
[[detector.layers]]
material = "PbWO4"
size = ["40 cm", "40 cm"]
thickness = "1 m"
active = true
cell = ["2 cm", "2 cm", "4 cm"]

[beam]
particle = "pi-"
energy.uniform = ["1 GeV", "3 GeV"]

[samples]
train.events = 200
test.events = 240
electrons.events = 40

[readouts.light]

[methods]
sum = {}
weights = {}
hitnet.epochs = 25

[scans.threshold]
vary.readouts.light.threshold = ["1 MeV"]
methods = ["sum", "weights"]

[analysis]
range = ["1 GeV", "3 GeV"]
bin_width = "0.5 GeV"
"""
# Small pieces and frequent checkpoints, so that this small study has many of both.
EAGER = """
import calolab.events.samples, calolab.resuming, calolab.cli
calolab.resuming.CHECKPOINT_SECONDS, calolab.events.samples._PIECE_HITS = 0.02, 10_000
calolab.cli.main()
"""
STAGE = re.compile(r"[A-Z][a-z]+ing ")
ONE_LONG_EVENT = ["--events", 1, "--set", "beam.energy=9 TeV", "--set", "beam.particle=e-"]


def words(line):
    """A stage's line, but for how much is left to do."""
    return re.sub(r"[\d,]", "", line)


def start(*arguments, program=("-m", "calolab"), **options):
    return subprocess.Popen(
        [sys.executable, *program, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        **options,
    )


def finish(process):
    printed = process.communicate()[0]
    assert process.returncode == 0, printed
    return printed


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return outcome


def bridges(is_wanted):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError):
            if process.name() == "calolab-bridge" and process.status() != psutil.STATUS_ZOMBIE:
                found += [process] * is_wanted(process)
    return found


def bridges_of(leader):
    return bridges(lambda process: os.getsid(process.pid) == leader.pid)


def busy_bridge(leader):
    return wait_for(lambda: [one for one in bridges_of(leader) if one.cpu_times().user > 2])[0]


def contents(folder, pattern):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob(pattern)}


def shards(folder):
    return contents(folder, "stages/deposits/*/*.parquet")


def simulate(study, folder, events=None, **options):
    return calolab.simulate(study, folder, events, progress=False, **options)


@pytest.fixture(scope="module")
def study(tmp_path_factory, geant4):
    path = tmp_path_factory.mktemp("faults") / "study.toml"
    path.write_text(STUDY)
    return path


@pytest.fixture(scope="module")
def undisturbed(study):
    finish(start("run", study, "--out", study.with_name("undisturbed")))
    return study.with_name("undisturbed")


@pytest.fixture
def folder(undisturbed, tmp_path):
    return shutil.copytree(undisturbed, tmp_path / "copy")


def test_killed_runs_go_on_to_the_same_results(study, tmp_path):
    def run(folder):
        return start("run", study, "--out", folder, program=("-c", EAGER))

    # How long each stage takes; each announces itself with a line.
    process, starts = run(tmp_path / "whole"), [("Starting", time.monotonic())]
    starts += [(line, time.monotonic()) for line in process.stdout if STAGE.match(line)]
    finish(process)
    starts.append(("", time.monotonic()))
    lengths = {line: end - begin for (line, begin), (_, end) in pairwise(starts)}
    rng, kills, wanted = random.Random(1), Counter(), int(os.environ.get("CALOLAB_KILLS", 3))
    while kills.total() < wanted:
        process = run(folder := tmp_path / f"after-{kills.total()}")
        for line in sorted(rng.sample(list(lengths), min(wanted, 7)), key=list(lengths).index):
            if line != "Starting" and not any(words(own) == words(line) for own in process.stdout):
                break
            time.sleep(rng.uniform(0, lengths[line]))
            if process.poll() is not None:
                break
            number = (signal.SIGKILL, signal.SIGINT, signal.SIGTERM)[kills.total() % 3]
            # A terminal's Ctrl-C reaches the whole group.
            (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
            printed = process.communicate(timeout=60)[0]
            assert "Traceback" not in printed or line == "Starting", printed
            kills[line.split()[0]] += 1
            wait_for(lambda process=process: not bridges_of(process), 10)
            process = run(folder)
        finish(process)
        for pattern in ("results.*", "report.html", "models/[!.]*", "stages/*/*/*.parquet"):
            assert contents(folder, pattern) == contents(tmp_path / "whole", pattern), pattern
    print(f"\nKilled while: {dict(kills)}")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_within_a_long_event_leaves_no_geant4(study, tmp_path, number):
    process = start("simulate", study, "--out", tmp_path, *ONE_LONG_EVENT)
    busy_bridge(process)
    process.send_signal(number)
    printed = process.communicate(timeout=10)[0]
    wait_for(lambda: not bridges_of(process), 5)
    assert number == signal.SIGKILL or printed.endswith("the same command goes on from here\n")
    assert not list(tmp_path.glob("failed*"))


def test_a_cluster_that_loses_a_worker_gives_the_same_bytes(study, undisturbed, tmp_path):
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path / "dask"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        pids = set(client.run(os.getpid).values())
        address = cluster.scheduler_address
        process = start("run", study, "--out", "out", "--scheduler", address, cwd=tmp_path)
        wait_for(lambda: len(shards(tmp_path / "out")) > 4)
        victim = wait_for(lambda: bridges(lambda one: one.ppid() in pids))[0]
        assert not bridges_of(process)
        victim.parent().kill()
        assert "Fitting 5 models" in finish(process)
        wait_for(lambda: not bridges(lambda one: one.pid == victim.pid or one.ppid() in pids), 10)
        (model,) = (tmp_path / "out").glob("models/*hitnet*")
        found = calolab.predict(model, tmp_path / "out", scheduler=client, progress=False)
    assert shards(tmp_path / "out") == shards(undisturbed)
    ours, theirs = (
        json.loads((f / "results.json").read_text()) for f in (tmp_path / "out", undisturbed)
    )
    for entry, expected in zip(ours["results"], theirs["results"], strict=True):
        widths = [[point["resolution"] for point in one["points"]] for one in (entry, expected)]
        # The number of threads sets how a network's sums are rounded.
        assert widths[0] == pytest.approx(widths[1], rel=0.2 * (entry["name"] == "hitnet") + 1e-9)
    here = calolab.predict(model, tmp_path / "out", progress=False)
    assert found.energy.tolist() == here.energy.tolist()


def test_a_scheduler_that_is_not_there_is_named(study, tmp_path):
    with pytest.raises(InputError, match="is no file"):
        calolab.run(study, tmp_path / "out", scheduler=str(tmp_path / "scheduler.json"))
    assert not (tmp_path / "out").exists()


def test_a_run_picks_up_a_job_array_and_names_the_missing_job(study, undisturbed, tmp_path, caplog):
    jobs = [start("simulate", study, "--out", tmp_path, "--shard", f"{i}/3") for i in (0, 1)]
    for job in jobs:
        finish(job)
    made = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.parquet")}
    with pytest.raises(InputError, match="--shard 2/3 did not finish"):
        calolab.load(tmp_path)
    simulate(study, tmp_path)
    assert "--shard 2/3 did not finish" in caplog.text
    assert all(path.stat().st_mtime_ns == time for path, time in made.items())
    assert shards(tmp_path) == shards(undisturbed)


@pytest.mark.parametrize("shard", ["4/3", "1/0", "3", "-1/3"])
def test_an_impossible_shard_is_refused(study, tmp_path, shard):
    with pytest.raises(InputError, match="expected I/N"):
        simulate(study, tmp_path, shard=shard)


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 8] ^= 1
    path.write_bytes(data)


def test_damaged_shards_are_made_again(study, undisturbed, folder, caplog):
    rows, events = (
        sorted(folder.glob(f"stages/deposits/*/*.{n}.parquet")) for n in ("rows", "events")
    )
    flip(rows[0])
    flip(events[1])
    os.truncate(rows[2], 1000)
    os.truncate(events[3], 0)
    rows[4].unlink()
    for files in (rows, events):  # as if merged by hand from another sample
        shutil.copyfile(files[-1], files[5])
    simulate(study, folder)
    assert caplog.text.count("is damaged") == 5
    assert shards(folder) == shards(undisturbed)


def test_damage_that_leaves_no_trace_is_named_on_reading(study, undisturbed, folder):
    path = next(Workspace(folder).folder_of("test").glob("*.rows.parquet"))
    before = path.stat()
    flip(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InputError, match=f"{path.name} is truncated or altered"):
        calolab.load(folder)
    simulate(study, folder)
    assert ak.array_equal(calolab.load(folder).hits, calolab.load(undisturbed).hits)


def test_an_import_goes_on_with_its_file_and_mends_its_shards(tmp_path):
    head, files = "event,x_mm,y_mm,z_mm,energy_mev\n", [tmp_path / f"{n}.csv" for n in "ab"]
    for number, file in enumerate(files):
        file.write_text(head + "".join(f"{n},0,0,5,{50 + number}\n" for n in range(4)))

    def imported():
        return calolab.import_files(files, tmp_path / "out", beam_energy="60 MeV", progress=False)

    read, calls = imports._read, []

    def interrupted(file, *arguments):
        calls.append(file.path.name)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return read(file, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(imports, "_read", interrupted)
        with pytest.raises(KeyboardInterrupt):
            imported()
        assert (imported().energy, calls) == (404, ["a.csv", "b.csv", "b.csv"])
    flip(next(tmp_path.rglob("*.rows.parquet")))
    imported()
    assert ak.ravel(calolab.load(tmp_path / "out").hits.energy).tolist() == [50] * 4 + [51] * 4


def test_too_small_a_disk_shows_after_the_first_shard(study, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=1e9))
    with pytest.raises(CalolabError, match=r"need about \d+ GB more, and .* has 1 GB free"):
        simulate(study, tmp_path, 1_000_000, workers=1)
    assert len(shards(tmp_path)) == 2


def test_a_write_that_fails_loses_nothing(study, undisturbed, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, 250_000))

    process = start("simulate", study, "--out", tmp_path, preexec_fn=limit)
    printed = process.communicate()[0]
    assert process.returncode == 1
    assert printed.endswith("Make room, and the same command goes on\n")
    assert not list(tmp_path.rglob("*part"))
    simulate(study, tmp_path)
    assert shards(tmp_path) == shards(undisturbed)


def test_an_abort_names_its_event(study, tmp_path):
    process = start("simulate", study, "--out", tmp_path, *ONE_LONG_EVENT)
    busy_bridge(process).send_signal(signal.SIGABRT)
    printed = process.communicate()[0]
    assert process.returncode == 1
    assert "event 0 of sample 'beam' with seed 1 (status -6)" in printed
    assert "calolab replay" in printed
    assert not shards(tmp_path)


def test_a_stuck_event_is_reported_with_the_command_that_replays_it(study, tmp_path, cli):
    changes = {"beam.energy": ["1 MeV", "1 MeV", "9 TeV"], "transport.event_timeout": "0.5 s"}
    with pytest.raises(Geant4Error, match=r"event 2 of .* it is stuck") as failure:
        simulate(study, tmp_path / "my runs", 3, changes=changes)
    replayed = cli(*shlex.split(str(failure.value).splitlines()[-1])[1:])
    assert replayed.returncode == 1
    assert "Geant4 version" in replayed.stderr
    assert "event 2 of sample 'beam'" in replayed.stderr


def test_a_second_run_on_a_folder_is_refused(study, folder, cli):
    with Workspace(folder).running():
        answer = cli("run", study, "--out", folder)
    assert answer.returncode == 2
    assert "another run is at work" in answer.stderr


def test_an_edited_result_is_never_overwritten(study, folder):
    (folder / "results.csv").write_text("my own notes")
    with pytest.raises(InputError, match=r"results\.csv is not as calolab wrote it"):
        calolab.run(study, folder, seed=2, progress=False)
    assert (folder / "results.csv").read_text() == "my own notes"


def test_another_geant4_never_adds_to_stored_showers(study, tmp_path, monkeypatch, caplog):
    simulate(study, tmp_path, 3)
    monkeypatch.setattr(Geant4, "version", "12.0.0")
    with pytest.raises(InputError, match=r"'electrons' would be from 12\.0\.0"):
        calolab.load(tmp_path, readout="light")
    with pytest.raises(Geant4Error, match=r"does not find Geant4 12\.0\.0"):
        simulate(study, tmp_path, 3)
    assert "are not mixed" in caplog.text


def test_a_model_tells_of_showers_with_other_physics(study, undisturbed, tmp_path, caplog):
    simulate(study, tmp_path, 3, changes={"transport.cut": "1 mm"})
    calolab.predict(next(undisturbed.glob("models/*weights*")), tmp_path, progress=False)
    assert "differ from the training's in: transport" in caplog.text


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """In place of conda-forge: a slow source, of which each download is noted."""
    started = []

    async def fetch(prefix, wanted):
        started.append(prefix.exists())
        prefix.mkdir()
        time.sleep(0.3)

    monkeypatch.setenv("CALOLAB_CACHE", str(tmp_path))
    monkeypatch.setattr(install, "_fetch", fetch)
    return started


def test_two_first_uses_install_once(downloads):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: install.install_geant4(), range(3)))
    assert downloads == [False]
    assert install.is_installed(install.geant4_prefix())


def test_an_interrupted_install_starts_afresh(downloads):
    script = """if True:
        import os
        from calolab.transport import install
        async def fetch(prefix, wanted):
            (prefix / "half").mkdir(parents=True)
            os.kill(os.getpid(), 9)
        install._fetch = fetch
        install.install_geant4()"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert not install.is_installed(install.geant4_prefix())
    install.install_geant4()
    assert downloads == [False]


def test_an_install_spares_a_users_own_folder(downloads):
    (install.geant4_prefix() / "mine").mkdir(parents=True)
    with pytest.raises(Geant4Error, match="is not calolab's"):
        install.install_geant4()
    assert (install.geant4_prefix() / "mine").exists()
