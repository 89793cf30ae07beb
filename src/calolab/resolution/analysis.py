"""From true and reconstructed energies (GeV) to points and curves."""

import numpy as np
from threadpoolctl import ThreadpoolController

from calolab.errors import InputError
from calolab.resolution.bins import Bin, make_bins
from calolab.resolution.curves import fit_curve
from calolab.resolution.estimators import FEWEST_EVENTS, centre_and_width, quantiles
from calolab.resolution.linearity import slope_matrix
from calolab.resolution.remainder import hcal_parts, remainder
from calolab.resolution.replicas import Replicated, at_bin_energy, estimates_in
from calolab.resolution.results import Curve, Point, Reference, Resolution, Value
from calolab.resolution.settings import Analysis
from calolab.units import GEV

_SLOPE_SIGNIFICANCE = 5.0


# The matrices are tiny, and on shared cores BLAS's waiting threads make a fit five times slower.
@ThreadpoolController().wrap(limits=1, user_api="blas")
def analyse(
    true: np.ndarray,
    reconstructed: np.ndarray,
    analysis: Analysis,
    hcal: tuple[float, float, np.ndarray] | None = None,
) -> Resolution:
    """Resolution and linearity in bins of true energy, and the curves through them.

    `hcal` has an HCAL's stochastic and constant term, and the energies that it would give behind
    a perfect ECAL.
    """
    notes: list[str] = []
    bins, first_pass = _usable_bins(true, reconstructed, analysis, notes)
    points: list[Point] = []
    fit = fit_linearised = None
    without_hcal = {}
    if bins:
        energy = np.array([true[b.members].mean() for b in bins])
        events = np.array([len(b.members) for b in bins])
        centres, widths = np.transpose(first_pass)
        to_slopes = slope_matrix(energy, centres, widths / np.sqrt(events))
        samples = [
            at_bin_energy(true[b.members], reconstructed[b.members], slope)
            for b, slope in zip(bins, to_slopes @ centres, strict=True)
        ]
        points, plain, linearised = _measure(bins, samples, energy, to_slopes, analysis)
        if analysis.beam_spread:
            notes.append(f"A beam spread of {analysis.beam_spread:.2%} is taken off in quadrature.")
        if len(bins) == 1:
            notes.append("One energy shows no slope: the response is taken to be proportional.")
        if linearised is None:
            notes.append("The response does not clearly rise everywhere, so it is not linearised.")
        if len(bins) > len(analysis.free_terms):
            fit = fit_curve(energy, *plain, events, analysis)
            fit_linearised = linearised and fit_curve(energy, *linearised, events, analysis)
            if hcal and linearised:
                without_hcal = {
                    name: remainder(linearised, part, energy, events, analysis)
                    for name, part in hcal_parts(hcal, true, bins, energy, analysis).items()
                }
        else:
            terms = len(analysis.free_terms)
            notes.append(
                f"No curve: {terms + 1} energy bins are needed, and there are {len(bins)}."
            )
    if any(curve and curve.error_scale > 1 for curve in (fit, fit_linearised)):
        notes.append("A curve fits its points poorly, so its errors are widened by √(χ²/ndf).")
    limits = (bins[0].low, bins[-1].high) if bins else None
    worst = max(points, key=lambda point: abs(point.bias), default=None)
    return Resolution(
        estimator=analysis.estimator,
        relative_to=analysis.relative_to,
        fit_range_gev=limits,
        fit=fit,
        fit_linearised=fit_linearised,
        reference=_references(fit, fit_linearised, limits, analysis, notes),
        worst_nonlinearity=Value(value=worst.bias, error=worst.bias_error) if worst else None,
        deviation=_deviation(points, fit, analysis),
        without_hcal=without_hcal,
        points=points,
        notes=notes,
    )


def _usable_bins(
    true: np.ndarray, reconstructed: np.ndarray, analysis: Analysis, notes: list[str]
) -> tuple[list[Bin], list[np.ndarray]]:
    """The bins that have a width to measure, each with a first estimate of centre and width."""
    fewest = FEWEST_EVENTS[analysis.estimator]
    limits = analysis.range and (analysis.range[0] / GEV, analysis.range[1] / GEV)
    bins = make_bins(true, limits, analysis.bin_width and analysis.bin_width / GEV, fewest)
    in_range = np.count_nonzero((true >= limits[0]) & (true <= limits[1])) if limits else len(true)
    sparse = in_range - sum(len(b.members) for b in bins)
    if sparse or not bins:
        notes.append(
            f"Too few events: the {analysis.estimator} estimator needs {fewest} in an energy bin, "
            + (
                f"so {sparse} of {in_range} are left out."
                if bins
                else f"and {in_range} are in range."
            )
        )
    usable, first_pass = [], []
    rough = "quantile" if analysis.estimator == "crystal-ball" else analysis.estimator  # and quick
    for b in bins:
        t, r = true[b.members], reconstructed[b.members]
        sample = at_bin_energy(t, r, float(np.median(r / t)))
        centre, width = estimates = centre_and_width(sample, rough)
        if centre > 0 and width > 1e-9 * centre:
            usable.append(b)
            first_pass.append(estimates)
        else:
            lack = "spread" if centre > 0 else "positive response"
            notes.append(f"The bin at {t.mean():.3g} GeV has no {lack} and is left out.")
    return usable, first_pass


def _measure(
    bins: list[Bin],
    samples: list[np.ndarray],
    energy: np.ndarray,
    to_slopes: np.ndarray,
    analysis: Analysis,
) -> tuple[list[Point], Replicated, Replicated | None]:
    centres, widths, deviations = estimates_in(bins, samples, analysis)
    response = Replicated(centres / energy, deviations[:, 0] / energy[:, None])
    width = Replicated(widths / energy, deviations[:, 1] / energy[:, None])
    slope = Replicated(to_slopes @ centres, to_slopes @ deviations[:, 0])
    if analysis.beam_spread:
        width = _without_spread(width, analysis.beam_spread * slope.values, energy)
    plain = width.over(response) if analysis.relative_to == "reconstructed" else width
    rises = np.all(slope.values > _SLOPE_SIGNIFICANCE * slope.errors)
    linearised = width.over(slope) if rises else None
    points = []
    for i, (b, sample) in enumerate(zip(bins, samples, strict=True)):
        median, half_width = quantiles(sample)
        points.append(
            Point(
                energy_gev=energy[i],
                bin_gev=(b.low, b.high),
                events=len(sample),
                bias=response.values[i] - 1,
                bias_error=response.errors[i],
                resolution=plain.values[i],
                resolution_error=plain.errors[i],
                slope=slope.values[i],
                resolution_linearised=linearised and linearised.values[i],
                resolution_linearised_error=linearised and linearised.errors[i],
                tail_low=float(np.mean(sample < median - 3 * half_width)),
                tail_high=float(np.mean(sample > median + 3 * half_width)),
            )
        )
    return points, plain, linearised


def _without_spread(width: Replicated, spread: np.ndarray, energy: np.ndarray) -> Replicated:
    if (nothing_left := width.values <= spread).any():
        raise InputError(
            f"at {energy[nothing_left][0]:.3g} GeV the beam_spread is more than the whole width"
        )
    values = np.sqrt(width.values**2 - spread**2)
    return Replicated(values, width.deviations * (width.values / values)[:, None])


def _deviation(points: list[Point], fit: Curve | None, analysis: Analysis) -> Value | None:
    """The mean absolute distance of points from their curve. Chance alone gives some."""
    low, high = np.divide(analysis.deviation_range or (0, 0), GEV)
    inside = [p for p in points if low - 1e-9 <= np.mean(p.bin_gev) <= high + 1e-9]
    if not (fit and inside):
        return None
    energy, found, errors = np.transpose(
        [(p.energy_gev, p.resolution, p.resolution_error) for p in inside]
    )
    distance = np.abs(found - fit.at(energy)[0]).mean()
    return Value(value=distance, error=np.linalg.norm(errors) / len(inside))


def _references(
    fit: Curve | None,
    fit_linearised: Curve | None,
    limits: tuple[float, float] | None,
    analysis: Analysis,
    notes: list[str],
) -> list[Reference]:
    """The curves at the reference energies; by default three round ones. Never extrapolated."""
    if fit is None or limits is None:
        return []
    low, high = limits
    asked = [energy / GEV for energy in analysis.reference_energies]
    energies = [energy for energy in asked if low <= energy <= high]
    if outside := [f"{energy:g}" for energy in asked if energy not in energies]:
        notes.append(f"No value is quoted at {', '.join(outside)} GeV, outside the fitted range.")
    if not energies:
        spread = np.geomspace(max(low, high / 100), high, 7)[1::2]
        energies = sorted({min(max(float(f"{energy:.1g}"), low), high) for energy in spread})

    def at(curve: Curve, energy: float) -> Value:
        value, error = curve.at(np.array(energy))
        return Value(value=float(value), error=float(error))

    return [
        Reference(
            energy_gev=energy,
            resolution=at(fit, energy),
            resolution_linearised=at(fit_linearised, energy) if fit_linearised else None,
        )
        for energy in energies
    ]
