"""Grouping events by true energy."""

import math
from typing import NamedTuple

import numpy as np

from calolab.errors import InputError

MAX_BINS = 1000
_MOST_BEAM_ENERGIES = 30
_DEFAULT_RATIO, _DEFAULT_EVENTS = 1.15, 200
_WIDEST_RATIO = 2.0  # beyond this, one width no longer describes a merged bin


class Bin(NamedTuple):
    low: float
    high: float
    members: np.ndarray


def make_bins(
    energy: np.ndarray, limits: tuple[float, float] | None, width: float | None, fewest: int
) -> list[Bin]:
    """Bins with at least `fewest` events, from the lowest energy up.

    Each of a few distinct energies is a bin. Otherwise bins are `width` wide, or 15% of their
    energy, and one that has too few events takes in those below it.
    """
    low, high = limits or (0.0, math.inf)
    chosen = np.flatnonzero((energy > 0) & (energy >= low) & (energy <= high))
    if len(chosen) < fewest:
        return []
    order = chosen[np.argsort(energy[chosen], kind="stable")]
    ordered = energy[order]
    changes = np.flatnonzero(np.diff(ordered)) + 1
    if len(changes) < _MOST_BEAM_ENERGIES:
        groups = [group for group in np.split(order, changes) if len(group) >= fewest]
        return [Bin(energy[group[0]], energy[group[0]], group) for group in groups]

    if width:
        low, high = limits or (ordered[0] // width * width, ordered[-1])
        count = math.ceil((high - low) / width - 1e-9)
        if count > MAX_BINS:
            raise InputError(f"this bin width makes {count} bins; the limit is {MAX_BINS}")
        edges = np.minimum(low + width * np.arange(count + 1), high)
    else:
        count = math.ceil(math.log(ordered[-1] / ordered[0], _DEFAULT_RATIO))
        edges = np.geomspace(ordered[0], ordered[-1], count + 1)
    starts = np.append(np.searchsorted(ordered, edges[:-1]), len(order))
    starts[0], wanted = 0, fewest if width else max(fewest, _DEFAULT_EVENTS)

    bins, top = [], count
    while top > 0:
        bottom = top - 1
        while (
            bottom > 0
            and 0 < starts[top] - starts[bottom] < wanted
            and edges[top] <= _WIDEST_RATIO * edges[bottom - 1]
        ):
            bottom -= 1
        if starts[top] - starts[bottom] >= fewest:
            bins.append(Bin(edges[bottom], edges[top], order[starts[bottom] : starts[top]]))
        top = bottom
    return bins[::-1]
