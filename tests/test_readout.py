"""Readout of made-up deposits, against plain calculations."""

import numpy as np
import pytest
from helpers import LAYOUT, STREAMS, block, deposits, digitiser, made_up_hits, read
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import poisson

from calolab.events import Batch, Hits, Shard, Signals
from calolab.events.record import POSITION_QUANTA
from calolab.readout import Readout, Totals, read_layout, read_totals

DETECTOR = block(side="100 mm", depth="200 mm", virtual_detector=["100 mm", "100 mm"])


points = st.tuples(st.integers(-500, 499), st.integers(-500, 499), st.integers(0, 9999))


@given(
    start=points,
    end=points,
    cell=st.tuples(*[st.sampled_from([1.0, 7.0, 10.0, 13.4, 50.0])] * 3),
    sampling=st.sampled_from([None, (50, 0.1, "back"), (1, 0.1, "front"), (7, 0.6, "back")]),
)
def test_a_segment_is_shared_by_path_length(start, end, cell, sampling):
    settings = {"channels": ["energy"], "cell": [f"{side} mm" for side in cell]}
    steps = (np.arange(200_000)[:, None] + 0.5) / 200_000
    path = (np.array(start) + 0.5 + steps * np.subtract(end, start)) * POSITION_QUANTA
    active = np.ones(len(path), bool)
    if sampling:
        period, fraction, position = sampling
        settings["sampling"] = {
            "period": f"{period} mm",
            "fraction": fraction,
            "position": position,
        }
        phase = path[:, 2] % period / period
        active = phase < fraction if position == "front" else phase >= 1 - fraction
    (grid,) = read_layout(DETECTOR, Readout.read(settings)).grids
    index = ((path[active] - grid.corner) // grid.pitch).astype(int)
    cells = np.ravel_multi_index(index.T[::-1], grid.shape[::-1])
    expected = np.bincount(cells, minlength=np.prod(grid.shape)) / len(path)

    hits = read(DETECTOR, deposits(start, end), **settings)
    found = np.bincount(hits.rows["cell"], hits.rows["energy"], len(expected))
    assert np.abs(found - expected).max() < 3e-4
    assert np.all(np.diff(hits.rows["cell"]) > 0)


def test_a_track_counts_once_in_each_cell_even_if_it_returns():
    path = [(5, 5, 100), (5, 5, 700), (5, 5, 1500), (5, 5, 200)]
    cell = ["10 mm", "10 mm", "20 mm"]
    one = read(DETECTOR, deposits(path[:-1], path[1:]), channels=["charged"], cell=cell)
    three = read(
        DETECTOR, deposits(path[:-1], path[1:], track=[1, 2, 3]), channels=["charged"], cell=cell
    )
    assert one.rows["charged"].tolist() == [1, 1]
    assert three.rows["charged"].tolist() == [3, 2]


def test_scintillation_is_quenched_unless_turned_off():
    point = deposits((0, 0, 0), (0, 0, 0), energy=2, quenching=0.5)
    settings = {"channels": ["scintillation"], "photostatistics": False}
    assert read(DETECTOR, point, **settings).rows["scintillation"] == [140]
    assert read(DETECTOR, point, quenching=False, **settings).rows["scintillation"] == [280]


def test_photoelectrons_are_poisson_and_a_hit_on_the_threshold_stays():
    point = deposits((0, 0, 0), (0, 0, 0), events=20_000)  # 30 photons: 50 MeV at 0.6 per MeV
    settings = {"channels": ["cherenkov"], "photoelectrons": {"cherenkov": "0.2 / MeV"}}
    counts = read(DETECTOR, point, 0.6, **settings).events["measured.cherenkov"]
    assert counts.mean() == pytest.approx(10, abs=0.07)
    assert counts.var() == pytest.approx(10, abs=0.35)
    cut = read(DETECTOR, point, 0.6, threshold="40 MeV", **settings)
    assert cut.rows["cherenkov"].min() == 8
    assert cut.events["rows"].mean() == pytest.approx(poisson.sf(7, 10), abs=0.01)


def test_hcal_is_smeared_by_its_own_energy():
    point = deposits((0, 0, 0), (0, 0, 0), events=10_000, behind=16_000.0)
    hcal = read(DETECTOR, point, channels=["energy"], hcal={"stochastic": 0.25, "constant": 0.03})
    assert hcal.events["measured.hcal"].mean() == pytest.approx(16_000, abs=35)
    assert hcal.events["measured.hcal"].std() == pytest.approx(np.hypot(1000, 480), rel=0.025)


def test_shapes_are_energy_weighted_and_empty_events_are_zero():
    layout = read_layout(DETECTOR, Readout.read({"cell": ["10 mm"] * 3}))
    columns = {"cell": np.array([0, 204, 7]), "energy": np.array([3.0, 1.0, 5.0])}
    summary = Hits(Signals(layout, {"energy": 1.0}), np.array([0, 2, 0, 1, 0]), columns).summary()
    assert summary["energy"].tolist() == [0, 4, 0, 5, 0]
    assert summary["energy.zcog"].tolist() == [0, 10, 0, 5, 0]
    assert summary["energy.rms"] == pytest.approx([0, np.sqrt((3 * 10**2 + 30**2) / 4), 0, 0, 0])


def test_shards_keep_empty_batches_and_leave_nothing_when_writing_fails(tmp_path):
    full = deposits([(0, 0, 0)] * 2, [(1, 2, 3)] * 2, events=3)
    empty = Batch(
        full.events | {"rows": np.zeros(3, int)}, {k: v[:0] for k, v in full.rows.items()}
    )
    shard = Shard(tmp_path / "good", 0, 9, limit=8)
    shard.write({"note": 1}, [full, empty, full])
    assert [len(batch.rows["x"]) for batch in shard.batches()] == [6, 0, 4]
    assert shard.events()["rows"].tolist() == [2, 2, 2, 0, 0, 0, 2, 2]
    assert shard.header() == {"note": 1}

    def failing():
        yield full
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Shard(tmp_path / "bad", 0, 9, 9).write({}, failing())
    assert list((tmp_path / "bad").iterdir()) == []


@given(seed=st.integers(0, 1000), quenching=st.booleans())
def test_totals_without_cells_are_the_sums_of_the_hits(seed, quenching):
    rng = np.random.default_rng(seed)
    starts = rng.integers((-500, -500, 0), (500, 500, 10_000), (40, 3))
    ends = np.where(rng.random((40, 1)) < 0.3, starts, rng.permutation(starts))
    batch = deposits(
        starts, ends, rng.random(40), events=3, quenching=rng.random(40), time=10 * rng.random(40)
    )
    base = {"channels": ["cherenkov", "energy", "scintillation"], "cell": ["7 mm"] * 3}
    changes = [
        {},
        {"sampling": {"period": "50 mm", "fraction": 0.1}, "quenching": quenching},
        {"sampling": {"period": "1 mm", "fraction": 0.3, "position": "front"}},
        {"sampling": {"period": "17.3 mm", "fraction": 0.6}, "hcal": {"stochastic": 0.3}},
        {"photoelectrons": {"cherenkov": "0.2 / MeV"}},
        {"gate": "5 ns", "merge": [2, 3, 4], "time_resolution": "1 ns"},
    ]
    digitisers = [digitiser(DETECTOR, base | change) for change in changes]
    chains = [one.chains[0] for one in digitisers]
    means = Totals([chain.response for chain in chains]).of(batch)
    for one, found in zip(digitisers, read_totals(chains, means, batch, STREAMS), strict=True):
        events = one.read(batch, STREAMS).events
        for name, values in found.items():
            assert values == pytest.approx(events[f"measured.{name}"], rel=1e-6)


def test_cells_count_their_light_independently():
    two = deposits([(-300, 0, 0), (300, 0, 0)], [(-300, 0, 0), (300, 0, 0)], events=10_000)
    hits = read(DETECTOR, two, channels=["cherenkov"], cell=["10 mm"] * 3)
    covariance = np.cov(hits.rows["cherenkov"].reshape(-1, 2).T)
    assert covariance == pytest.approx(30 * np.eye(2), abs=1.3)


def test_a_method_sees_no_hit_that_only_other_channels_have():
    hits = made_up_hits([30, 0, 50])
    seen = hits.seen_by(Signals(LAYOUT, {"charged": 0.5}))
    lit = hits.columns["charged"] > 0
    assert seen.counts.tolist() == [lit[:30].sum(), 0, lit[30:].sum()] != hits.counts.tolist()
    assert seen.columns.keys() == {"cell", "charged"}
    assert seen.columns["cell"].tolist() == hits.columns["cell"][lit].tolist()
