"""Quantities spelt with their unit, as floats in MeV, mm and ns (g/cm3; computing time in s)."""

import math
import re
from collections.abc import Mapping
from functools import partial
from typing import Annotated

from hepunits import units as hep
from pydantic import BeforeValidator, Field

from calolab.errors import InputError

GEV: float = hep.GeV
LIGHT_SPEED = 299.792458  # mm/ns

ENERGY = {"GeV": hep.GeV, "MeV": hep.MeV, "keV": hep.keV, "eV": hep.eV, "TeV": hep.TeV}
LENGTH = {"mm": hep.mm, "cm": hep.cm, "m": hep.m, "um": 1e-3, "µm": 1e-3, "nm": 1e-6}
TIME = {"ns": hep.ns, "ps": 1e-3, "us": 1e3, "µs": 1e3}
DURATION = {"s": 1.0, "ms": 1e-3, "min": 60.0, "h": 3600.0}
DENSITY = {"g/cm3": 1.0, "g/cm^3": 1.0, "mg/cm3": 1e-3, "kg/m3": 1e-3}
PER_ENERGY = {"/MeV": 1 / hep.MeV, "/keV": 1 / hep.keV, "/GeV": 1 / hep.GeV}
LENGTH_PER_ENERGY = {"mm/MeV": hep.mm / hep.MeV, "cm/MeV": hep.cm / hep.MeV}

_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\*?(.*)")
_OTHER_PREFIX = {"meV", "Mm"}  # real units, a billion times off the one they resemble


def unit_size(unit: str, units: Mapping[str, float]) -> float:
    """The size of a unit, in whatever letter case it was typed."""
    sizes = {name.casefold(): size for name, size in units.items()}
    typed = "".join(unit.split())
    if typed in _OTHER_PREFIX or typed.casefold() not in sizes:
        raise InputError(f"'{unit.strip()}' is not a unit for this; use {', '.join(units)}")
    return sizes[typed.casefold()]


def parse(text: object, units: Mapping[str, float]) -> float:
    """Read a quantity such as "10 GeV"."""
    match = _QUANTITY.fullmatch(str(text))
    example = next(iter(units))
    if match is None or not math.isfinite(float(match[1])):
        raise InputError(f'expected a number and its unit, such as "5 {example}", not {text!r}')
    if not match[2].strip():
        raise InputError(f'{match[1]} has no unit; write it as, say, "{match[1]} {example}"')
    if match[2].startswith(","):
        raise InputError(f"{text!r} has a comma; write numbers with a decimal point only")
    # Twelve digits make "0.1 cm" and "1 mm" the same float, hence the same cache key.
    return float(f"{float(match[1]) * unit_size(match[2], units):.12g}")


Energy = Annotated[float, BeforeValidator(partial(parse, units=ENERGY)), Field(ge=0)]
Coordinate = Annotated[float, BeforeValidator(partial(parse, units=LENGTH))]
Length = Annotated[Coordinate, Field(gt=0)]
Time = Annotated[float, BeforeValidator(partial(parse, units=TIME)), Field(ge=0)]
Duration = Annotated[float, BeforeValidator(partial(parse, units=DURATION)), Field(gt=0)]
Density = Annotated[float, BeforeValidator(partial(parse, units=DENSITY)), Field(gt=0)]
PerEnergy = Annotated[float, BeforeValidator(partial(parse, units=PER_ENERGY)), Field(gt=0)]
LengthPerEnergy = Annotated[
    float, BeforeValidator(partial(parse, units=LENGTH_PER_ENERGY)), Field(ge=0)
]
