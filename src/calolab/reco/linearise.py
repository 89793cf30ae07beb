"""Undoing a regression's pull toward the middle of its training range."""

import numpy as np

_INNER = (0.1, 0.8)  # quantiles of the beam energy; nearer the ends, the pull is no longer smooth
_SLOPE_ERROR = 0.05


def fit_linearisation(found: np.ndarray, wanted: np.ndarray, beam: np.ndarray) -> np.ndarray:
    """Offset and slope that leave no mean bias, and no trend of it with the true energy.

    A regression is right on average for a given answer; a calorimeter has to be right on
    average for a given beam energy.
    """
    low, high = np.quantile(beam, _INNER)
    inner = (beam >= low) & (beam <= high)
    found, wanted, beam = found[inner], wanted[inner], beam[inner]
    if len(beam) < 100 or high < 1.5 * low:
        return np.array([0.0, 1.0])
    weights = np.array([beam.mean() / beam, np.ones_like(beam)])
    design = np.column_stack([np.ones_like(found), found])
    solver = np.linalg.pinv(weights @ design) @ weights
    line = solver @ wanted
    # Behind a thin ECAL, its energy may follow the beam's too loosely to show a slope.
    if not np.linalg.norm(solver[1] * (wanted - design @ line)) < _SLOPE_ERROR:
        return np.array([np.average(wanted - found, weights=1 / beam), 1.0])
    return np.asarray(line)


def linearised(energy: np.ndarray, line: np.ndarray) -> np.ndarray:
    return np.asarray(line[0] + line[1] * energy)
