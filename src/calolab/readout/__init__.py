"""Deposits to hits: cells, sampling, light and thresholds. Needs no Geant4."""

from calolab.readout.calibration import calibration_points
from calolab.readout.digitiser import DEPOSIT_COLUMNS, Digitiser, light_yields
from calolab.readout.settings import Readout

__all__ = ["DEPOSIT_COLUMNS", "Digitiser", "Readout", "calibration_points", "light_yields"]
