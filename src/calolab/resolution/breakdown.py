"""How a method does on different kinds of shower."""

import numpy as np

from calolab.resolution.estimators import FEWEST_EVENTS, estimate
from calolab.resolution.results import Slice, Value
from calolab.resolution.settings import Estimator

_SLICES = 5


def break_down(
    true: np.ndarray, reconstructed: np.ndarray, quantity: np.ndarray, estimator: Estimator
) -> list[Slice]:
    """In up to five equally full slices of `quantity`, leaving out events for which it is NaN.

    The errors over sqrt(E) are pooled over energy, so their width is like a stochastic term.
    """
    known = np.flatnonzero(np.isfinite(quantity))
    count = min(len(known) // FEWEST_EVENTS[estimator], _SLICES)
    if count < 2:
        return []
    edges = np.unique(np.quantile(quantity[known], np.arange(1, count) / count))
    index, slices = np.searchsorted(edges, quantity[known]), []
    for members in (known[index == number] for number in range(len(edges) + 1)):
        if len(members) >= FEWEST_EVENTS[estimator]:
            root = np.sqrt(true[members])
            centre, width, deviations = estimate((reconstructed - true)[members] / root, estimator)
            centre_error, width_error = deviations.std(axis=1)
            slices.append(
                Slice(
                    median=float(np.median(quantity[members])),
                    events=len(members),
                    bias=Value(value=centre, error=centre_error).scaled(1 / root.mean()),
                    width=Value(value=width, error=width_error),
                )
            )
    return slices if len(slices) > 1 else []
