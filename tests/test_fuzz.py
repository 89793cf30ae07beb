"""Whatever a study file or a table holds, the outcome is a result or an InputError."""

import copy
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import calolab
from calolab.detector import to_gdml
from calolab.errors import InputError
from calolab.formats.energies import read_energies
from calolab.study.kinds import read_study
from calolab.study.plan import plan
from calolab.study.reading import read_table
from calolab.study.simulation import Simulation

PRESETS = ("pbwo4", "crilin", "crilin-hcal", "steel-scintillator", "pbwo4-tails")
TABLES = {name: read_table(name) for name in PRESETS}
NUMBERS = st.sampled_from(["0", "-1", "1e-30", "1e30", "1e999", "nan", "3", "0.5", "1,5"])
WORDS = st.sampled_from(["", "sum", "test", "train", "PbWO4", "G4_", "cherenkov", "time", "e-"])
QUANTITIES = st.builds("{} {}".format, NUMBERS, st.sampled_from(["GeV", "mm", "ns", "g/cm3", ""]))
LEAVES = st.one_of(
    QUANTITIES, WORDS, st.text(max_size=5), st.booleans(), st.floats(), st.integers(-2, 10**12),
    st.dates(),
)  # fmt: skip
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)
SCRAPS = st.sampled_from(
    [
        b"",
        b"\n",
        b"\r",
        b",",
        b";",
        b"\t",
        b'"',
        b"#",
        b"-",
        b"nan",
        b"inf",
        b"1e99",
        b"\0",
        b"\xff",
    ]
) | st.binary(max_size=4)
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), SCRAPS), min_size=1, max_size=4)

ENERGIES = b"true_energy_gev,reco_energy_gev\n" + b"10,9.5\n20,20.25\n" * 4
HITS = b"event,x_mm,y_mm,z_mm,energy_mev,beam_energy_mev\n" + b"".join(
    b"%d,0,10,%d,40.5,200\n" % (row // 2, 20 * (row % 2)) for row in range(6)
)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def edited(data, edits):
    for where, removed, added in edits:
        at = int(where * len(data))
        data = data[:at] + added + data[at + removed :]
    return data


def planned(study):
    table = read_table(study)
    settings = read_study(table)
    plan(settings, "quick", ())
    if isinstance(settings, Simulation):
        to_gdml(settings.detector)


@settings(max_examples=500)
@given(st.sampled_from(PRESETS), st.data())
def test_a_study_with_any_value_anywhere(preset, data):
    table = copy.deepcopy(TABLES[preset])
    every = list(places(table))
    owner, key = every[data.draw(st.integers(0, len(every) - 1))]
    if data.draw(st.integers(0, 5)):
        owner[key] = data.draw(VALUES)
    else:
        del owner[key]
    with suppress(InputError):
        planned(table)


@given(st.sampled_from(PRESETS), EDITS)
def test_a_garbled_study_file(preset, edits):
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        (path := Path(folder, "study.toml")).write_bytes(
            edited(calolab.init(preset).encode(), edits)
        )
        planned(path)


@settings(max_examples=300)
@given(EDITS)
def test_a_garbled_table_of_energies(edits):
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        (path := Path(folder, "table.csv")).write_bytes(edited(ENERGIES, edits))
        energies = read_energies(path, (None, None), None, False)
        assert np.isfinite([energies.true, energies.reconstructed]).all()
        assert (energies.true >= 0).all()


def imported(name, data):
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        (path := Path(folder, name)).write_bytes(data)
        found = calolab.import_files(path, Path(folder, "out"), progress=False, axis="+z")
        assert np.isfinite(found.energy)
        return found


@settings(max_examples=200)
@given(EDITS)
def test_a_garbled_table_of_hits(edits):
    imported("hits.csv", edited(HITS, edits))


@pytest.fixture(scope="module")
def binary_files(tmp_path_factory):
    import h5py
    import pyarrow.csv
    import uproot

    folder, table = tmp_path_factory.mktemp("binary"), pyarrow.csv.read_csv(pa.py_buffer(HITS))
    columns = {name: table[name].to_numpy() for name in table.column_names}
    pq.write_table(table, folder / "hits.parquet")
    np.savez(folder / "hits.npz", **columns)
    with h5py.File(folder / "hits.h5", "w") as file:
        file.update(columns)
    with uproot.recreate(folder / "hits.root") as file:
        file.mktree("hits", {name: values.dtype for name, values in columns.items()}).extend(
            columns
        )
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert [imported(name, data).hits for name, data in files.items()] == [6] * 4
    return files


@settings(max_examples=120)
@given(st.data(), st.floats(0, 1))
def test_a_truncated_or_foreign_file_is_refused_or_read_whole(binary_files, data, share):
    name, other = (data.draw(st.sampled_from(sorted(binary_files))) for _ in range(2))
    content = binary_files[other if share == 1 else name]
    found = imported(name, content[: int(share * len(content))])
    assert found is None or (found.hits, found.energy) == (6, 243)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"detector.layers.0.cell": ["1 mm", "1 mm", "0.1 mm"]}, "make the cells larger"),
        ({"detector.repeat": 10**9}, "more than 2000 layers"),
        ({"scans.a.vary": {"seed": [*range(99)], "analysis.beam_spread": [0.0] * 99}}, "limit is"),
        ({"beam.position": ["2 m", "0 m"]}, "misses"),
        ({"fit_on": "test"}, "the sample that judges it"),
        ({"analysis.beam_spread": float("nan")}, "finite"),
        ({"transport.physics_list": "FTFP_BURT"}, "unknown physics list"),
    ],
)
def test_bad_input_is_refused_before_any_shower(changes, message, tmp_path, geant4):
    with pytest.raises(InputError, match=message):
        calolab.run("pbwo4", tmp_path, changes=changes, progress=False)
    assert not list(tmp_path.rglob("*.parquet"))
