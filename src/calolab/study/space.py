"""Telling from the first shards of a stage whether the disk will hold the rest."""

from collections import Counter
from collections.abc import Hashable, Iterable
from pathlib import Path

from calolab.files import require_space

_RESERVE = 20_000_000  # bytes; a disk with less counts as full


class SpaceWatch:
    """`tasks` has the sample and the number of events of each shard that is to be written."""

    def __init__(self, folder: Path, what: str, tasks: Iterable[tuple[Hashable, int]]) -> None:
        self._folder, self._what = folder, what
        self._events, self._done, self._bytes = (Counter[Hashable]() for _ in range(3))
        for sample, events in tasks:
            self._events[sample] += events
        folder.mkdir(parents=True, exist_ok=True)
        require_space(folder, _RESERVE, what)

    def written(self, sample: Hashable, events: int, size: int) -> None:
        self._done[sample] += events
        self._bytes[sample] += size
        needed = sum(self._bytes[n] * (self._events[n] / d - 1) for n, d in self._done.items())
        require_space(self._folder, needed, self._what)
