"""A hash table that numbers cells in the order they are met. Its size follows the event's,
not the detector's, which may have billions of cells."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def new_table(keys: int) -> np.ndarray:
    """Room for `keys` different keys."""
    size = 16
    while size < 2 * keys:
        size *= 2
    return np.full(size, -1, np.int32)


@njit(cache=True, nogil=True, inline="always")
def slot_of(table: np.ndarray, keys: np.ndarray, used: int, key: int) -> int:
    """The index of `key` in `keys[:used]`. A new key is put at `used`, which is returned."""
    mask = len(table) - 1
    place = ((key * 0x61C8864680B583EB) >> 32) & mask
    while table[place] >= 0:
        if keys[table[place]] == key:
            return table[place]
        place = (place + 1) & mask
    table[place] = used
    keys[used] = key
    return used


@njit(cache=True, nogil=True)
def add_by_key(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different keys, and for each the sum of its columns of `values`."""
    table, distinct, used = new_table(len(keys)), np.empty(len(keys), np.int64), 0
    sums = np.zeros((len(values), len(keys)))
    for column, key in enumerate(keys):
        slot = slot_of(table, distinct, used, key)
        used += slot == used
        for row in range(len(values)):
            sums[row, slot] += values[row, column]
    return distinct[:used], sums[:, :used].copy()


# Numba sets itself up at its first call, and two threads must not do that at once. Every
# kernel imports this module, and imports take turns.
new_table(0)
