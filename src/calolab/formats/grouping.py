"""Gathering a table with a row for each hit into whole events."""

from collections.abc import Iterable, Iterator

import numpy as np

from calolab.errors import InputError
from calolab.events import Batch, Columns, join

MAX_ROWS_TO_MERGE = 100_000_000
_LOOKED_AT = 10_000


def by_event(chunks: Iterable[Columns], repeated: str) -> Iterator[Batch]:
    """Each run of equal `event` numbers is an event, with that number as its `id`."""
    seen = []
    for rows in _whole_events(_sorted(chunks) if repeated == "merge" else chunks):
        event = rows.pop("event")
        starts = np.append(0, np.flatnonzero(event[1:] != event[:-1]) + 1)
        seen.append(event[starts])
        if repeated == "refuse":
            _require_once(seen[-1:])
        yield Batch({"id": seen[-1], "rows": np.diff(starts, append=len(event))}, rows)
    if repeated == "refuse" and seen:
        _require_once(seen)


def _whole_events(chunks: Iterable[Columns]) -> Iterator[Columns]:
    """The chunks cut anew, with only the events at their ends being copied."""
    waiting: list[Columns] = []
    for chunk in chunks:
        event = chunk["event"]
        if not len(event):
            continue
        first = _run(event, waiting[-1]["event"][-1]) if waiting else 0
        last = max(len(event) - _run(event[::-1], event[-1]), first)
        head, middle, tail = (
            {name: values[start:stop] for name, values in chunk.items()}
            for start, stop in ((0, first), (first, last), (last, None))
        )
        waiting += [head] * bool(first)
        if first < len(event):
            yield from ([join(waiting)] if waiting else []) + [middle] * (last > first)
            waiting = [tail]
    if waiting:
        yield join(waiting)


def _run(values: np.ndarray, value: float) -> int:
    """How many at the start are equal to `value`."""
    for start in range(0, len(values), _LOOKED_AT):
        if (differs := values[start : start + _LOOKED_AT] != value).any():
            return start + int(differs.argmax())
    return len(values)


def _require_once(numbers: list[np.ndarray]) -> None:
    distinct, counts = np.unique(np.concatenate(numbers), return_counts=True)
    if counts.max() > 1:
        raise InputError(
            f"the rows of event {distinct[counts.argmax()]:.15g} are not together. "
            'Set repeated_events to "merge" if they are unsorted, or "separate" if runs were joined'
        )


def _sorted(chunks: Iterable[Columns]) -> list[Columns]:
    parts, rows = [], 0
    for chunk in chunks:
        parts.append(chunk)
        if (rows := rows + len(chunk["event"])) > MAX_ROWS_TO_MERGE:
            raise InputError(
                f"over {MAX_ROWS_TO_MERGE:,} rows are too many to merge; sort them by event"
            )
    if not parts:
        return []
    table = join(parts)
    order = np.argsort(table["event"], kind="stable")
    return [{name: values[order] for name, values in table.items()}]


def with_truth(batches: Iterable[Batch], truth: Columns, with_hits: np.ndarray) -> Iterator[Batch]:
    """Join a table that has an `id`. Events with no hit stay, or the tails would lack them."""
    order = np.argsort(truth["id"], kind="stable")
    ids = truth["id"][order]
    if len(twice := ids[1:][ids[1:] == ids[:-1]]):
        raise InputError(f"the truth has several rows for event {twice[0]:.15g}")
    if len(unknown := np.setdiff1d(with_hits, ids)):
        raise InputError(f"the truth has no row for event {unknown[0]:.15g}")
    empty, last = np.setdiff1d(ids, with_hits), with_hits.max(initial=-1)
    for events, rows in batches:
        highest = events["id"].max()
        due, empty = np.split(
            empty, [len(empty) if highest == last else np.searchsorted(empty, highest)]
        )
        places = np.searchsorted(np.maximum.accumulate(events["id"]), due)
        found = order[np.searchsorted(ids, np.insert(events["id"], places, due))]
        joined = {name: values[found] for name, values in truth.items()}
        yield Batch(joined | {"rows": np.insert(events["rows"], places, 0)}, rows)


def merged_by_cell(batch: Batch, channels: Iterable[str]) -> Batch:
    """Rows of one event with the same `cell_id` become one hit, at their centre of gravity."""
    rows, counts = dict(batch.rows), batch.events["rows"]
    event, cell = (
        np.repeat(np.arange(len(counts)), counts),
        np.unique(rows.pop("cell_id"), return_inverse=True)[1],
    )
    key = (event * (rows.get("section", cell[:0]).max(initial=0) + 1) + rows.get("section", 0)) * (
        len(cell) + 1
    ) + cell
    _, first, hit = np.unique(key, return_index=True, return_inverse=True)
    weight = np.abs(rows["energy"]) + 1e-20
    merged = {name: values[first] for name, values in rows.items()}
    merged |= {name: np.bincount(hit, rows[name]) for name in channels}
    merged |= {
        axis: np.bincount(hit, rows[axis] * weight) / np.bincount(hit, weight) for axis in "xyz"
    }
    return Batch(batch.events | {"rows": np.bincount(event[first], minlength=len(counts))}, merged)
