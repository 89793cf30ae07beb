"""The command line: each command parses, calls one public function, and prints."""

import errno
import logging
import os
import signal
import sys

from calolab.cli.commands import app
from calolab.errors import CalolabError


def _stop(number: int, frame: object) -> None:
    """Leaves through every `finally`. A second signal ends the process at once."""
    signal.signal(number, signal.SIG_DFL)
    os.write(2, b"\ncalolab: interrupted; the same command goes on from here\n")
    # A library that is being imported may swallow the exit, or turn it into another error.
    sys.excepthook = lambda *_: os._exit(128 + number)
    sys.unraisablehook = lambda _: os._exit(128 + number)
    sys.exit(128 + number)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    # calolab's matrices are tiny, and idle BLAS threads would spin on the workers' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    try:
        app(prog_name="calolab")
    except (CalolabError, OSError) as error:
        is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = ". Make room, and the same command goes on" * is_full
        print(f"calolab: error: {error}{remedy}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
