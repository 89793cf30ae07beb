"""Study files: units, changes, and messages that name the key."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import calolab
from calolab.errors import InputError
from calolab.study.reading import parse_changes, read_table
from calolab.study.simulation import Simulation
from calolab.units import ENERGY, LENGTH, parse


def study(preset, *assignments):
    return Simulation.read(read_table(preset, parse_changes(assignments)))


@pytest.mark.parametrize("text", ["2500 MeV", "2.5GeV", " 2.5 gev ", "2.5*GeV", "2.5e-3 TeV"])
def test_spellings_of_a_quantity(text):
    assert parse(text, ENERGY) == 2500


@given(st.integers(1, 10**6))
def test_equal_lengths_in_other_units_are_equal_floats(micrometres):
    assert parse(f"{micrometres} um", LENGTH) == parse(f"{micrometres / 1e4} cm", LENGTH)


@pytest.mark.parametrize(
    ("preset", "change", "message"),
    [
        ("pbwo4", "beam.partcle=e-", "beam.partcle: unknown key; did you mean 'particle'"),
        ("pbwo4", "beam.particle=pion", "beam.particle: unknown particle 'pion'"),
        ("pbwo4", "beam.energy=10", "beam.energy.discrete.0: 10 has no unit"),
        ("pbwo4", "beam.energy=10 meV", "'meV' is not a unit"),
        ("pbwo4", "beam.energy=1,5 GeV", "has a comma"),
        ("pbwo4", 'beam.energy.log_uniform=["0 GeV", "1 GeV"]', "must be above zero"),
        ("pbwo4", 'beam.position=["2 m", "0 m"]', "beam: the beam's position or spot misses"),
        ("pbwo4", "beam.direction=[0, 0, -1]", "beam.direction: the beam would miss"),
        ("pbwo4", "detector.layers.0.thickness=5 GeV", "detector.layers.0.thickness: 'GeV' is not"),
        ("pbwo4", "detector.layers.0.thickness=-1 m", "greater than 0"),
        ("pbwo4", "detector.layers.3.thickness=1 m", "should be an index from 0 to 0"),
        ("pbwo4", "detector.layers.0.material=PbW04", "did you mean 'PbWO4'"),
        ("pbwo4", "detector.layers.0.material=G4_Fe", "needs a light_yield"),
        ("pbwo4", "detector.repeat=100000", "more than 2000 layers"),
        ("pbwo4", "detector.materials.PbWO4.mixture={PbWO4 = 1}", "needs a density"),
        ("pbwo4", "readouts.sampling.sampling.fraction=10", "readouts.sampling.sampling.fraction"),
        ("pbwo4", "readouts.sampling.sampling.period=0.5 mm", "at least 0.1 mm thick"),
        ("pbwo4", "readouts.sampling.hcal.stochastic=0.3", "needs a detector.virtual_detector"),
        ("pbwo4", "methods.duel={}", "did you mean 'dual'"),
        ("pbwo4", "methods.dual.k=0.5", "methods.dual.k: should be"),
        ("pbwo4", "methods.dual.sample=test", "cannot be calibrated on the sample that judges"),
        ("pbwo4", "readouts.sampling.calibration_sample=test", "the sample that judges"),
        ("pbwo4", "readouts.<b>.channels=['energy']", "a name is a letter"),
        ("pbwo4", "samples.test.events=0", "samples.test.events"),
        ("pbwo4", "methods.hitnet.epoch=3", "methods.hitnet.epoch: unknown key"),
        ("crilin", "methods.dual={}", "needs scintillation and cherenkov"),
        ("crilin", 'readouts.crystals.cell=["1 cm", "1 cm", "1 cm"]', "cells are physical"),
        ("crilin", "detector.materials.PCB.mixture={PCB = 1}", "contains itself"),
    ],
)
def test_bad_settings_are_named(preset, change, message):
    with pytest.raises(InputError) as error:
        study(preset, change)
    assert message in str(error.value)


def test_samples_follow_the_beam_unless_they_say_otherwise():
    changed = study("pbwo4", 'beam.energy.discrete=["3 GeV"]', "beam.particle=proton")
    assert changed.source("test").beam.energy.limits == (3000, 3000)
    assert changed.source("train").beam.energy.uniform == (1000, 3600)
    assert changed.source("electrons").beam.particle == "e-"
    assert changed.source("pions-10gev").beam.energy.limits == (10_000, 10_000)


@pytest.mark.parametrize("preset", ["pbwo4", "crilin"])
def test_a_preset_is_an_ordinary_file_even_as_windows_saves_it(preset, tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(calolab.init(preset), encoding="utf-8-sig", newline="\r\n")
    assert study(path) == study(preset)
    assert read_table(path) == tomllib.loads(calolab.init(preset))


def test_a_learned_method_is_not_judged_on_its_discrete_training_energies():
    with pytest.raises(InputError, match=r"methods\.weights: it would snap"):
        study("pbwo4", "beam.energy=5 GeV", 'samples.train={energy = ["3 GeV", "5 GeV"]}')
