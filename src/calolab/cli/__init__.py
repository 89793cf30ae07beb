"""The command line: each command parses, calls one public function, and prints."""

import logging
import os
import sys

from calolab.cli.commands import app
from calolab.errors import CalolabError


def main() -> None:
    logging.basicConfig(format="%(message)s")
    # calolab's matrices are tiny, and idle BLAS threads would spin on the workers' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="calolab")
    except (CalolabError, OSError) as error:
        print(f"calolab: error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
