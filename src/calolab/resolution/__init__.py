"""Width estimators, curve fits and linearity, on plain arrays."""

from calolab.resolution.analysis import analyse, at_bin_energy
from calolab.resolution.linearity import through_origin
from calolab.resolution.results import Curve, Entry, Point, Resolution, Result, Value
from calolab.resolution.settings import Analysis

__all__ = [
    "Analysis",
    "Curve",
    "Entry",
    "Point",
    "Resolution",
    "Result",
    "Value",
    "analyse",
    "at_bin_energy",
    "through_origin",
]
