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
from calolab.readout import Binner, Digitiser, Totals, read_totals
from calolab.streams import Streams
from calolab.study.executor import Executor
from calolab.study.progress import Advance
from calolab.study.scales import Scale, calibrate
from calolab.study.schema import Study
from calolab.study.showers import Shards, key_of
from calolab.study.workspace import Workspace


class Keep(IntEnum):
    """What is stored. Hits that are not are made again from the deposits when a method asks."""

    TOTALS = 0  # of each event, with no cells filled
    SHAPES = 1  # all that is known per event
    HITS = 2


class Request(NamedTuple):
    """`deposits` must include the readout's electrons, or for imported hits the training sample."""

    study: Study
    readout: str
    deposits: dict[str, Shards]
    keep: Keep = Keep.HITS


@dataclass(frozen=True)
class _Product:
    """One readout of one sample."""

    reader: Digitiser | Binner = field(compare=False)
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
            return [self.reader.read(b, self.streams) for b in shard.batches()]

        def batches() -> Iterator[Batch]:
            return (batch for part in executor.stream(digitise, self.deposits) for batch in part)

        events = _truth(self.deposits) | load_file(self.values_path)
        return Sample.of(self.reader.signals, events, batches)


@lru_cache(8)
def _truth(deposits: Shards) -> Columns:
    return join(shard.events() for shard in deposits)


@dataclass(frozen=True)
class ReadOut:
    """One readout's electron scale, and its samples with the keys of their hits and showers."""

    reader: Digitiser | Binner
    scales: dict[str, Scale]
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
    wanted = [(one.study, one.study.readouts[one.readout], one.deposits) for one in requests]
    outcomes = []
    for request, (reader, scales, key) in zip(
        requests, calibrate(wanted, workspace, executor), strict=True
    ):
        is_additive = isinstance(reader, Digitiser) and reader.readout.is_additive
        keep = max(request.keep, Keep.TOTALS if is_additive else Keep.SHAPES)
        products = {
            name: _Product(
                reader,
                shards,
                request.study.streams(name),
                workspace.stage("hits", key, shards[0].folder.name, request.study.seed),
                keep,
            )
            for name, shards in request.deposits.items()
        }
        outcomes.append(ReadOut(reader, scales, products, executor))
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
    chains = [p.reader.chains[0] for p in summed if isinstance(p.reader, Digitiser)]
    totals, streams = Totals([chain.response for chain in chains]), products[0].streams

    def values(batch: Batch) -> list[Columns]:
        read = (product.reader.read(batch, product.streams).events for product in shaped)
        sums = read_totals(chains, totals.of(batch), batch, streams)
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
                (p, files.enter_context(hits.writer(p.reader.signals.to_json())))
                for p in stored
                if not (hits := p.hits_of(shard)).exists
            ]
            whole, parts = replace(shard, limit=shard.stop), []
            for batch in whole.batches() if writers or unstored else ():
                for product, add in writers:
                    add(product.reader.read(batch, product.streams))
                parts.append(values(batch))
        advance(len(shard))
        return [join(own) for own in zip(*parts, strict=True)]

    by_shard = executor.map(read_shard, deposits)
    for product, parts in zip(shaped + summed, zip(*by_shard, strict=True), strict=True):
        with atomic(product.values_path) as scratch:
            save_file({n: v[: deposits[0].limit] for n, v in join(parts).items()}, scratch)
