"""Whole studies on real Geant4, made small."""

import csv
import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import awkward as ak
import numpy as np
import pytest

import calolab
from calolab.errors import InputError
from calolab.study import progress
from calolab.study.reading import read_table
from calolab.study.sharding import plan_shards

pytestmark = pytest.mark.xdist_group("run")  # they share one simulated folder

SMALL = {
    "title": "<script>alert('$x^')</script>",
    "beam.energy.uniform": ["1 GeV", "3 GeV"],
    "samples.train.events": 120,
    "samples.test.events": 240,
    "samples.electrons.events": 60,
    "samples.pions-10gev.events": 30,
    "readouts": {
        name: read_table("pbwo4")["readouts"][name] for name in ("homogeneous", "sampling")
    },
    "methods.dual.readouts": ["homogeneous"],
    "methods.hitnet": {"epochs": 2, "readouts": ["sampling"]},
    "methods.weights.train_range": ["1 GeV", "3 GeV"],
    "analysis.range": ["1 GeV", "3 GeV"],
    "analysis.reference_energies": ["2 GeV"],
}


def run(folder, changes=None, **options):
    return calolab.run("pbwo4", folder, changes=SMALL | (changes or {}), progress=False, **options)


def stamps(folder, kind):
    return {p: p.stat().st_mtime_ns for p in (folder / "stages" / kind).rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, geant4):
    folder = tmp_path_factory.mktemp("run")
    run(folder, workers=2)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


@pytest.fixture
def no_geant4(monkeypatch, tmp_path):
    monkeypatch.setenv("CALOLAB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("calolab.transport.install.install_geant4", lambda: pytest.fail("install"))


def test_outputs_hold_sound_physics(finished):
    results = json.loads((finished / "results.json").read_text())
    constants = {name: v["value"] for name, v in results["calibration"]["homogeneous"].items()}
    assert constants["e_s"] == pytest.approx(139.4, rel=0.01)
    assert constants["e_c"] == pytest.approx(32.4, rel=0.02)
    assert constants["c_s"] == pytest.approx(121, rel=0.05)
    assert results["calibration"]["sampling"]["c_s"]["value"] == pytest.approx(12, rel=0.15)
    assert len(results["results"]) == 16
    first = results["results"][0]
    assert (first["method"], first["channels"]) == ("sum", ["scintillation"])
    assert first["reference"][0]["resolution"]["value"] == pytest.approx(0.14, abs=0.04)
    with (finished / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == sum(len(entry["points"]) for entry in results["results"])
    assert float(rows[0]["resolution"]) == first["points"][0]["resolution"]


def test_page_is_self_contained_and_keeps_text_as_text(finished):
    page = (finished / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;alert" in page
    assert page.index("Methods ranked") < page.index("<img")
    figures = len(list((finished / "figures").glob("*.pdf")))
    assert page.count("<img") == page.count('src="data:image/png') == figures > 15


def test_one_worker_gives_the_same_bytes(finished, tmp_path):
    run(tmp_path, workers=1)
    files = [path.relative_to(finished) for path in finished.rglob("*") if path.is_file()]
    assert [f for f in files if (tmp_path / f).read_bytes() != (finished / f).read_bytes()] == []


def test_an_unchanged_rerun_makes_nothing_and_restores_its_outputs(folder, no_geant4):
    before = stamps(folder, "")
    (folder / "report.html").unlink()
    assert "dual (scint+cher)" in str(run(folder))
    assert stamps(folder, "") == before
    assert (folder / "report.html").exists()


def test_a_new_readout_needs_no_geant4_and_is_never_stale(folder, no_geant4):
    deposits, old = stamps(folder, "deposits"), run(folder)
    new = run(folder, {"detector.materials.PbWO4.light_yield": "70 / MeV"}, only="sum")
    assert stamps(folder, "deposits") == deposits
    ratio = (
        new.calibration["homogeneous"]["c_s"].value / old.calibration["homogeneous"]["c_s"].value
    )
    assert ratio == pytest.approx(0.5, rel=0.002)
    assert {entry.method for entry in new.results} == {"sum"}
    assert not list((folder / "figures").glob("*dual*"))


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 2},
        {"transport.cut": "1 mm"},
        {"detector.materials.PbWO4.birks": "0.1 mm/MeV"},
        {"detector.wavelengths": ["300 nm", "550 nm"]},
        {"detector.layers.0.thickness": "1 m"},
        {"beam.position": ["1 mm", "0 mm"]},
    ],
)
def test_whatever_changes_showers_simulates_again(folder, no_geant4, change):
    with pytest.raises(pytest.fail.Exception, match="install"):
        run(folder, change)


def test_more_events_extend_a_sample_and_fewer_are_its_start(folder):
    before, old = stamps(folder, "deposits"), calolab.load(folder)
    calolab.simulate("pbwo4", folder, 250, sample="test", changes=SMALL, progress=False)
    after = stamps(folder, "deposits")
    assert before.items() <= after.items()
    assert {path.name[:17] for path in after.keys() - before.keys()} == {"00000240-00000250"}
    assert ak.array_equal(calolab.load(folder, events=240).hits, old.hits)
    assert calolab.load(folder).number.tolist() == list(range(250))


def test_a_missing_shard_is_planned_again(tmp_path):
    for name in ("00000000-00000040", "00000100-00000300"):
        (tmp_path / f"{name}.events.parquet").touch()
    shards = plan_shards(tmp_path, 280)
    assert [n for s in shards for n in range(s.start, s.start + len(s))] == list(range(280))
    assert (shards[0].stop, shards[-1].start) == (40, 100)


def test_load_gives_plain_energy_or_a_readout(finished, no_geant4):
    plain = calolab.load(finished)
    totals = ak.to_numpy(ak.sum(plain.hits.energy, axis=1))
    assert totals == pytest.approx(ak.to_numpy(plain.truth.deposited), rel=0.005)
    assert set(np.unique(ak.flatten(plain.hits.z)) % 20) == {10}
    light = calolab.load(finished, readout="homogeneous")
    assert set(light.hits.fields) >= {"energy", "x", "y", "z", "cherenkov", "charged"}
    assert ak.sum(light.hits.energy) == pytest.approx(totals.sum(), rel=0.01)
    coarse = calolab.load(finished, readout={"channels": ["energy"], "cell": ["50 cm"] * 3})
    assert ak.max(ak.num(coarse.hits)) <= 16


def test_learned_results_carry_their_cautions_and_comparisons(finished):
    results = json.loads((finished / "results.json").read_text())["results"]
    entries = {entry["name"]: entry for entry in results if entry["readout"] == "sampling"}
    assert not entries["hitnet"]["converged"]
    assert "not converged" in (finished / "report.html").read_text()
    assert len(entries["hitnet"]["coverage"]) == len(entries["hitnet"]["points"])
    assert any("edge may flatter" in note for note in entries["weights"]["notes"])
    assert not any("edge may flatter" in note for note in entries["hitnet"]["notes"])
    best = [entry for entry in results if entry["fit_linearised"] and not entry["behind_best"]]
    assert [entry["readout"] for entry in best] == ["homogeneous", "sampling"]


def test_train_predict_and_fit_from_the_command_line(folder, cli, tmp_path):
    def call(*arguments):
        return cli(*arguments, cwd=tmp_path)

    options = ["--readout", "sampling", "--channels", "scintillation", "--set", "epochs=2"]
    assert call("train", folder, *options).returncode == 0
    assert "exists" in call("train", folder, *options).stderr
    assert "240 events" in call("predict", "model.safetensors", folder).stdout
    assert "Resolution:" in call("fit", "predictions.csv", "--bin-width", "0.5GeV").stdout
    refused = call("predict", "model.safetensors", folder, "--readout=homogeneous", "--overwrite")
    assert refused.returncode == 2
    assert "another readout" in refused.stderr


def test_a_runs_models_predict_from_arrays_as_from_folders(folder):
    (path,) = (folder / "models").glob("sampling.hitnet.*")
    events = calolab.load(folder, readout="sampling")
    from_folder = calolab.predict(path, folder, progress=False)
    assert calolab.predict(path, events).energy == pytest.approx(from_folder.energy, rel=1e-4)
    assert from_folder.true.tolist() == events.truth.energy.tolist()
    with pytest.raises(InputError, match="another readout"):
        calolab.predict(path, calolab.load(folder, readout="homogeneous", events=5))
    with pytest.raises(InputError, match="hits with scintillation"):
        calolab.predict(path, calolab.load(folder, events=5))
    with pytest.raises(InputError, match="none is centred on"):
        calolab.predict(path, ak.with_field(events, events.hits.x + 3, ("hits", "x")))


def test_the_time_left_does_not_count_work_from_before_an_interruption(capsys, monkeypatch):
    clock = iter([0, 0, 60])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=clock.__next__))
    with progress.track("Training", 100, shown=True) as advance:
        advance(50)
        advance(10)
    assert "60%, 0:04:00 left" in capsys.readouterr().err


def test_foreign_files_are_left_alone(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        run(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_crilin_from_the_command_line_keeps_truth_apart(cli, tmp_path, geant4):
    (tmp_path / "mine.toml").write_text(cli("init", "crilin").stdout)
    changes = [
        "samples.train.events=150",
        "samples.test.events=40",
        "samples.electrons={events = 10, energy = '5 GeV'}",
        "samples.muons.events=500",
        "beam.energy=20 GeV",
    ]
    answer = cli("run", "mine.toml", *(f"--set={change}" for change in changes), cwd=tmp_path)
    assert answer.returncode == 0, answer.stderr
    ranked, apart = answer.stdout.split("Not ranked")
    assert "rms-paper" in apart
    assert "rms-paper" not in ranked
    assert "Too few events" in answer.stdout
    assert "%" not in answer.stdout.replace("16-84%", "")
    results = json.loads((tmp_path / "calolab-out/mine/results.json").read_text())
    assert results["calibration"]["crystals"]["yield_c"]["value"] == pytest.approx(28.8, rel=0.02)
    muons = results["results"][0]["constants"]
    assert muons["mip_alpha"]["value"] == pytest.approx(330.5, rel=0.003)  # Frank-Tamm at beta = 1
    assert muons["mip_beta"]["value"] == pytest.approx(28.8, abs=3 * muons["mip_beta"]["error"])
    assert [entry["uses_truth"] for entry in results["results"]] == [False] * 6 + [True] * 2


def test_bad_input_exits_with_2_and_writes_nothing(cli, tmp_path):
    answer = cli("run", "pbwo4", "--only", "duel", cwd=tmp_path)
    assert answer.returncode == 2
    assert answer.stderr.endswith("did you mean 'dual'?\n")
    assert list(tmp_path.iterdir()) == []


def test_doctor_reports_with_and_without_geant4(cli, geant4, tmp_path):
    found = cli("doctor")
    assert found.returncode == 0
    assert geant4.version in found.stdout
    bare = cli("doctor", env=os.environ | {"CALOLAB_CACHE": str(tmp_path), "PATH": str(tmp_path)})
    assert "The first simulation downloads" in bare.stdout
    assert list(tmp_path.iterdir()) == []


def test_a_geant4_on_path_is_used_as_it_is(cli, geant4, tmp_path):
    path = f"{geant4.config.parent}:{os.environ['PATH']}"
    environment = os.environ | {"CALOLAB_CACHE": str(tmp_path / "cache"), "PATH": path}
    answer = cli("simulate", "pbwo4", "--out", tmp_path / "out", "--events", 2, env=environment)
    assert answer.returncode == 0, answer.stderr
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["bridges"]
    assert len(calolab.load(tmp_path / "out")) == 2


def test_help_imports_no_numerical_library():
    script = "import sys, calolab.cli; print({'numpy', 'numba', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
