"""Particles that cross without a shower, whose Cherenkov light per MeV is not a shower's.

Appendix A of the CRILIN paper: C = alpha L + max(0, beta E - gamma) for a deposit E, where the
first term is the primary's own light over the path L, and the second that of its delta rays.
"""

import numpy as np

from calolab.diagnostics import Diagnostic, Panel, Series
from calolab.errors import InputError
from calolab.events import Columns, Hits, Measured, Sample, with_prefix
from calolab.reco.base import Fit
from calolab.resolution import mean_of, straight_line, through_origin
from calolab.units import GEV

_MOST_ENERGY = 5 * GEV
_EVEN = (0.3, 1.8)  # the smallest and the largest hit of a track, over the mean per layer
_FITTED = (0.0, 0.99)  # quantiles of the deposit; the rarest are showers that leak


def fit_mips(muons: Sample, photons_per_mev: float) -> Fit:
    """`photons_per_mev` is the Cherenkov yield that the electron scale stands for."""
    truth, layout = muons.truth, muons.measured.signals.layout
    low, high = np.quantile(truth["deposited"], _FITTED)
    used = (truth["deposited"] >= low) & (truth["deposited"] <= high)
    deposit, light, own = (truth[n][used] for n in ("deposited", "cherenkov", "cherenkov_primary"))
    length = float(layout.pitches[:, 2] @ layout.shapes[:, 2] / truth["direction_z"].mean())
    if not (low > 0 and np.median(own) > 0.2 * np.median(light)):
        raise InputError("the mip_sample should cross the detector, as muons of a few GeV do")
    offset, beta = straight_line(deposit, light - own)
    delta = (offset.value + beta.value * deposit).clip(0)
    alpha = through_origin(length / deposit, (light - delta) / deposit)
    constants = {
        "mip_alpha": alpha.scaled(10),
        "mip_primary": mean_of(10 * own / length),
        "mip_beta": beta,
        "mip_gamma": offset.scaled(-1),
        "mip_deposit": mean_of(deposit),
        "mip_threshold": offset.scaled(-1 / beta.value),
    }
    threshold = constants["mip_threshold"].value
    line = np.array([threshold - alpha.value * length / beta.value, photons_per_mev / beta.value])
    curve = np.linspace(low, high, 200)
    rays = (offset.value + beta.value * curve).clip(0)
    panels = [
        Panel(
            x_label="deposit [MeV]",
            y_label=y_label,
            cloud=(deposit, cloud),
            series=[Series(label=label, x=curve, y=fitted)],
        )
        for y_label, cloud, label, fitted in (
            ("photons per MeV", light / deposit, "Eq. A.1", (alpha.value * length + rays) / curve),
            ("photons of delta rays", light - own, f"{beta} per MeV", rays),
            (
                "photons of the primary, per cm",
                10 * own / length,
                f"mean {constants['mip_primary']}",
                np.full_like(curve, constants["mip_primary"].value),
            ),
        )
    ]
    caption = "Cherenkov light of particles that do not shower, and its fit."
    return Fit(
        with_prefix("mip", {"line": line}), constants, Diagnostic(caption=caption, panels=panels)
    )


def convert_mips(
    parameters: Columns, measured: Measured, energy: np.ndarray, deposited: np.ndarray | None
) -> np.ndarray:
    """`energy`, with the events that are tagged as tracks converted by the muons' line.

    The paper's tag cuts on the true `deposited` energy; without that, the plain sum stands in.
    """
    plain = measured.energy()
    tagged = np.concatenate([_is_track(hits) for hits in measured.hits()])
    tagged &= (plain if deposited is None else deposited) < _MOST_ENERGY
    offset, slope = parameters["mip.line"]
    return np.where(tagged, (offset + slope * plain).clip(0) + measured.hcal, energy)


def _is_track(hits: Hits) -> np.ndarray:
    """All hits lie in one column of cells, and none is far from the mean per layer."""
    column, row, _ = hits.signals.layout.indices(hits.columns["cell"])
    first = (np.cumsum(hits.counts) - hits.counts)[hits.event]
    share = hits.energy * hits.signals.layout.shape[2] / hits.sums(hits.energy)[hits.event]
    odd = (column != column[first]) | (row != row[first]) | (share <= _EVEN[0]) | (share > _EVEN[1])
    return np.asarray((hits.counts > 0) & (hits.sums(odd) == 0))
