"""Undoing a regression's pull toward the middle of its training range."""

import numpy as np

_INNER = (0.1, 0.8)  # quantiles of the beam energy; nearer the ends, the pull is no longer smooth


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
    weights = np.array([1 / beam, np.ones_like(beam)])
    return np.linalg.solve(
        weights @ np.column_stack([np.ones_like(found), found]), weights @ wanted
    )


def linearised(energy: np.ndarray, line: np.ndarray) -> np.ndarray:
    return np.asarray(line[0] + line[1] * energy)
