"""Telling from a table's column names which energy is which, and in what unit."""

import re
from collections.abc import Sequence

from calolab.errors import InputError
from calolab.units import ENERGY

Wanted = tuple[str | None, str | None]  # the user's names for the true and reconstructed columns

_ROLES = (
    {"true", "truth", "beam", "gen", "generated", "mc", "in", "inc", "incident", "primary"},
    {
        "reco",
        "rec",
        "recon",
        "reconstructed",
        "pred",
        "predicted",
        "prediction",
        "measured",
        "meas",
    },
)
_UNIT = "|".join(ENERGY)
_TRAILING_UNIT = re.compile(
    rf"[\[(]\s*([^\])]+?)\s*[\])]$|(?:[\s_/.,-]+(?:in[\s_]+)?)({_UNIT}|[mcu]m|ns)$", re.I
)
_JOINED_UNIT = re.compile(r"(?<=[a-z])([GMT]eV)$")
_STATED_UNIT = re.compile(rf"\b(?:in|units?)\b[\s:=\[(]*({_UNIT})\b", re.I)


def split_unit(name: str) -> tuple[str, str | None]:
    """Split "E_true [GeV]", "e_true_gev" or "trueGeV" into the name and the unit."""
    name = name.strip()
    match = _TRAILING_UNIT.search(name) or _JOINED_UNIT.search(name)
    if match is None or not match.lastindex or _role(match[match.lastindex]) is not None:
        return name, None
    return name[: match.start()].strip(), match[match.lastindex]


def stated_unit(text: str) -> str | None:
    """The unit in a title or comment such as "energies in MeV", if it names just one."""
    units = {unit.lower(): unit for unit in _STATED_UNIT.findall(text)}
    return next(iter(units.values())) if len(units) == 1 else None


def _role(name: str) -> int | None:
    word = re.sub(r"energy|energies|kinetic|[^a-z0-9]", "", name.lower())
    forms = {word, word.removeprefix("e"), word.removesuffix("e")}
    return next((role for role, words in enumerate(_ROLES) if forms & words), None)


def find_columns(names: Sequence[str], wanted: Wanted) -> tuple[int, int] | None:
    """The positions of the true and the reconstructed energy, if `names` has both."""
    bare = [split_unit(name)[0] for name in names]
    found = []
    for role, given in enumerate(wanted):
        if given is None:
            found.append([i for i, name in enumerate(bare) if _role(name) == role])
        else:
            exact = [i for i, name in enumerate(names) if name.strip() == given]
            loose = [
                i
                for i, pair in enumerate(zip(names, bare, strict=True))
                if given.lower() in (p.strip().lower() for p in pair)
            ]
            found.append(exact or loose)
    if not all(found):
        return None
    for option, candidates in zip(("--true", "--reco"), found, strict=True):
        if len(candidates) > 1:
            listed = ", ".join(f"'{names[i].strip()}'" for i in candidates)
            raise InputError(f"columns {listed} could each be meant; name one with {option}")
    if found[0] == found[1]:
        raise InputError("the true and the reconstructed energy are the same column")
    return found[0][0], found[1][0]


def no_columns(seen: str) -> InputError:
    return InputError(
        f"found no columns of true and reconstructed energy in {seen}; "
        "head them e_true and e_reco, or name them with --true and --reco"
    )
