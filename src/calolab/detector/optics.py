"""A material's refractive index against wavelength."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, model_validator

from calolab.settings import Settings
from calolab.units import Length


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
            known, index = np.transpose(sorted(self.table))
            return np.interp(wavelength, known, index, left=np.nan, right=np.nan)
        squared = np.full_like(wavelength, self.offset)
        with np.errstate(divide="ignore", invalid="ignore"):
            for strength, resonance in self.sellmeier:
                squared += strength / (1 - (resonance / wavelength) ** 2)
            return np.sqrt(squared)


def _constant_as_table(value: Any) -> Any:
    return {"offset": value**2} if isinstance(value, int | float) else value


RefractiveIndex = Annotated[Dispersion, BeforeValidator(_constant_as_table)]
