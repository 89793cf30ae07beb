"""A material's optical properties against wavelength."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, NonNegativeFloat, model_validator

from calolab.settings import Settings
from calolab.units import Length


def tabulated(
    table: Sequence[tuple[float, float]], wavelength: np.ndarray, outside: float | None
) -> np.ndarray:
    """Linear between the rows. Beyond them it is `outside`, or with None the nearest row's."""
    known, values = np.transpose(sorted(table))
    return np.interp(wavelength, known, values, left=outside, right=outside)


class Emission(Settings):
    """Either a Gaussian on each side of `peak`, or a table of (wavelength, relative intensity)."""

    peak: Length | None = None
    half_maxima: tuple[Length, Length] | None = None
    table: tuple[tuple[Length, NonNegativeFloat], ...] = ()

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if not (self.peak is None) == (self.half_maxima is None) == (len(self.table) > 1):
            raise ValueError(
                "give either a peak and its half_maxima, or a table of two or more rows"
            )
        if (
            self.peak
            and self.half_maxima
            and not self.half_maxima[0] < self.peak < self.half_maxima[1]
        ):
            raise ValueError("the half_maxima lie below and above the peak, in that order")
        return self

    def at(self, wavelength: np.ndarray) -> np.ndarray:
        if not (self.peak and self.half_maxima):
            return tabulated(self.table, wavelength, outside=0.0)
        half = np.where(wavelength < self.peak, *self.half_maxima)
        return np.asarray(0.5 ** (((wavelength - self.peak) / (half - self.peak)) ** 2))


class Dispersion(Settings):
    """Either n^2 = offset + sum of B l^2 / (l^2 - C^2) over (B, C), or a table of (l, n)."""

    offset: float = 1.0
    sellmeier: tuple[tuple[float, Length], ...] = ()
    table: tuple[tuple[Length, float], ...] = ()

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.table and (self.sellmeier or self.offset != 1):
            raise ValueError("give either a table or Sellmeier terms, not both")
        return self

    def at(self, wavelength: np.ndarray) -> np.ndarray:
        """The index; NaN where the formula or the table gives none."""
        if self.table:
            return tabulated(self.table, wavelength, outside=np.nan)
        squared = np.full_like(wavelength, self.offset)
        with np.errstate(divide="ignore", invalid="ignore"):
            for strength, resonance in self.sellmeier:
                squared += strength / (1 - (resonance / wavelength) ** 2)
            return np.sqrt(squared)


def _constant_as_table(value: Any) -> Any:
    return {"offset": value**2} if isinstance(value, int | float) else value


def _length_as_table(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [("1 nm", value)]


RefractiveIndex = Annotated[Dispersion, BeforeValidator(_constant_as_table)]
AbsorptionLength = Annotated[tuple[tuple[Length, Length], ...], BeforeValidator(_length_as_table)]
