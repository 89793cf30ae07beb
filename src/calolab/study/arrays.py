"""Events as Awkward Arrays, out and in."""

from typing import TYPE_CHECKING

import numpy as np

from calolab.errors import InputError
from calolab.events import Batch, Hits, Measured, Signals, join, under_prefix

if TYPE_CHECKING:
    import awkward as ak

_BATCH_EVENTS = 256


def to_awkward(batches: list[Batch], signals: Signals) -> "ak.Array":
    import awkward as ak

    def fields(batch: Batch) -> dict[str, np.ndarray]:
        hits = Hits(signals, batch.events["rows"], batch.rows)
        derived = zip(("energy", "x", "y", "z"), (hits.energy, *hits.positions), strict=True)
        # A channel called "energy" keeps its name, and so its own values.
        return {name: values.astype(np.float32) for name, values in derived} | batch.rows

    events = join(batch.events for batch in batches)
    record = {
        "number": events["number"],
        "truth": ak.zip(under_prefix("truth", events)),
        "hits": ak.unflatten(ak.zip(join(map(fields, batches))), events["rows"]),
    }
    hcal = {"hcal": events["measured.hcal"]} if "measured.hcal" in events else {}
    return ak.zip(record | hcal, depth_limit=1)


def measured_from(events: "ak.Array", signals: Signals) -> Measured:
    """Events with `hits` (x, y, z and the channels of `signals`) and perhaps an `hcal`."""
    import awkward as ak

    names = ("x", "y", "z", *signals.channels)
    fields = events["hits"].fields if "hits" in getattr(events, "fields", ()) else []
    if missing := [name for name in names if name not in fields]:
        raise InputError(f"the model needs hits with {', '.join(missing)}, which these events lack")
    if not len(events):
        raise InputError("there are no events")
    batches = []
    for start in range(0, len(events), _BATCH_EVENTS):
        hits = events["hits"][start : start + _BATCH_EVENTS]
        x, y, z, *channels = (ak.to_numpy(ak.flatten(hits[name])) for name in names)
        if not all(np.isfinite(values).all() and (values >= 0).all() for values in channels):
            raise InputError("signals must be finite and not negative")
        columns = {"cell": signals.layout.cells_at(x, y, z)} | dict(
            zip(names[3:], channels, strict=True)
        )
        batch = Hits(signals, ak.to_numpy(ak.num(hits)), columns)
        if (off := np.flatnonzero(columns["cell"] < 0)).size:
            place = ", ".join(f"{values[off[0]]:g}" for values in (x, y, z))
            raise InputError(f"the model is for {signals.layout}, and none is centred on ({place})")
        keys = batch.event * signals.layout.first_cells[-1] + columns["cell"]
        order = np.argsort(keys, kind="stable")
        if not np.diff(keys[order]).all():
            raise InputError("an event has two hits in one cell; add them up first")
        batches.append(Hits(signals, batch.counts, {n: v[order] for n, v in columns.items()}))
    values = join(batch.summary() for batch in batches)
    if "hcal" in events.fields:
        values["hcal"] = ak.to_numpy(events["hcal"]).astype(float)
    return Measured(_as_given(events, signals), values, lambda: batches)


def _as_given(events: "ak.Array", signals: Signals) -> Signals:
    """An array states no scales, but the channel that `energy` is proportional to shows its own."""
    import awkward as ak

    hits, scales = ak.flatten(events["hits"][:_BATCH_EVENTS]), dict(signals.scales)
    if "energy" in hits.fields and (energy := ak.to_numpy(hits["energy"])).any():
        for name in scales.keys() - {"energy"}:
            values = ak.to_numpy(hits[name])
            scale = float(values.sum(dtype=float) / energy.sum(dtype=float))
            if np.allclose(values, scale * energy, rtol=1e-4):
                scales[name] = scale
    return Signals(signals.layout, scales)
