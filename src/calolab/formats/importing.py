"""Users' files of hits, as checked batches of events."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from calolab.errors import InputError
from calolab.events import Batch
from calolab.formats import edm4hep, mapped
from calolab.formats.layouts import recognise
from calolab.formats.mapping import COUNTS, Mapping
from calolab.formats.source import Source
from calolab.formats.tables import open_tables
from calolab.units import ENERGY, parse

MAX_HITS = 10_000_000  # in one event
_RESPONSES = (1e-4, 3.0)  # beyond these, hits over beam is a wrong unit and not a calorimeter


class File(NamedTuple):
    """A path, and the beam's energy if only the user knows it."""

    path: Path
    beam_energy: float | None = None

    @classmethod
    def named(cls, name: str | Path) -> list["File"]:
        """From "run.root", "run.root@10 GeV" or a pattern such as "run_t*.csv"."""
        path, energy = Path(name), None
        if not path.exists() and (found := re.fullmatch(r"(.+)@\s*([\d.][^/@]*)", str(name))):
            path, energy = Path(found[1]), parse(found[2], ENERGY)
        paths = [path] if path.exists() else sorted(path.parent.glob(path.name))
        if not paths:
            raise InputError(f"{path}: no such file")
        return [cls(one, energy) for one in paths]


@contextmanager
def open_hits(file: File, mapping: Mapping) -> Iterator[Source]:
    energy = file.beam_energy
    if energy is None and mapping.beam_energy and mapping.beam_energy.strip()[:1].isdigit():
        energy = parse(mapping.beam_energy, ENERGY)
    with open_tables(file.path, mapping) as tables:
        if edm4hep.is_edm4hep(tables) and not mapping.energy:
            if (mapping.beam_energy and energy is None) or mapping.model_fields_set & {
                "unit",
                "length_unit",
            }:
                raise InputError(
                    "EDM4hep has its own units and truth; name the energy column to override them"
                )
            source = edm4hep.read(tables, mapping, needs_truth=energy is None)
        else:
            layout, defaults = recognise(tables, mapping.energy)
            mapping = mapping.over(defaults)
            if energy is not None:
                mapping = mapping.model_copy(update={"beam_energy": None, "beam_momentum": None})
            source = mapped.read(tables, mapping, layout)
        is_energy = (mapping.unit or "").lower() != COUNTS
        yield source._replace(batches=_checked(source.batches, energy, is_energy))


def _checked(
    batches: Iterator[Batch], beam_energy: float | None, is_energy: bool
) -> Iterator[Batch]:
    for events, rows in batches:
        counts = events["rows"].astype(np.int64)
        truth = {name: values for name, values in events.items() if name.startswith("truth.")}
        if beam_energy is not None or "truth.energy" not in truth:
            truth["truth.energy"] = np.full(len(counts), beam_energy, float)
        if not len(counts):
            continue
        if counts.max() > MAX_HITS:
            raise InputError(f"an event has {counts.max():,} hits; the limit is {MAX_HITS:,}")
        if any((values < 0).any() for values in truth.values()):
            raise InputError("a beam energy is negative")
        rows = {
            n: v.astype(np.int32 if n == "section" else np.float32, copy=False)
            for n, v in rows.items()
        }
        if odd := [name for name, values in rows.items() if not np.isfinite(values).all()]:
            raise InputError(f"a hit's {odd[0]} is not finite")
        response = np.abs(rows["energy"].sum()) / (truth["truth.energy"].sum() or np.nan)
        if is_energy and (
            response > _RESPONSES[1] or (0 < response < _RESPONSES[0] and len(counts) >= 10)
        ):
            raise InputError(
                f"the hits add up to {response:.3g} times the beam's energy; check the units"
            )
        yield Batch({"rows": counts} | truth, dict(sorted(rows.items())))
