"""The stored fields, with their units and meanings. Energies are MeV, lengths mm, times ns.

"Available" energy is kinetic for baryons and nuclei, and total for everything else.
"""

from typing import Literal, get_args

import numpy as np

Columns = dict[str, np.ndarray]

Channel = Literal["energy", "scintillation", "cherenkov", "charged"]
CHANNELS: tuple[Channel, ...] = get_args(Channel)
SYMBOLS = {"energy": "e", "scintillation": "s", "cherenkov": "c", "charged": "q"}  # as in e_s, c_c

FACES = ("left", "right", "bottom", "top", "front", "back")  # -x, +x, -y, +y, -z, +z

TRUTH = {
    "pdg": "the primary's PDG code",
    "energy": "its kinetic energy",
    "available": "its available energy",
    "x": "where it enters the front face",
    "y": "where it enters the front face",
    **{f"direction_{axis}": "its direction, a unit vector" for axis in "xyz"},
    **{f"interaction_{axis}": "its first inelastic interaction; NaN if none" for axis in "xyz"},
    **{f"leak_{face}": "available energy that leaves through this face" for face in FACES},
    "virtual_detector": "available energy that enters the virtual detector",
    "em_fraction": "share of the available energy that hadron decays gave to photons and electrons",
    "deposited": "energy deposited in active volumes",
}

DEPOSIT_INTEGERS = {
    **dict.fromkeys(("x", "y", "z"), "the segment's end, in POSITION_QUANTA"),
    **dict.fromkeys(("dx", "dy", "dz"), "its end less its start; zero for a point"),
    "layer": "index among the active layers",
    "track": "1 for the primary, counting up within the event; 0 where tracks are merged",
    "crossings": "how many charged tracks the deposit stands for",
}
DEPOSIT_FLOATS = {
    "energy": "deposited energy",
    "quenching": "Birks-quenched energy over deposited energy",
    "cherenkov": "expected number of Cherenkov photons",
    "time": "since the primary entered",
}
# A stored position q stands for (q + 0.5) times these, in x, y and z.
POSITION_QUANTA = (0.1, 0.1, 0.02)
