"""Detectors, events and samples that several test files use."""

import numpy as np

from calolab.detector import Detector
from calolab.events import (
    Batch,
    CellLayout,
    Grid,
    Measured,
    Sample,
    Signals,
    join,
    under_prefix,
)
from calolab.readout import Digitiser, Readout
from calolab.streams import Streams
from calolab.study.reading import read_table
from calolab.transport import Beam, Simulator, Source, Transport

STREAMS = Streams(1, "test")


def preset_detector(name):
    return Detector.read(read_table(name)["detector"])


def block(material="PbWO4", side="400 mm", depth="600 mm", **settings):
    layer = {"material": material, "size": [side, side], "thickness": depth, "active": True}
    return Detector.read({"layers": [layer], **settings})


def source(particle, energy, **beam):
    return Source(Beam.read({"particle": particle, "energy": energy, **beam}), STREAMS)


def simulated(geant4, detector, beam, events, physics_list="FTFP_BERT"):
    with Simulator(geant4, detector, Transport(physics_list=physics_list)) as simulator:
        batches = list(simulator.batches(beam, range(events)))
    return Batch(join(b.events for b in batches), join(b.rows for b in batches))


def truth_of(batch):
    return under_prefix("truth", batch.events)


def read(detector, deposits, response=1.0, **settings):
    readout = Readout.read(settings)
    digitiser = Digitiser(detector, readout, dict.fromkeys(readout.channels, response))
    return digitiser.read(deposits, STREAMS)


def sample_of(energy, behind=None, **values):
    """A sample with these per-event values and no hits; every channel's scale is 1."""
    channels = [name for name in values if name not in ("rms", "zcog", "hcal")]
    layout = CellLayout((Grid((0, 0, 0), (1, 1, 1), (1, 1, 1)),))
    values = {"rms": np.zeros(len(energy)), "zcog": np.zeros(len(energy))} | values
    truth = {"energy": energy, "available": energy, "virtual_detector": behind}
    return Sample(Measured(Signals(layout, dict.fromkeys(channels, 1.0)), values), truth)
