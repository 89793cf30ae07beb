"""The classical methods on made-up signals that they should invert."""

import numpy as np
import pytest
from helpers import method, sample_of

from calolab.errors import InputError
from calolab.reco import Model, Task


def fitted(kind, train, calibration=None, **settings):
    task = Task(train, calibration or {})
    return Model.train(method(kind, **settings), train.measured.signals.channels, task, {})


def dual_samples(noise):
    """h/e of 0.8 in S and 0.4 in C, which makes k = 0.6 / 0.2."""
    rng = np.random.default_rng(1)
    energy, em = rng.uniform(1e3, 1e4, 5000), rng.uniform(0.1, 0.7, 5000)
    s, c = (rng.normal(1, noise, 5000) * energy * (em + h * (1 - em)) for h in (0.8, 0.4))
    return {
        "electrons": sample_of(energy, scintillation=140 * energy, cherenkov=32 * energy),
        "hadrons": sample_of(energy, scintillation=140 * s, cherenkov=32 * c),
    }


def test_sum_is_calibrated_through_the_origin_and_adds_the_hcal():
    energy = np.linspace(1e3, 1e4, 50)
    sample = sample_of(energy, energy / 4, cherenkov=0.6 * 0.75 * energy, hcal=energy / 4)
    model = fitted("sum", sample)
    assert model.fit.constants["c_c"].value == pytest.approx(0.6)
    assert model.predict(sample.measured).energy == pytest.approx(energy)
    uncorrected = fitted("sum", sample, scale="electron")
    assert uncorrected.predict(sample.measured).energy == pytest.approx(0.7 * energy)


@pytest.mark.parametrize("k", ["anchored", "least-squares", 3])
def test_dual_removes_the_em_fraction(k):
    samples = dual_samples(noise=0)
    model = fitted("dual", samples["hadrons"], samples, k=k)
    assert [value.value for value in model.fit.constants.values()] == pytest.approx([140, 32, 3])
    assert model.predict(samples["hadrons"].measured).energy == pytest.approx(
        samples["hadrons"].target
    )


def test_noise_flattens_least_squares_but_not_the_anchored_slope():
    samples = dual_samples(noise=0.05)
    anchored, flattened = (
        fitted("dual", samples["hadrons"], samples, k=k).fit.constants["k"]
        for k in ("anchored", "least-squares")
    )
    assert anchored.value == pytest.approx(3, abs=3 * anchored.error)
    assert anchored.error < 0.03
    assert flattened.value < 1.5


def test_dual_refuses_a_slope_that_is_undefined():
    electrons = dual_samples(0)["electrons"]
    with pytest.raises(InputError, match="cannot be told from 1"):
        fitted("dual", electrons, {"electrons": electrons, "hadrons": electrons})


@pytest.mark.parametrize("observable", ["rms", "zcog"])
@pytest.mark.parametrize("uses_truth", [False, True])
def test_shape_corrections_undo_a_response_that_depends_on_shape_and_energy(observable, uses_truth):
    rng = np.random.default_rng(2)
    energy, x = rng.uniform(15e3, 1e5, 20_000), rng.uniform(5, 20, 20_000)
    behind = energy * rng.uniform(0, 0.9, 20_000)
    signal = (energy - behind) * (1.1 + 0.1 * np.log(energy / 1e5) - 0.03 * x)
    values = {"cherenkov": signal, "hcal": behind, f"cherenkov.{observable}": x}
    sample = sample_of(energy, behind, **values)
    model = fitted(observable, sample, uses_truth=uses_truth)
    if uses_truth:
        found = model.predict_with_truth(sample.measured, energy)
        with pytest.raises(InputError, match="uses the true energy"):
            model.predict(sample.measured)
    else:
        found = model.predict(sample.measured)
    assert np.quantile(np.abs(found.energy / energy - 1), 0.9) < 0.01
