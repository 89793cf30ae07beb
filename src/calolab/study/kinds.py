"""Telling which kind of study a table is."""

from typing import Any

from calolab.errors import InputError
from calolab.study.measurement import Measurement
from calolab.study.schema import Study
from calolab.study.simulation import Simulation


def read_study(table: dict[str, Any]) -> Study:
    samples = table.get("samples")
    tables = [table, *(samples.values() if isinstance(samples, dict) else ())]
    has_files = any(isinstance(own, dict) and "files" in own for own in tables)
    return Measurement.read(table) if has_files else Simulation.read(table)


def read_simulation(table: dict[str, Any]) -> Simulation:
    if not isinstance(study := read_study(table), Simulation):
        raise InputError("this study's showers come from files, so there is nothing to simulate")
    return study
