"""Writing figures as PNG and PDF, which is most of a report's time.

Matplotlib holds the interpreter's lock, so helper processes share the work. Each runs this module,
and ends with its input, hence also when its parent is killed.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from calolab.errors import CalolabError
from calolab.files import atomic
from calolab.report.style import STYLE

_PNG_DPI, _RASTER_DPI = 130, 200


def save_all(
    figures: Iterable[tuple[Figure, Path]], helpers: int, done: Callable[[], None]
) -> None:
    """Each figure under its path plus either ending."""
    if helpers < 2:
        for figure, stem in figures:
            _save(figure, stem)
            done()
        return
    own = threading.local()

    def send(task: bytes) -> None:
        if not hasattr(own, "helper"):
            command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
            own.helper = running.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
            )
        own.helper.stdin.write(task)
        own.helper.stdin.flush()
        if failure := pickle.load(own.helper.stdout):
            raise failure
        done()

    with ExitStack() as running, ThreadPoolExecutor(helpers) as pool:
        try:
            list(pool.map(send, map(pickle.dumps, figures)))
        except (EOFError, BrokenPipeError):
            raise CalolabError("a process that drew figures has died; run again") from None
        finally:
            pool.shutdown(cancel_futures=True)


def _save(figure: Figure, stem: Path) -> None:
    figure.set_dpi(_PNG_DPI)
    if layout := figure.get_layout_engine():
        layout.execute(figure)
        figure.set_layout_engine(None)  # or each file would be laid out and drawn once more
    with atomic(Path(f"{stem}.png")) as scratch:
        figure.savefig(scratch, format="png", dpi=_PNG_DPI)
    with atomic(Path(f"{stem}.pdf")) as scratch:
        figure.savefig(scratch, format="pdf", dpi=_RASTER_DPI, metadata={"CreationDate": None})


def _serve() -> None:
    """Answers each figure with None, or with why it could not be written."""
    matplotlib.style.use(["default", STYLE])
    gc.freeze()
    gc.set_threshold(200_000)  # at the usual rate, collecting takes a fifth of the time
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # the parent has gone
        while True:
            task, failure = pickle.load(sys.stdin.buffer), None
            try:
                _save(*task)
            except OSError as error:
                failure = error
            os.write(sys.stdout.fileno(), pickle.dumps(failure))


if __name__ == "__main__":
    _serve()
