"""Sums over hits: of each one's neighbours, and of each event's in bins."""

import numpy as np
from numba import njit

_BITS = 21  # for each index of a cell


@njit(cache=True, nogil=True)
def neighbour_sums(
    counts: np.ndarray, column: np.ndarray, row: np.ndarray, layer: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """For each hit, the sum over the six cells that share a face. Hits are in cell order."""
    keys = (((layer << _BITS) + row) << _BITS) + column
    sums, start = np.zeros(len(values)), 0
    for count in counts:
        for step in (1, 1 << _BITS, 1 << 2 * _BITS):
            other = start
            for hit in range(start, start + count):
                while other < start + count - 1 and keys[other] < keys[hit] + step:
                    other += 1
                if keys[other] == keys[hit] + step:
                    sums[hit] += values[other]
                    sums[other] += values[hit]
        start += count
    return sums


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
