"""Hits from any table, by a mapping of its columns."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from calolab.errors import InputError
from calolab.events import Batch, Columns, event_sums
from calolab.formats import cells, grouping
from calolab.formats.columns import split_unit
from calolab.formats.lookup import Place, find, matches, unit_factor
from calolab.formats.mapping import (
    COUNTS,
    FURTHER_CHANNELS,
    HIT_KEYS,
    INDICES,
    POSITIONS,
    TRUTH_KEYS,
    Mapping,
)
from calolab.formats.source import Source, axis_of, kinetic
from calolab.formats.tables import Chunk, Tables, Values
from calolab.units import ENERGY, LENGTH


class Reader:
    """`mapping.beam_energy` is a column here; the importer sees to one that is a quantity."""

    def __init__(self, tables: Tables, mapping: Mapping, layout: str | None) -> None:
        if not mapping.energy:
            raise InputError(
                "which column has the hits' energies? `calolab info FILE` drafts a mapping"
            )
        self.tables, self.mapping, self.layout = tables, mapping, layout
        self.table = find(tables, "energy", mapping.energy).table
        self.places = {
            key: find(tables, key, name, self.table)
            for key in (*HIT_KEYS, *TRUTH_KEYS)
            if (name := getattr(mapping, key))
        }
        for position, index in zip(POSITIONS, INDICES, strict=True):
            if self.places.keys() & {position, "position"}:
                self.places.pop(index, None)
        if apart := [
            str(p) for key, p in self.places.items() if key in HIT_KEYS and p.table != self.table
        ]:
            raise InputError(f"{apart[0]} has other rows than {self.places['energy']}")
        self.truth = {key: place for key, place in self.places.items() if key in TRUTH_KEYS}
        if len({place.table for place in self.truth.values()}) > 1:
            raise InputError("the columns of the truth should be in one table")
        self.channels = ("energy", *(name for name in FURTHER_CHANNELS if name in self.places))
        self.factors = {key: self._factor(key, place) for key, place in self.places.items()}

    def source(self) -> Source:
        mapping, notes = self.mapping, [f"the layout of {self.layout}"] if self.layout else []
        notes.append(", ".join(f"{key} from {place}" for key, place in self.places.items()))
        if not (mapping.cell or self.places.keys() & {*POSITIONS, "position"} or self.layout):
            notes.append("no positions and no cell size: cells count as 1 mm apart")
        axis = mapping.axis or (axis_of(self._momenta) if self._momenta.shape[1] == 3 else "+z")
        return Source(self._batches(), self.channels, self._sections, axis, notes)

    def _factor(self, key: str, place: Place) -> float:
        mapping, stated = self.mapping, self.tables[place.table].unit
        if key == "energy":
            return unit_factor(place, mapping.unit, stated, ENERGY | {COUNTS: 1.0}, "unit")
        if key in TRUTH_KEYS:
            shared = (
                None
                if (mapping.unit or "").lower() == COUNTS or split_unit(place.column)[1]
                else mapping.unit
            )
            return unit_factor(
                place,
                mapping.beam_unit or shared,
                None if mapping.beam_unit else stated,
                ENERGY,
                "beam_unit",
            )
        if key in (*POSITIONS, "position"):
            return unit_factor(place, mapping.length_unit, None, LENGTH, "length_unit")
        return mapping.cell[INDICES.index(key)] if key in INDICES and mapping.cell else 1.0

    def _column(self, place: Place) -> Values:
        parts = [chunk[place.column] for chunk in self.tables[place.table].chunks([place.column])]
        counts = [part.counts for part in parts if part.counts is not None]
        flat = np.concatenate([part.flat for part in parts] or [np.zeros(0)])
        return Values(flat, np.concatenate(counts) if counts else None)

    @cached_property
    def _momenta(self) -> np.ndarray:
        if not (place := self.places.get("beam_momentum")):
            return np.zeros((0, 1))
        chunk = next(self.tables[place.table].chunks([place.column]))[place.column]
        return chunk.flat.reshape(-1, 1 if chunk.counts is None else max(chunk.counts[0], 1))

    @cached_property
    def _sections(self) -> tuple[str, ...]:
        """The column counts through the mapping's names, or through numbers."""
        if not (place := self.places.get("section")):
            return ()
        if names := matches(self.tables, "metadata/subdetector_names"):
            return self.mapping.sections or tuple(
                name.decode() for name in self._column(names[0]).flat
            )
        return self.mapping.sections or tuple(
            map(str, range(int(min(self._column(place).flat.max(initial=0), 99)) + 1))
        )

    @cached_property
    def _mass(self) -> float:
        if self.mapping.beam_mass is not None:
            return self.mapping.beam_mass
        codes = matches(self.tables, f"{self.places['beam_momentum'].table}/pdg")
        if codes and len(kinds := np.unique(np.abs(self._column(codes[0]).flat))) == 1:
            from particle import Particle  # its tables take a while to load

            return float(Particle.from_pdgid(int(kinds[0])).mass or 0)
        raise InputError('a beam_momentum needs the beam_mass, as in "139.57 MeV"')

    def _batches(self) -> Iterator[Batch]:
        own = {key: place for key, place in self.places.items() if place.table == self.table}
        chunks = self.tables[self.table].chunks(list({place.column for place in own.values()}))
        named = ({key: chunk[place.column] for key, place in own.items()} for chunk in chunks)
        kind = self.tables[self.table].columns[own["energy"].column]
        listed = any(sign in kind for sign in ("[", "vector", "RVec", "array"))
        batches = self._row_per_event(named) if listed else self._row_per_hit(named)
        for batch in batches:
            yield grouping.merged_by_cell(batch, self.channels) if "cell_id" in own else batch

    def _apart_truth(self) -> Columns | None:
        if not self.truth or (table := next(iter(self.truth.values())).table) == self.table:
            return None
        truth = self._truth({key: self._column(place) for key, place in self.truth.items()})
        event = self.places.get("event")
        if name := self.mapping.truth_event or (event and event.column):
            place = find({table: self.tables[table]}, "truth_event", name)
            truth["id"] = self._numbers("event", self._column(place))
        return truth

    def _row_per_event(self, chunks: Iterator[Chunk]) -> Iterator[Batch]:
        apart, start = self._apart_truth(), 0
        if apart and len(next(iter(apart.values()))) != self.tables[self.table].rows:
            raise InputError("the truth is in a table with another number of rows than the events'")
        for chunk in chunks:
            counts = chunk["energy"].counts
            assert counts is not None
            event = chunk.pop("event", None)
            truth = self._truth({key: chunk.pop(key) for key in TRUTH_KEYS if key in chunk})
            if apart:
                truth = {
                    name: values[start : start + len(counts)] for name, values in apart.items()
                }
                if event and not np.array_equal(truth["id"], event.flat):
                    raise InputError("the truth lists its events in another order than the hits")
            for key, values in chunk.items():
                if values.counts is None or not np.array_equal(
                    values.counts, counts * (3 if key == "position" else 1)
                ):
                    raise InputError(
                        f"{self.places[key]} and {self.places['energy']} differ in their lengths"
                    )
            start += len(counts)
            yield self._without_padding(Batch(truth | {"rows": counts}, self._hits(chunk)))

    def _without_padding(self, batch: Batch) -> Batch:
        """Vectors of one length list their empty cells too, and may leave all positions unsaid."""
        (events, rows), counts, mapping = batch, batch.events["rows"], self.mapping
        is_placed = bool(self.places.keys() & {*POSITIONS, *INDICES, "position"})
        is_vector = mapping.grid or mapping.binning or self.layout == "CaloChallenge"
        if is_vector and not is_placed and len(counts):
            if np.ptp(counts):
                raise InputError(
                    f"events have from {counts.min()} to {counts.max()} energies, so no one grid"
                )
            lit = np.flatnonzero(rows["energy"])
            centres = (cells.on_grid if mapping.grid else cells.in_rings)(
                mapping, counts[0]
            ).astype(np.float32)
            event, cell = np.divmod(lit, counts[0])
            rows = {n: v[lit] for n, v in rows.items() if n not in POSITIONS} | dict(
                zip(POSITIONS, centres.T[:, cell], strict=True)
            )
            return Batch(events | {"rows": np.bincount(event, minlength=len(counts))}, rows)
        if not is_placed and counts.max(initial=0) > 1:
            raise InputError("nothing says where the hits are; give x, y and z, indices, or a grid")
        if (lit := np.logical_or.reduce([rows[name] != 0 for name in self.channels])).all():
            return batch
        return Batch(
            events | {"rows": event_sums(counts, lit).astype(int)},
            {n: v[lit] for n, v in rows.items()},
        )

    def _row_per_hit(self, chunks: Iterator[Chunk]) -> Iterator[Batch]:
        if "event" not in self.places:
            raise InputError("it has a row for each hit, so it needs the column of event numbers")

        def flat(chunk: Chunk) -> Columns:
            truth = self._truth({key: chunk.pop(key) for key in TRUTH_KEYS if key in chunk})
            return self._hits(chunk) | truth

        batches = grouping.by_event(map(flat, chunks), self.mapping.repeated_events)
        if apart := self._apart_truth():
            with_hits = np.unique(self._numbers("event", self._column(self.places["event"])))
            yield from grouping.with_truth(batches, apart, with_hits)
            return
        for events, rows in batches:
            for name in [name for name in rows if name.startswith("truth.")]:
                values = rows.pop(name)
                events[name] = values[np.cumsum(events["rows"]) - events["rows"]]
                if (differs := np.repeat(events[name], events["rows"]) != values).any():
                    number = np.repeat(events["id"], events["rows"])[differs.argmax()]
                    raise InputError(f"the rows of event {number:.15g} disagree about the beam")
            yield Batch(events, rows)

    def _numbers(self, key: str, values: Values) -> np.ndarray:
        flat, place = values.flat, self.places[key]
        if key == "cell_id":
            return flat
        if flat.dtype.kind not in "biuf":
            raise InputError(f"{place} does not hold numbers")
        if flat.dtype.kind == "f" and not np.isfinite(flat).all():
            raise InputError(f"{place} has a value that is missing or not finite")
        if (
            key in (*INDICES, "event", "section")
            and flat.dtype.kind == "f"
            and (flat != np.rint(flat)).any()
        ):
            raise InputError(
                f"{place} should hold whole numbers, but has {flat[flat != np.rint(flat)][0]}"
            )
        return flat if self.factors[key] == 1 else flat * self.factors[key]

    def _hits(self, chunk: Chunk) -> Columns:
        rows = {key: self._numbers(key, values) for key, values in chunk.items()}
        if "position" in rows:
            if len(rows["position"]) != 3 * len(rows["energy"]):
                raise InputError(
                    f"{self.places['position']} should have three numbers for each hit"
                )
            rows |= zip(POSITIONS, rows.pop("position").reshape(-1, 3).T, strict=True)
        for position, index in zip(POSITIONS, INDICES, strict=True):
            rows.setdefault(position, rows.pop(index, np.zeros(len(rows["energy"]), np.float32)))
        if lists := [key for key, values in rows.items() if len(values) != len(rows["energy"])]:
            raise InputError(f"{self.places[lists[0]]} has other rows than {self.places['energy']}")
        if "section" in rows and not np.all(
            (rows["section"] >= 0) & (rows["section"] < len(self._sections))
        ):
            raise InputError(
                f"{self.places['section']} should count from 0 to {len(self._sections) - 1}"
            )
        return rows

    def _truth(self, chunk: Chunk) -> Columns:
        truth = {}
        for key, values in chunk.items():
            numbers = self._numbers(key, values).astype(float)
            width = 1 if values.counts is None or not len(values.counts) else values.counts[0]
            if (values.counts is not None and (values.counts != width).any()) or width not in (
                (1, 3) if key == "beam_momentum" else (1,)
            ):
                raise InputError(f"{self.places[key]} should have one value for each event")
            if key == "beam_momentum":
                numbers = kinetic(np.linalg.norm(numbers.reshape(-1, width), axis=1), self._mass)
            truth["truth.virtual_detector" if key == "virtual_detector" else "truth.energy"] = (
                numbers
            )
        return truth
