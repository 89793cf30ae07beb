"""The stored fields, with their units and meanings. Energies are MeV, lengths mm, times ns.

docs/physics.md defines the truth fields.
"""

from typing import Literal, get_args

import numpy as np

Columns = dict[str, np.ndarray]

Channel = Literal["energy", "scintillation", "cherenkov", "charged"]
CHANNELS: tuple[Channel, ...] = get_args(Channel)
SYMBOLS = {"energy": "e", "scintillation": "s", "cherenkov": "c", "charged": "q"}  # as in e_s, c_c

FACES = ("left", "right", "bottom", "top", "front", "back")  # -x, +x, -y, +y, -z, +z


def leakage(truth: Columns) -> Columns:
    """The energy that leaves each way, and in all; nothing for imported events."""
    if "leak_front" not in truth:
        return {}
    ways = {"front": ["front"], "sides": FACES[:4], "back": ["back"], "all": FACES}
    return {
        way: np.sum([truth[f"leak_{face}"] for face in faces], axis=0)
        for way, faces in ways.items()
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
