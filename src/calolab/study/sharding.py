"""How a sample is cut into shards, and these are shared among the jobs of an array."""

import json
import math
import re
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from calolab.errors import InputError
from calolab.events import Shard, all_events

Shards = tuple[Shard, ...]
ARRAY = "array.json"  # in a sample's folder, once a job of an array has worked on it
_LARGEST_SHARD, _SMALLEST_SHARD, _FEWEST_SHARDS = 250, 10, 16
_MOST_NAMED = 20


class ArrayJob(NamedTuple):
    """Jobs count from 0 or from 1, as the batch system does: job N of N is job 0."""

    number: int
    jobs: int

    @classmethod
    def read(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or not 0 < int(match[2]) >= int(match[1]):
            raise InputError(f"shard: expected I/N with I from 1 to N, as in 3/100, not '{text}'")
        return cls(int(match[1]), int(match[2]))

    def own(self, shards: Shards) -> Shards:
        return shards[(self.number - 1) % self.jobs :: self.jobs]


def key_of(shards: Shards) -> tuple[str, int]:
    return shards[0].folder.name, shards[0].limit


def true_energies(shards: Shards) -> np.ndarray:
    return all_events(shards, lambda name: name == "truth.energy")["truth.energy"]


def plan_shards(folder: Path, events: int, largest: float = _LARGEST_SHARD) -> Shards:
    """Cover the first `events` events with the shards that exist, and new ones in the gaps."""
    stops: dict[int, int] = {}
    for path in folder.glob("*.events.parquet"):
        match = re.fullmatch(r"(\d+)-(\d+)\.events\.parquet", path.name)
        if match and (start := int(match[1])) < (stop := int(match[2])):
            stops[start] = max(stop, stops.get(start, 0))
    size = max(math.ceil(events / _FEWEST_SHARDS), _SMALLEST_SHARD)
    size = max(min(size, int(largest), _LARGEST_SHARD), 1)
    shards, start, ends = [], 0, sorted({*stops, events}, reverse=True)
    while start < events:
        while ends[-1] <= start:
            ends.pop()
        shards.append(Shard(folder, start, stops.get(start) or min(start + size, ends[-1]), events))
        start = shards[-1].stop
    return tuple(shards)


def unfinished_jobs(folder: Path) -> str:
    """Names the jobs of an array whose shards are missing, if there are any."""
    if not (folder / ARRAY).exists():
        return ""
    array = json.loads((folder / ARRAY).read_bytes())
    shards, jobs = plan_shards(folder, array["events"], array["largest"]), array["jobs"]
    late = sorted({n % jobs + 1 for n, shard in enumerate(shards) if not shard.exists})
    named = ", ".join(f"{number}/{jobs}" for number in late[:_MOST_NAMED])
    more = f" and {len(late) - _MOST_NAMED} more" * (len(late) > _MOST_NAMED)
    return f"--shard {named}{more} did not finish" if late else ""


def require_present(shards: Shards) -> Shards:
    if lost := [shard for shard in shards if not shard.exists]:
        cause = unfinished_jobs(lost[0].folder) or "the command that made it restores it"
        raise InputError(f"{lost[0].path('*')} is missing; {cause}")
    return shards
