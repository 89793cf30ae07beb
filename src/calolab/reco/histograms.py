"""Per-event sums of hits in bins."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def binned_sums(
    counts: np.ndarray, quantities: np.ndarray, edges: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Indexed by event, quantity, bin, and the column of `values`; one more column counts hits."""
    columns = values.shape[1]
    sums = np.zeros((len(counts), len(edges), edges.shape[1] + 1, columns + 1))
    start = 0
    for event, count in enumerate(counts):
        for kind in range(len(edges)):
            for hit in range(start, start + count):
                slot = 0
                for edge in edges[kind]:
                    slot += quantities[kind, hit] > edge
                for column in range(columns):
                    sums[event, kind, slot, column] += values[hit, column]
                sums[event, kind, slot, columns] += 1
        start += count
    return sums
