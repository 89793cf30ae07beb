"""The readout stage: one pass over each sample's deposits serves all readouts."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.numpy import load_file, save_file

from calolab.events import Batch, Columns, Sample, Shard, join, with_prefix
from calolab.files import atomic
from calolab.readout import DEPOSIT_COLUMNS, Digitiser, Totals, read_totals
from calolab.resolution import Value
from calolab.streams import Streams
from calolab.study.executor import Executor
from calolab.study.progress import Advance
from calolab.study.scales import calibrate
from calolab.study.schema import Study
from calolab.study.showers import Shards, key_of
from calolab.study.workspace import Workspace


class Keep(IntEnum):
    """What is stored. Hits that are not are made again from the deposits when a method asks."""

    TOTALS = 0  # of each event, with no cells filled
    SHAPES = 1  # all that is known per event
    HITS = 2


class Request(NamedTuple):
    """`deposits` must include the readout's calibration sample."""

    study: Study
    readout: str
    deposits: dict[str, Shards]
    keep: Keep = Keep.HITS


@dataclass(frozen=True)
class _Product:
    """One readout of one sample."""

    digitiser: Digitiser = field(compare=False)
    deposits: Shards
    streams: Streams
    folder: Path
    keep: Keep

    def hits_of(self, deposits: Shard) -> Shard:
        return replace(deposits, folder=self.folder)

    @property
    def has_hits(self) -> bool:
        return all(self.hits_of(shard).exists for shard in self.deposits)

    @property
    def values_path(self) -> Path:
        return self.folder / f"{self.deposits[0].limit}.{self.keep.name.lower()}.safetensors"

    @property
    def exists(self) -> bool:
        return (self.keep < Keep.HITS and self.values_path.exists()) or self.has_hits

    def sample(self, executor: Executor) -> Sample:
        if self.keep == Keep.HITS or self.has_hits:
            return Sample.read(tuple(map(self.hits_of, self.deposits)))

        def digitise(shard: Shard) -> list[Batch]:
            return [self.digitiser.read(b, self.streams) for b in shard.batches(DEPOSIT_COLUMNS)]

        def batches() -> Iterator[Batch]:
            return (batch for part in executor.stream(digitise, self.deposits) for batch in part)

        events = _truth(self.deposits) | load_file(self.values_path)
        return Sample.of(self.digitiser.signals, events, batches)


@lru_cache(8)
def _truth(deposits: Shards) -> Columns:
    return join(shard.events() for shard in deposits)


@dataclass(frozen=True)
class ReadOut:
    """One readout's electron scale, and its samples with the keys of their hits and showers."""

    digitiser: Digitiser
    scale: dict[str, Value]
    products: dict[str, _Product]
    executor: Executor

    def samples(self) -> dict[str, Sample]:
        return {name: product.sample(self.executor) for name, product in self.products.items()}

    def key(self, sample: str) -> Any:
        product = self.products[sample]
        return product.folder.name, product.deposits[0].limit

    def showers(self, sample: str) -> str:
        return key_of(self.products[sample].deposits)[0]


def read_out(
    requests: Sequence[Request], workspace: Workspace, executor: Executor
) -> list[ReadOut]:
    readouts = [request.study.readouts[request.readout] for request in requests]
    wanted = [
        (request.study, readout, request.deposits[readout.calibration_sample])
        for request, readout in zip(requests, readouts, strict=True)
    ]
    outcomes = []
    for request, (digitiser, scale, key) in zip(
        requests, calibrate(wanted, workspace, executor), strict=True
    ):
        keep = max(
            request.keep, Keep.TOTALS if digitiser.response.readout.is_additive else Keep.SHAPES
        )
        products = {
            name: _Product(
                digitiser,
                shards,
                request.study.source(name).streams,
                workspace.stage("hits", key, shards[0].folder.name),
                keep,
            )
            for name, shards in request.deposits.items()
        }
        outcomes.append(ReadOut(digitiser, scale, products, executor))
    missing: dict[Shards, list[_Product]] = {}
    for product in dict.fromkeys(p for outcome in outcomes for p in outcome.products.values()):
        if not product.exists:
            missing.setdefault(product.deposits, []).append(product)
    if missing:
        events = sum(shards[0].limit for shards in missing)
        with executor.track(f"Reading out {events:,} showers", events) as advance:
            for deposits, own in missing.items():
                _make(deposits, own, executor, advance)
    return outcomes


def _make(deposits: Shards, products: list[_Product], executor: Executor, advance: Advance) -> None:
    stored = [product for product in products if product.keep == Keep.HITS]
    unstored = [p for p in products if p.folder not in {other.folder for other in stored}]
    shaped, summed = ([p for p in unstored if p.keep == k] for k in (Keep.SHAPES, Keep.TOTALS))
    totals, streams = Totals([p.digitiser.response for p in summed]), products[0].streams

    def values(batch: Batch) -> list[Columns]:
        read = (product.digitiser.read(batch, streams).events for product in shaped)
        sums = read_totals([p.digitiser for p in summed], totals.of(batch), batch, streams)
        return [
            *(
                {name: v for name, v in events.items() if name not in batch.events}
                for events in read
            ),
            *(with_prefix("measured", columns) for columns in sums),
        ]

    def read_shard(shard: Shard) -> list[Columns]:
        with ExitStack() as files:
            writers = [
                (p.digitiser, files.enter_context(hits.writer(p.digitiser.signals.to_json())))
                for p in stored
                if not (hits := p.hits_of(shard)).exists
            ]
            whole, parts = replace(shard, limit=shard.stop), []
            for batch in whole.batches(DEPOSIT_COLUMNS) if writers or unstored else ():
                for digitiser, add in writers:
                    add(digitiser.read(batch, streams))
                parts.append(values(batch))
        advance(len(shard))
        return [join(own) for own in zip(*parts, strict=True)]

    by_shard = executor.map(read_shard, deposits)
    for product, parts in zip(shaped + summed, zip(*by_shard, strict=True), strict=True):
        with atomic(product.values_path) as scratch:
            save_file({n: v[: deposits[0].limit] for n, v in join(parts).items()}, scratch)
