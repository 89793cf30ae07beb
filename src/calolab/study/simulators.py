"""Geant4 takes a second to start, so a process keeps each one running for its next shard."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from calolab.errors import Geant4Error
from calolab.transport import Simulator

_IDLE_SECONDS = 3.0  # a cluster's workers are never told that a run has ended

_lock = threading.Lock()
_idle: dict[Simulator, tuple[str, threading.Timer]] = {}
_busy: dict[Simulator, str] = {}
_ended: set[str] = set()


@contextmanager
def borrowed(run: str, start: Callable[[], Simulator]) -> Iterator[Simulator]:
    """An idle simulator of this `run`, or else a new one."""
    with _lock:
        idle = next((one for one, (own, _) in _idle.items() if own == run), None)
        if idle:
            _idle.pop(idle)[1].cancel()
    simulator = idle or start()
    try:
        with _lock:
            _busy[simulator] = run
            if run in _ended:
                raise Geant4Error("interrupted")
        yield simulator
    except BaseException:
        simulator.close()
        raise
    finally:
        with _lock:
            del _busy[simulator]
    timer = threading.Timer(_IDLE_SECONDS, _retire, [simulator])
    timer.daemon = True
    with _lock:
        _idle[simulator] = (run, timer)
    timer.start()


def end(run: str) -> None:
    """Close its idle simulators in this process, and make the busy ones fail at once."""
    with _lock:
        _ended.add(run)
        idle = [one for one, (own, _) in _idle.items() if own == run]
        for simulator in (one for one, own in _busy.items() if own == run):
            simulator.bridge.interrupt()
    for simulator in idle:
        _retire(simulator)


def _retire(simulator: Simulator) -> None:
    with _lock:
        entry = _idle.pop(simulator, None)
    if entry:
        entry[1].cancel()
        simulator.close()
