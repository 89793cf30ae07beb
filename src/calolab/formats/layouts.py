"""Layouts that describe themselves, and a mapping to start from for the others."""

import json
import re

from calolab.formats.columns import split_unit
from calolab.formats.lookup import Place, matches, places
from calolab.formats.mapping import HIT_KEYS, TRUTH_KEYS, Mapping
from calolab.formats.tables import Tables

# Each is recognised by its columns, and has the units that its makers document.
_KNOWN = {
    "CrilinSim": {
        "energy": "Hit_E", "cherenkov": "Hit_NCherenkov", "x": "Hit_x", "y": "Hit_y", "z": "Hit_z",
        "beam_energy": "PrimaryEnergy", "virtual_detector": "VD_energy",
        "unit": "MeV", "length_unit": "mm", "axis": "-z",
    },
    "CaloChallenge": {"energy": "showers", "beam_energy": "incident_energies", "unit": "MeV"},
    "step2point": {
        "energy": "steps/energy", "position": "steps/position", "event": "steps/event_id",
        "cell_id": "steps/cell_id", "section": "steps/subdetector",
        "beam_momentum": "primary/momentum", "truth_event": "primary/event_id",
        "unit": "GeV", "length_unit": "mm",
    },
}  # fmt: skip
_LIKELY = {
    "beam_energy": r"(beam|true|truth|primary|incident|gen|mc)(e|ekin|energy|energies)"
    r"|(e|energy)(beam|true|in|inc|gen|kin)",
    "energy": r"(hits?|cells?|vec)?(e|edep|energy|energies|adc|signals?|showers?)",
    "event": r"(event|evt|ev)(id|n|no|nb|num|number)?",
    **{axis: rf"(hits?|cells?)?(pos|position)?{axis}(pos)?" for axis in "xyz"},
    "column": r"(hits?|cells?)?(ix|i|col|column)",
    "row": r"(hits?|cells?)?(iy|j|row)",
    "layer": r"(hits?|cells?)?(iz|k|layer)(id)?",
}


def recognise(tables: Tables, energy: str | None = None) -> tuple[str | None, Mapping]:
    """A known layout's name and mapping. Otherwise, the columns that are called as the keys are."""
    for name, keys in _KNOWN.items():
        if all(matches(tables, keys[key]) for key in keys.keys() & {*HIT_KEYS, *TRUTH_KEYS}):
            return name, Mapping.read(keys)
    found = matches(tables, energy or "energy")
    own = {place.table: tables[place.table] for place in found[:1]}
    named = [key for key in HIT_KEYS if matches(own, key)]
    return None, Mapping.read(
        {key: key for key in named + [k for k in TRUTH_KEYS if matches(tables, k)]}
    )


def draft(tables: Tables) -> str:
    """TOML with the likeliest columns. A unit that the file does not state is left to the user."""

    def bare(place: Place) -> str:
        return re.sub(r"[^a-z]", "", split_unit(place.column)[0].lower())

    found: dict[str, Place] = {}
    for key, pattern in _LIKELY.items():
        likely = [place for place in places(tables) if re.fullmatch(pattern, bare(place))]
        if key not in ("beam_energy", "energy") and "energy" in found:
            likely = [place for place in likely if place.table == found["energy"].table]
        if likely:
            found[key] = likely[0]
    for position, index in zip("xyz", ("column", "row", "layer"), strict=True):
        if position in found:
            found.pop(index, None)
    lines = [f"{key} = {json.dumps(str(place))}" for key, place in found.items()]

    def lacks_unit(keys: str | list[str]) -> bool:
        return any(not split_unit(found[key].column)[1] for key in keys if key in found)

    if "energy" not in found:
        lines.insert(0, 'energy = "?"  # the column of the hits\' energies')
    if "beam_energy" not in found:
        lines.append(
            '# beam_energy = "?"  # a column, or "10 GeV"; or name each file as FILE@10GeV'
        )
    if "energy" not in found or lacks_unit(["energy"]):
        lines.append('unit = "?"  # of the hits: MeV, GeV or counts')
    if lacks_unit(["beam_energy"]):
        lines.append('beam_unit = "?"')
    if lacks_unit("xyz"):
        lines.append('length_unit = "?"  # mm or cm')
    if not found.keys() & {"x", "y", "z"}:
        lines.append('# cell = ["10 mm", "10 mm", "20 mm"]  # the pitch of column, row and layer')
        if not found.keys() & {"column", "row", "layer"}:
            lines.append(
                "# grid = [5, 5, 1]  # for one vector of all cells: their numbers along x, y, z"
            )
            lines.append('# order = "xyz"  # the fastest axis first')
    return "\n".join([*lines, 'axis = "+z"  # the beam\'s direction'])
