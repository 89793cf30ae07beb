"""The resolution of a user's own table of energies."""

from pathlib import Path
from typing import Any

from calolab.errors import InputError
from calolab.formats.energies import read_energies
from calolab.resolution import Analysis, Entry, analyse


def fit(
    table: str | Path,
    *,
    unit: str | None = None,
    true: str | None = None,
    reconstructed: str | None = None,
    decimal_comma: bool = False,
    **analysis: Any,
) -> Entry:
    """Measure resolution and linearity in a CSV or Parquet table with an event in each row.

    `true` and `reconstructed` name the columns, where their names do not tell. `unit` is for
    columns whose unit the file does not state. Other keywords are those of a study's [analysis].
    """
    settings = Analysis.read(analysis)
    energies = read_energies(Path(table), (true, reconstructed), unit, decimal_comma)
    resolution = analyse(energies.true, energies.reconstructed, settings)
    if not resolution.points:
        raise InputError(f"{table}: {' '.join(resolution.notes)}")
    return Entry(**dict(resolution), name=energies.name, sample=Path(table).name)
