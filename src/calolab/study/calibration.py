"""What a readout does to electrons and to the beam, before any method."""

import numpy as np

from calolab.events import Sample
from calolab.events.record import SYMBOLS
from calolab.resolution import Analysis, Entry, Value, analyse, through_origin
from calolab.units import GEV

_EVENTS_PER_BIN, _MOST_BINS = 60, 10


def constants(scale: dict[str, Value], electrons: Sample, beam: Sample) -> dict[str, Value]:
    """Per channel: the expected `yield`, and the read-out signal of electrons (e) and beam (c)."""
    table = {}
    for channel, expected in scale.items():
        table[f"yield_{SYMBOLS[channel]}"] = expected
        for letter, sample in (("e", electrons), ("c", beam)):
            slope = through_origin(sample.target, sample.measured.values[channel])
            table[f"{letter}_{SYMBOLS[channel]}"] = slope
    return table


def electron_resolution(readout: str, name: str, sample: Sample, analysis: Analysis) -> list[Entry]:
    """Each channel's sum on the electron scale. The sample is small, so its bins are wide."""
    true = sample.beam_energy
    low = max(true.min(), min(analysis.range[0], true.max() / 2) if analysis.range else 0)
    bins = np.clip(np.count_nonzero(true >= low) // _EVENTS_PER_BIN, 1, _MOST_BINS)
    wide = Analysis().model_copy(
        update={
            "estimator": "rms" if analysis.estimator == "rms" else "quantile",
            "range": (low * (1 - 1e-9), true.max() * (1 + 1e-9)),
            "bin_width": (true.max() - low) * (1 + 1e-6) / bins or None,
            "reference_energies": analysis.reference_energies,
        }
    )
    measured = sample.measured
    return [
        Entry(
            **dict(analyse(true / GEV, (measured.energy(channel) + measured.hcal) / GEV, wide)),
            readout=readout,
            method="sum",
            name="sum",
            channels=[channel],
            sample=name,
        )
        for channel in measured.signals.channels
    ]
