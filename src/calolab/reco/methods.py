"""The methods by name."""

from typing import Any

from calolab.errors import suggest
from calolab.reco.base import Method
from calolab.reco.dual import Dual
from calolab.reco.pandora import Pandora
from calolab.reco.recipes import HitNet, ParticleNet, ResNet3d
from calolab.reco.shape import Shape
from calolab.reco.sum import Sum
from calolab.reco.weights import Weights

METHODS: dict[str, type[Method]] = {
    "sum": Sum,
    "dual": Dual,
    "rms": Shape,
    "zcog": Shape,
    "pandora": Pandora,
    "weights": Weights,
    "hitnet": HitNet,
    "resnet3d": ResNet3d,
    "particlenet": ParticleNet,
}


def as_method(table: Any) -> Any:
    """Validate a table as the kind of method that it names."""
    if not isinstance(table, dict):
        return table
    if (kind := str(table["method"])) not in METHODS:
        raise ValueError(f"unknown method '{kind}'; {suggest(kind, METHODS)}")
    return METHODS[kind].model_validate(table)
