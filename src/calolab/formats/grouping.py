"""Gathering a table with a row for each hit into whole events."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from calolab.errors import InputError
from calolab.events import Batch, Columns, join

MAX_ROWS_TO_MERGE = 100_000_000


def by_event(chunks: Iterable[Columns], repeated: str) -> Iterator[Batch]:
    """Each run of equal `event` numbers is an event, with that number as its `id`."""
    if repeated == "merge":
        chunks = _sorted(chunks)
    waiting: list[Columns] = []  # the last event may go on in the next chunk
    seen = []
    for chunk in chain((chunk for chunk in chunks if len(chunk["event"])), [None]):
        if chunk is None:
            whole, waiting = waiting, []
        else:
            others = np.flatnonzero(chunk["event"] != chunk["event"][-1])
            if not others.size and (not waiting or waiting[-1]["event"][-1] == chunk["event"][-1]):
                waiting.append(chunk)
                continue
            cut = others[-1] + 1 if others.size else 0
            whole = [*waiting, {name: values[:cut] for name, values in chunk.items()}]
            waiting = [{name: values[cut:] for name, values in chunk.items()}]
        if whole:
            rows = dict(whole[0]) if len(whole) == 1 else join(whole)
            event = rows.pop("event")
            starts = np.append(0, np.flatnonzero(event[1:] != event[:-1]) + 1)
            seen.append(event[starts])
            if repeated == "refuse":
                _require_once(seen if chunk is None else seen[-1:])
            yield Batch({"id": seen[-1], "rows": np.diff(starts, append=len(event))}, rows)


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
