"""What is left of a resolution when an HCAL's is taken off in quadrature."""

import numpy as np

from calolab.resolution.bins import Bin
from calolab.resolution.curves import fit_curve
from calolab.resolution.replicas import Replicated, at_bin_energy, estimates_in
from calolab.resolution.results import Remainder, Value
from calolab.resolution.settings import Analysis


def hcal_parts(
    hcal: tuple[float, float, np.ndarray],
    true: np.ndarray,
    bins: list[Bin],
    energy: np.ndarray,
    analysis: Analysis,
) -> dict[str, Replicated]:
    """The HCAL's resolution if it took the whole beam, and on what it does take."""
    stochastic, constant, perfect = hcal
    samples = [at_bin_energy(true[b.members], perfect[b.members], 1.0) for b in bins]
    _, widths, deviations = estimates_in(bins, samples, analysis)
    return {
        "nominal": Replicated(
            np.hypot(stochastic / np.sqrt(energy), constant), 0 * deviations[:, 1]
        ),
        "floor": Replicated(widths / energy, deviations[:, 1] / energy[:, None]),
    }


def remainder(
    total: Replicated, part: Replicated, energy: np.ndarray, events: np.ndarray, analysis: Analysis
) -> Remainder:
    # Both were resampled alike, so what they share cancels in the errors.
    paired = total.deviations - part.deviations * (part.values / total.values)[:, None]
    squares, spread = total.values**2 - part.values**2, 2 * total.values * paired.std(axis=1)
    values = np.sqrt(squares.clip(0))
    errors = np.sqrt(squares.clip(0) + spread) - values
    return Remainder(
        points=[Value(value=v, error=e) for v, e in zip(values, errors, strict=True)],
        fit=fit_curve(energy, total.values, paired, events, analysis, part.values),
    )
