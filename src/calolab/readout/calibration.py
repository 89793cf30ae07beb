"""The electron scale: each channel's expected signal per MeV of electron shower."""

import numpy as np

from calolab.detector import Detector
from calolab.events import Columns, Shard, join
from calolab.readout.digitiser import DEPOSIT_COLUMNS, expected_signals
from calolab.readout.settings import Readout


def calibration_points(detector: Detector, readout: Readout, electrons: Shard) -> Columns:
    """Per event: the `reference` energy, and each channel's total before noise and threshold."""
    reference = "truth.energy" if readout.calibrate_to == "beam" else "truth.deposited"
    parts = []
    for batch in electrons.batches(DEPOSIT_COLUMNS):
        totals = [signal.sum(axis=1) for _, signal in expected_signals(detector, readout, batch)]
        columns: Columns = {"reference": batch.events[reference]}
        columns |= zip(readout.channels, np.transpose(totals), strict=True)
        parts.append(columns)
    return join(parts)
