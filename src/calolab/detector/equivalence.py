"""Layers of different materials that a pion finds equally thick."""

from calolab.errors import InputError, suggest
from calolab.units import LENGTH, parse

Medium = str | tuple[float, float]

# The pion interaction length in g/cm2 and the density in g/cm3, from the PDG's tables.
_MEDIA = {"plastic": (113.7, 1.06), "steel": (160.8, 7.87), "PbWO4": (199.5, 8.30)}


def equivalent_thickness(thickness: str, reference: Medium, target: Medium) -> float:
    """The mm of `target` that hold as many pion interaction lengths as `thickness` of `reference`.

    t_target = t_reference (lambda_target / lambda_reference) (rho_reference / rho_target).
    A medium is "plastic", "steel" or "PbWO4", or its lambda in g/cm2 and its rho in g/cm3.
    """
    return parse(thickness, LENGTH) * _pion_length(target) / _pion_length(reference)


def _pion_length(medium: Medium) -> float:
    if isinstance(medium, str) and medium not in _MEDIA:
        raise InputError(f"unknown medium '{medium}'; {suggest(medium, _MEDIA)}")
    length, density = _MEDIA[medium] if isinstance(medium, str) else medium
    if not (length > 0 and density > 0):
        raise InputError("an interaction length and a density are both above zero")
    return length / density
