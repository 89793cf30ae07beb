"""The commands for models outside a study."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import calolab
from calolab.files import require_new
from calolab.study.reading import parse_changes

app = Typer()

Folder = Annotated[Path, Argument(help="A folder that simulate or run wrote.")]
ModelFile = Annotated[Path, Argument(help="A .safetensors file from train or run.")]
Sample = Annotated[str | None, Option(help="Which of the folder's samples.")]
Readout = Annotated[str | None, Option(help="Which of the study's readouts.")]
Workers = Annotated[int | None, Option(help="Parallel workers. [default: all cores]")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]


@app.command()
def train(
    folder: Folder,
    out: Annotated[Path, Option(help="The model's file.")] = Path("model.safetensors"),
    method: str = "hitnet",
    readout: Readout = None,
    sample: Sample = None,
    channels: Annotated[str, Option(metavar="CHANNEL,...", help="[default: all]")] = "",
    changes: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="One of the method's keys.")
    ] = None,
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
    out: Annotated[Path, Option(help="A .csv or .parquet table.")] = Path("predictions.csv"),
    readout: Readout = None,
    sample: Sample = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Apply a model to stored showers."""
    from calolab.formats.predictions import write_predictions

    require_new(out, overwrite)
    found = calolab.predict(model, folder, readout=readout, sample=sample, workers=workers)
    write_predictions(out, *found)
    outside = found.out_of_range.sum()
    print(f"{len(found.energy):,} events, {outside:,} of them outside the trained range: {out}")


@app.command()
def export(
    model: ModelFile,
    out: Annotated[Path | None, Option(help="[default: MODEL with .onnx]")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a network as ONNX, with a JSON description of its inputs."""
    out = out or model.with_suffix(".onnx")
    description = calolab.export(model, out, overwrite=overwrite)
    print(f"Checked against onnxruntime: {out}, described in {description}")
