"""Long passes over a sample that go on where they were interrupted."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from calolab.files import load_arrays, save_arrays

Arrays = dict[str, np.ndarray]
Stream = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # as `map`

CHECKPOINT_SECONDS = 30.0
_MOST_HELD = 100_000_000  # bytes


def resumable(
    task: Callable[[Any], Arrays], items: Sequence[Any], folder: Path | None, stream: Stream = map
) -> Iterator[Arrays]:
    """The outcome for each item, in order. They are noted in `folder`, if the pass takes long."""
    done = 0
    while folder and (path := folder / f"{done}.safetensors").exists():
        noted: dict[int, Arrays] = {}
        for key, values in load_arrays(path).items():
            item, name = key.split(":", 1)
            noted.setdefault(int(item), {})[name] = values
        yield from (noted[number] for number in sorted(noted))
        done += len(noted)
    held: Arrays = {}
    size, saved = 0, time.monotonic()
    for number, outcome in enumerate(stream(task, items[done:]), done):
        if folder:
            held |= {f"{number}:{name}": values for name, values in outcome.items()}
            size += sum(values.nbytes for values in outcome.values())
            if time.monotonic() - saved > CHECKPOINT_SECONDS or size > _MOST_HELD:
                save_arrays(folder / f"{done}.safetensors", held)
                held, size, saved, done = {}, 0, time.monotonic(), number + 1
        yield outcome
