"""Progress with time left: a bar on a terminal, and a line now and then in a log."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

Advance = Callable[[float], None]
_LOG_EVERY = 30.0  # seconds
_CATCHING_UP = 1.0  # seconds; what is reported so soon was done before an interruption


@contextmanager
def track(description: str, total: float, shown: bool) -> Iterator[Advance]:
    """Yield a function that any thread can report finished work to."""
    console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)
    if not (console.is_terminal or console.is_jupyter):
        console.print(description)
        yield _logger(console, total)
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with bars.Progress(
        *columns, console=console, refresh_per_second=2, speed_estimate_period=120
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)
        bar.update(task, completed=total)


def _logger(console: Console, total: float) -> Advance:
    lock, done, earlier = threading.Lock(), 0.0, 0.0
    start = last = time.monotonic()

    def advance(amount: float) -> None:
        nonlocal done, earlier, last
        with lock:
            done, now = done + amount, time.monotonic()
            if now - start < _CATCHING_UP:
                earlier = done
            elif now - last > _LOG_EVERY and earlier < done < total:
                last, left = now, (now - start) * (total - done) / (done - earlier)
                console.print(f"  {done / total:.0%}, {timedelta(seconds=round(left))} left")

    return advance
