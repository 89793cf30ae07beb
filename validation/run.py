"""Run the commands behind docs/validation.md, and keep their results and key figures.

    python validation/run.py [NAME...] [--work DIR]

All of them take about ten hours of one core and 60 GB. Finished stages in DIR are reused.
"""

import argparse
import gzip
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from lookup import HERE, RUNS


def keep(name: str, text: str, out: Path) -> None:
    """Six digits are plenty, and halve the size."""
    results = json.loads(text, parse_float=lambda number: float(f"{float(number):.6g}"))
    packed = gzip.compress(json.dumps(results, separators=(",", ":")).encode(), mtime=0)
    (HERE / "results" / f"{name}.json.gz").write_bytes(packed)
    for figure in RUNS[name].get("figures", ()):
        kept = HERE.parent / "docs" / "figures" / f"{name}.{figure}.png"
        shutil.copyfile(out / "figures" / f"{figure}.png", kept)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=[[], *RUNS], metavar="NAME")
    parser.add_argument("--work", type=Path, default=Path("calolab-out/validation"))
    arguments = parser.parse_args()
    for name in arguments.names or RUNS:
        out, options = arguments.work / name, shlex.split(RUNS[name]["arguments"])
        folders = ["--out", out, "--stages", arguments.work / "stages"]
        command = [
            sys.executable,
            "-m",
            "calolab",
            RUNS[name].get("command", "run"),
            *options,
            *folders,
        ]
        if (
            RUNS[name].get("command") == "check"
        ):  # which fails if anything differs, and is kept even so
            keep(
                name,
                subprocess.run([*command, "--json"], stdout=subprocess.PIPE, text=True).stdout,
                out,
            )
        else:
            subprocess.run(command, check=True)
            keep(name, (out / "results.json").read_text("utf-8"), out)


if __name__ == "__main__":
    main()
