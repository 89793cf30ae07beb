"""Start-up, `fit`, the report and the exports: through the command line, and as calls."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.csv

import calolab
from benchmarks.common import CALOLAB, FAST, Options, measure, seconds, show

REPEATS = 3


def both(
    what: str, arguments: Callable[[], list], call: Callable[[], object], repeats: int
) -> None:
    command = min(measure([*CALOLAB, *arguments()]).wall for _ in range(repeats))
    show(what, f"{command:.2f} s; as a call {seconds(call, repeats):.2f} s")


def run(options: Options) -> None:
    folder = options.folder
    for what, command in {
        "Python alone": [sys.executable, "-c", ""],
        "--help": [*CALOLAB, "--help"],
        "importing NumPy, SciPy and Arrow": [
            sys.executable,
            "-c",
            "import scipy.optimize, pyarrow",
        ],
    }.items():
        show(what, f"{min(measure(command).wall for _ in range(REPEATS)):.2f} s")

    for rows in (10_000, 1_000_000):
        rng, path = np.random.default_rng(0), folder / f"{rows}.csv"
        true = rng.uniform(1, 100, rows)
        table = {"true_energy_gev": true, "reco_energy_gev": rng.normal(true, 0.5 * np.sqrt(true))}
        pyarrow.csv.write_csv(pa.table(table), path)
        show(
            f"reading {rows:,} rows with Arrow",
            f"{seconds(partial(pyarrow.csv.read_csv, path), 3):.2f} s",
        )
        for estimator in ("rms", "quantile", "gaussian", "crystal-ball"):
            arguments = partial(list, ["fit", path, "--estimator", estimator])
            both(
                f"  fit, {estimator}", arguments, partial(calolab.fit, path, estimator=estimator), 2
            )

    for preset in ("pbwo4", "crilin"):
        _study(preset, options)


def _study(preset: str, options: Options) -> None:
    """A new title leaves nothing to do but the report."""
    out, titles = options.folder / f"{preset}-study", (f"Title {n}" for n in count())
    changes = FAST | {"methods.hitnet.epochs": 1}
    study = [preset, "--out", out, *(f"--set={key}={value}" for key, value in changes.items())]

    def call(**more: str) -> None:
        calolab.run(preset, out, changes=changes | more, progress=False)

    call()
    print(f"  {preset}, quick scale")
    both("  an unchanged run", lambda: ["run", *study], call, 2)
    both(
        "  the report",
        lambda: ["run", *study, f"--set=title={next(titles)}"],
        lambda: call(title=next(titles)),
        1,
    )
    model = next(out.glob("models/*.hitnet.*"))
    for what, source, export in (
        ("ONNX", model, calolab.export),
        ("hits", out, calolab.export_hits),
    ):
        target = options.folder / ("model.onnx" if source == model else "hits.parquet")
        arguments = partial(list, ["export", source, "--out", target, "--overwrite"])
        both(f"  export of {what}", arguments, partial(export, source, target, overwrite=True), 1)
    show("  load", f"{seconds(partial(calolab.load, out)):.2f} s")
