"""`pandora`: the software compensation of the Pandora particle-flow package.

E = sum of E_i w(rho_i), with w = p1 exp(p2 rho) + p3 and rho a hit's binned energy density.
p1 and p2 are quadratic in the plain sum, and p3 = a6 / (a7 + exp(a8 E)).
"""

import numpy as np
from scipy.optimize import least_squares

from calolab.diagnostics import Diagnostic, Panel, Series
from calolab.events import Columns, Hits, Measured
from calolab.reco.base import Estimate, Fit, Method, Task
from calolab.reco.sum import response
from calolab.units import GEV

_BINS = 10
_EVENTS_FOR_BINS = 1000


class Pandora(Method):
    """The density bins hold equal shares of the training sample's energy."""

    def channel_sets(self, available: tuple[str, ...]) -> list[tuple[str, ...]]:
        return [(channel,) for channel in self.channels or available[:1]]

    def fit(self, task: Task) -> Fit:
        train = task.train
        (channel,) = train.measured.signals.channels
        plain = train.measured.signals.scales[channel] / response(train, channel).value
        first = train.measured.first_hits(_EVENTS_FOR_BINS)
        levels = np.arange(1, 2 * _BINS) / (2 * _BINS)
        density = np.quantile(_density(first), levels, weights=first.energy, method="inverted_cdf")
        parameters = {
            "edges": density[1::2],
            "densities": density[::2],
            "largest_sum": train.measured.energy().max(),
        }
        binned, spread = _binned(train.measured, parameters["edges"]), np.sqrt(train.beam_energy)

        def residuals(a: np.ndarray) -> np.ndarray:
            weights = _weights(parameters | {"a": a}, binned.sum(axis=1))
            return np.asarray((np.sum(binned * weights, axis=1) - train.target) / spread)

        starts = [(0.3, 0, 0, steepness, 0, 0, 2 * plain, 1, 0) for steepness in (-3, -30)]
        lowest = [*[-np.inf] * 7, 0, -20]
        fits = [least_squares(residuals, a, bounds=(lowest, np.inf), max_nfev=60) for a in starts]
        parameters["a"] = min(fits, key=lambda fit: fit.cost).x
        sums = np.array([0.2, 0.5, 0.8]) * parameters["largest_sum"]
        series = [
            Series(label=f"sum of {total / GEV:.2g} GeV", x=parameters["densities"], y=weights)
            for total, weights in zip(sums, _weights(parameters, sums), strict=True)
        ]
        panel = Panel(
            x_label="hit density [MeV/mm$^3$]", y_label="weight", series=series, log_x=True
        )
        return Fit(parameters, diagnostic=Diagnostic(caption="The fitted weights.", panels=[panel]))

    def predict(self, parameters: Columns, measured: Measured) -> Estimate:
        binned = _binned(measured, parameters["edges"])
        weights = _weights(parameters, binned.sum(axis=1))
        return Estimate(np.sum(binned * weights, axis=1) + measured.hcal)


def _density(hits: Hits) -> np.ndarray:
    layout = hits.signals.layout
    return np.asarray(
        hits.energy / layout.pitches.prod(axis=1)[layout.grid_of(hits.columns["cell"])]
    )


def _binned(measured: Measured, edges: np.ndarray) -> np.ndarray:
    """Each event's energy in each density bin."""
    parts = []
    for hits in measured.hits():
        slot = hits.event * _BINS + np.searchsorted(edges, _density(hits))
        parts.append(np.bincount(slot, hits.energy, len(hits.counts) * _BINS).reshape(-1, _BINS))
    return np.concatenate(parts)


def _weights(parameters: Columns, total: np.ndarray) -> np.ndarray:
    """A row for each plain sum. Sums and densities are in units of their largest."""
    a, rho = parameters["a"], parameters["densities"] / parameters["densities"][-1]
    energy = np.minimum(total / parameters["largest_sum"], 1)[:, None]
    p1, p2 = (a[i] + a[i + 1] * energy + a[i + 2] * energy**2 for i in (0, 3))
    p3 = a[6] / (a[7] + np.exp(np.minimum(a[8] * energy, 50)))
    return np.asarray(p1 * np.exp(np.minimum(p2 * rho, 50)) + p3)
