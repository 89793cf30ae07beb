"""Deposits to hits: cells, sampling, light and thresholds. Needs no Geant4."""

from calolab.readout.detection import Optics, optics
from calolab.readout.digitiser import Digitiser, read_totals
from calolab.readout.response import DEPOSIT_COLUMNS, Response, Totals
from calolab.readout.settings import Readout

__all__ = [
    "DEPOSIT_COLUMNS",
    "Digitiser",
    "Optics",
    "Readout",
    "Response",
    "Totals",
    "optics",
    "read_totals",
]
