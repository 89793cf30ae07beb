"""Random streams keyed by event, so that no result depends on workers, shards or order."""

import zlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Streams:
    """The source of all randomness in one sample."""

    seed: int
    sample: str

    def generator(self, purpose: str, event: int) -> np.random.Generator:
        key = (zlib.crc32(self.sample.encode()), zlib.crc32(purpose.encode()), event)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def key(self, purpose: str) -> int:
        """A number that all samples of the seed share, for what belongs to the detector."""
        return int(Streams(self.seed, "").generator(purpose, 0).integers(2**63))
