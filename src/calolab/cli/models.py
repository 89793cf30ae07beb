"""The commands for models outside a study."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import calolab
from calolab.cli.options import Changes, Folder, Overwrite, Readout, Sample, Scheduler, Workers
from calolab.files import require_new
from calolab.study.reading import parse_changes

app = Typer()

ModelFile = Annotated[Path, Argument(help="A .safetensors file from train or run.")]


@app.command()
def train(
    folder: Folder,
    out: Annotated[Path, Option(help="The model's file.")] = Path("model.safetensors"),
    method: str = "hitnet",
    readout: Readout = None,
    sample: Sample = None,
    channels: Annotated[str, Option(metavar="CHANNEL,...", help="[default: all]")] = "",
    changes: Changes = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit a method on stored showers, and save the model."""
    require_new(out, overwrite)
    model = calolab.train(
        folder, method, readout=readout, sample=sample, workers=workers,
        channels=channels.replace(",", " ").split(), settings=parse_changes(changes or ()),
    )  # fmt: skip
    model.save(out)
    print(f"{model}: {out}")


@app.command()
def predict(
    model: ModelFile,
    folder: Folder,
    out: Annotated[Path, Option(help="A .csv, .parquet or .root file.")] = Path("predictions.csv"),
    readout: Readout = None,
    sample: Sample = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Apply a model to stored showers."""
    from calolab.formats.writing import require_table_name, write_predictions

    require_table_name(out, text=True)
    require_new(out, overwrite)
    found = calolab.predict(
        model, folder, readout=readout, sample=sample, workers=workers, scheduler=scheduler
    )
    write_predictions(out, *found)
    outside = found.out_of_range.sum()
    print(f"{len(found.energy):,} events, {outside:,} of them outside the trained range: {out}")
