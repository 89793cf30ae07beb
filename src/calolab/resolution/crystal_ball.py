"""The double Crystal Ball: a Gaussian core with a power-law tail on each side."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import erf

# Peak, log sigma, and for each side the sigmas at which its tail begins and 1 / its power.
# The first two are in units of the sample's median and half-width.
_START = (0.0, -0.1, 1.5, 0.2, 1.5, 0.2)
_BOUNDS = np.array([(-3, 3), (-4, 2), *[(0.3, 5), (0.01, 0.8)] * 2], float)


def log_density(x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    peak, log_sigma, *tails = parameters
    z = (x - peak) / np.exp(log_sigma)
    result, area = -0.5 * z**2, 0.0
    for sign, start, softness in ((-1, *tails[:2]), (1, *tails[2:])):
        tail = sign * z > start
        beyond = np.log1p(softness * start * (sign * z[tail] - start)) / softness
        result[tail] = -0.5 * start**2 - beyond
        area += np.sqrt(np.pi / 2) * erf(start / np.sqrt(2))
        area += np.exp(-0.5 * start**2) / (start * (1 - softness))
    return np.asarray(result - log_sigma - np.log(area))


def fit_crystal_ball(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unbinned maximum likelihood on standardised `x`: parameters, and each event's influence."""
    best = minimize(lambda p: -log_density(x, p).mean(), _START, bounds=_BOUNDS, tol=1e-10).x
    steps = 1e-5 * np.eye(len(best))
    scores = np.array([log_density(x, best + h) - log_density(x, best - h) for h in steps]) / 2e-5
    scores -= scores.mean(axis=1, keepdims=True)
    # A tail that holds no events is confined by its bounds alone.
    information = scores @ scores.T + np.diag(12 / np.ptp(_BOUNDS, axis=1) ** 2)
    return best, len(x) * np.linalg.solve(information, scores)
