"""Judging methods against each other, and a method's own errors against its misses."""

from collections.abc import Sequence

import numpy as np

from calolab.resolution.results import Coverage, Entry, Point, Value


def against_best(entries: Sequence[Entry]) -> list[Entry]:
    """The entries, each with how much larger its score is than that of the best honest one.

    All were judged on the same events, and their bootstraps draw the same resamples, so the error
    is that of a paired comparison: much smaller than their separate errors suggest.
    """
    scored = [entry for entry in entries if entry.score_replicas and not entry.uses_truth]
    if not scored:
        return list(entries)
    best = min(scored, key=lambda entry: entry.score)

    def compared(entry: Entry) -> Entry:
        energies = [[r.energy_gev for r in e.reference] for e in (entry, best)]
        if entry is best or not entry.score_replicas or energies[0] != energies[1]:
            return entry
        ratio = entry.score / best.score
        error = ratio * np.std(np.subtract(entry.score_replicas, best.score_replicas))
        return entry.model_copy(update={"behind_best": Value(value=ratio - 1, error=float(error))})

    return [compared(entry) for entry in entries]


def coverage(
    true: np.ndarray, reconstructed: np.ndarray, sigma: np.ndarray, points: Sequence[Point]
) -> list[Coverage]:
    """In each point's bin, the shares of events within one and two of their own errors."""
    pulls, shares = np.abs(reconstructed - true) / sigma, []
    for point in points:
        inside = pulls[(true >= point.bin_gev[0]) & (true <= point.bin_gev[1])]
        one, two = (
            Value(value=p, error=np.sqrt(p * (1 - p) / len(inside)))
            for p in (np.mean(inside <= 1), np.mean(inside <= 2))
        )
        shares.append(Coverage(energy_gev=point.energy_gev, one_sigma=one, two_sigma=two))
    return shares
