"""Predictions as a table that `calolab fit` reads."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from calolab.files import atomic
from calolab.units import GEV


def write_predictions(
    path: Path,
    energy: np.ndarray,
    sigma: np.ndarray | None,
    out_of_range: np.ndarray,
    true: np.ndarray | None,
) -> None:
    """Parquet if the name ends so, and CSV otherwise."""
    energies = {"e_true_gev": true, "e_reco_gev": energy, "sigma_gev": sigma}
    columns = {name: values / GEV for name, values in energies.items() if values is not None}
    table = pa.table({"event": np.arange(len(energy)), **columns, "out_of_range": out_of_range})
    parquet = path.suffix.lower() in (".parquet", ".pq")
    with atomic(path) as scratch:
        (pyarrow.parquet.write_table if parquet else pyarrow.csv.write_csv)(table, scratch)
