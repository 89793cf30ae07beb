"""Time calolab's commands and calls, each beside its peer or its floor, in one run. Linux only."""

import argparse
import os
import tempfile
from importlib import import_module
from pathlib import Path

PARTS = ("commands", "simulation", "scans", "imports", "methods", "networks", "scale")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[[], *PARTS], metavar="PART", help=str(PARTS))
    parser.add_argument("--large", action="store_true", help="Large inputs: 45 minutes, 35 GB.")
    parser.add_argument("--dd4hep", type=Path, help="A conda environment with dd4hep, for ddsim.")
    arguments = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command line does
    from benchmarks.common import Options

    with tempfile.TemporaryDirectory() as folder:
        for part in arguments.parts or PARTS:
            print(part, flush=True)
            options = Options(Path(folder), arguments.large, arguments.dd4hep)
            import_module(f"benchmarks.{part}").run(options)


if __name__ == "__main__":
    main()
