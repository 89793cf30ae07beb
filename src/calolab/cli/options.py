"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Folder = Annotated[Path, Argument(help="A folder that simulate, import or run wrote.")]
Sample = Annotated[str | None, Option(help="Which of the folder's samples.")]
Readout = Annotated[str | None, Option(help="Which of the study's readouts.")]
Workers = Annotated[int | None, Option(help="Parallel workers. [default: all cores]")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler, or its .json file.")
]
Scale = Annotated[str, Option(metavar="quick|standard|paper", help="Sample sizes.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Changes one key; may be repeated."),
]
