"""Energy estimators, a module for each."""

from calolab.reco.base import FEWEST_TO_FIT, Method, Model, TruthModel
from calolab.reco.dual import Dual
from calolab.reco.shape import Shape
from calolab.reco.sum import Sum

METHODS: dict[str, type[Method]] = {"sum": Sum, "dual": Dual, "rms": Shape, "zcog": Shape}

__all__ = ["FEWEST_TO_FIT", "METHODS", "Method", "Model", "TruthModel"]
