"""A sample's features on disk, made once from its shards and then read in any order."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch

from calolab.events import Sample
from calolab.reco.networks.inference import inputs
from calolab.reco.networks.network import Features, Network, Truth
from calolab.reco.networks.ragged import Ragged


class Spool(ExitStack):
    """Memory holds only what is per event. The files have no name, so none outlives a kill."""

    def __init__(self, folder: Path | None, device: torch.device) -> None:
        super().__init__()
        self._folder, self._device = folder, device
        self._files: list[Any] = []

    @torch.no_grad()
    def fill(
        self,
        network: Network,
        sample: Sample,
        held_out: np.ndarray,
        advance: Callable[[float], None],
    ) -> None:
        events: list[torch.Tensor] = []
        counts: list[int] = []
        whole = torch.tensor(
            np.isin(np.arange(len(sample.measured)), held_out), device=self._device
        )
        for given in inputs(sample.measured, 256, self._device):
            own = whole[len(counts) : len(counts) + len(given.hcal)]
            features, ragged = network.thinned(network.features(given), given.ragged, own)
            if not self._files:
                self._files = [
                    self.enter_context(tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
                    for _ in features.hits
                ]
            arrays = [rows.contiguous().cpu().numpy() for rows in features.hits]
            for file, array in zip(self._files, arrays, strict=True):
                file.write(array.data)
            events.append(features.events)
            counts += ragged.sizes
            advance(len(given.hcal))
        self._layouts = [(array.shape[1], array.dtype) for array in arrays]
        self._counts = np.array(counts)
        self._starts = np.cumsum(counts) - self._counts
        self.events = torch.cat(events)
        energies = (sample.beam_energy, sample.target)
        self.truth = Truth(
            *(torch.tensor(e, dtype=torch.float, device=self._device) for e in energies)
        )

    def read(self, chosen: np.ndarray) -> tuple[Features, Ragged, Truth]:
        counts, hits = self._counts[chosen], []
        for file, (columns, dtype) in zip(self._files, self._layouts, strict=True):
            rows, filled = np.empty((counts.sum(), columns), dtype), 0
            for start, count in zip(self._starts[chosen].tolist(), counts.tolist(), strict=True):
                if count:
                    file.seek(start * columns * dtype.itemsize)
                    file.readinto(rows[filled : filled + count].data)
                    filled += count
            hits.append(torch.from_numpy(rows).to(self._device))
        index = torch.from_numpy(chosen).to(self._device)
        truth = Truth(*(energy[index] for energy in self.truth))
        ragged = Ragged(torch.from_numpy(counts).to(self._device))
        return Features(tuple(hits), self.events[index]), ragged, truth
