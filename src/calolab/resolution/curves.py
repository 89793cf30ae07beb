"""Fitting N / E (+) S / sqrt(E) (+) C to points."""

import numpy as np
from scipy.optimize import nnls
from scipy.special import chdtrc

from calolab.resolution.results import Curve, Value, term_shapes
from calolab.resolution.settings import TERMS, Analysis
from calolab.units import GEV

_POOR_FIT = 0.01  # a chi2 less likely than this widens the errors


def fit_curve(
    energy: np.ndarray,
    resolution: np.ndarray,
    deviations: np.ndarray,
    events: np.ndarray,
    analysis: Analysis,
    baseline: np.ndarray | float = 0.0,
) -> Curve:
    """Fit the squares of the terms, which enter linearly and cannot be negative.

    `deviations` has each point's bootstrap replicas in a row. A point that happens to lie low
    also gets a low error and would pull the curve down, so the weights use relative errors
    smoothed over energy, times the curve itself. The curve adds to `baseline` in quadrature.
    """
    own = deviations.std(axis=1) / resolution
    relative = own
    if len(energy) >= 6:
        trend = np.polynomial.Polynomial.fit(np.log(energy), np.log(own**2 * events), 1)
        smooth = np.exp(trend(np.log(energy))) / events
        # A point far less certain than its neighbours, say for one wild event, stays so.
        relative = np.sqrt(np.maximum(smooth * np.mean(own**2 / smooth), own**2 / 4))

    shapes, free = term_shapes(energy), [term in analysis.free_terms for term in TERMS]
    fixed = analysis.fixed
    squares = np.square([(fixed.noise or 0) / GEV, fixed.stochastic or 0, fixed.constant or 0])
    remainder, model = resolution**2 - baseline**2 - shapes @ squares, resolution**2
    for _ in range(20):
        sigma = 2 * relative * model
        design = shapes[:, free] / sigma[:, None]
        squares[free] = nnls(design, remainder / sigma)[0]
        model = shapes @ squares + baseline**2

    chi2 = float(np.sum(((resolution / np.sqrt(model) - 1) / relative) ** 2))
    ndf = len(energy) - sum(free)
    scale = np.sqrt(chi2 / ndf) if ndf and chdtrc(ndf, chi2) < _POOR_FIT else 1.0
    # Linearised points share one fitted slope; the replicas carry that correlation.
    pulls = deviations / deviations.std(axis=1, keepdims=True)
    shifts = np.zeros((len(TERMS), deviations.shape[1]))
    shifts[free] = scale * np.linalg.pinv(design) @ pulls
    covariance = np.cov(shifts)

    spread, terms = np.sqrt(np.diag(covariance)), np.sqrt(squares)
    # Near zero a root's errors are lopsided: quote the smallest that covers up to three sigmas.
    sigmas = np.array([[1], [-1], [-2], [-3]])
    errors = np.max((np.sqrt((squares + sigmas * spread).clip(0)) - terms) / sigmas, axis=0)
    per_square = np.divide(errors, spread, out=np.zeros(len(TERMS)), where=spread > 0)
    noise, stochastic, constant = (
        Value(value=v, error=abs(e)) for v, e in zip(terms, errors, strict=True)
    )
    return Curve(
        noise=noise,
        stochastic=stochastic,
        constant=constant,
        free=list(analysis.free_terms),
        covariance=(covariance * np.outer(per_square, per_square)).tolist(),
        covariance_of_squares=covariance.tolist(),
        chi2=chi2,
        ndf=ndf,
        error_scale=scale,
        replicas=shifts.tolist(),
    )
