"""Running independent tasks side by side.

Threads are enough: Geant4 is a child process, and Numba and Arrow release the interpreter's lock.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeVar

from calolab.errors import InputError
from calolab.study.progress import Advance, track

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def usable_cores() -> int:
    """The cores that this process may use: on a batch node, fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Executor:
    workers: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError("workers must be at least 1")

    def track(self, description: str, total: float) -> AbstractContextManager[Advance]:
        return track(description, total, self.progress)

    def map(
        self,
        task: Callable[[Item], Outcome],
        items: Sequence[Item],
        stop: Callable[[], None] = lambda: None,
    ) -> list[Outcome]:
        """The outcomes in order. At the first failure or Ctrl-C, `stop` ends running tasks."""
        with ThreadPoolExecutor(self.workers or usable_cores()) as pool:
            futures = [pool.submit(task, item) for item in items]
            try:
                for future in as_completed(futures):
                    future.result()
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
                stop()
        return [future.result() for future in futures]

    def stream(self, task: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        """The outcomes in order, with the workers only just ahead of whoever takes them."""
        workers = self.workers or usable_cores()
        with ThreadPoolExecutor(workers) as pool:
            ahead: deque[Future[Outcome]] = deque()
            for item in items:
                ahead.append(pool.submit(task, item))
                if len(ahead) >= workers:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)
