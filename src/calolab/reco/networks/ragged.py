"""The hits of several events in one tensor, with no padding."""

from functools import cached_property

import torch
from torch import Tensor

_MANY_HITS = 200  # per event; from here a CPU is quicker at one product per event


class Ragged:
    """Which rows belong to which event."""

    def __init__(self, counts: Tensor, sizes: list[int] | None = None) -> None:
        """`sizes` are the same counts; giving them saves waiting for a GPU."""
        self.counts = counts
        self.sizes: list[int] = sizes or counts.tolist()

    @cached_property
    def event(self) -> Tensor:
        return torch.repeat_interleave(self.counts, output_size=sum(self.sizes))

    @property
    def _one_by_one(self) -> bool:
        return not self.counts.is_cuda and sum(self.sizes) > _MANY_HITS * len(self.sizes)

    def sum(self, values: Tensor) -> Tensor:
        if self._one_by_one:
            return torch.stack([part.sum(0) for part in values.split(self.sizes)])
        return values.new_zeros(len(self.sizes), values.shape[1]).index_add(0, self.event, values)

    def pool(self, weights: Tensor, values: Tensor) -> Tensor:
        """Per event, the sum of each column of `values` under each column of `weights`."""
        if self._one_by_one:
            parts = zip(weights.split(self.sizes), values.split(self.sizes), strict=True)
            return torch.stack([weight.T @ value for weight, value in parts])
        products = (weights[:, :, None] * values[:, None]).flatten(1)
        return self.sum(products).unflatten(1, (weights.shape[1], -1))

    def sort(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """As `torch.sort`, which on a CPU is several times slower than NumPy."""
        if keys.is_cuda:
            return torch.sort(keys)
        order = torch.from_numpy(keys.numpy().argsort(kind="stable"))
        return keys.index_select(0, order), order

    def spread(self, per_event: Tensor) -> Tensor:
        return per_event.index_select(0, self.event)


class OneEvent(Ragged):
    """A single event of any size, in operations that ONNX has."""

    def __init__(self, hits: Tensor) -> None:
        self.event = torch.zeros_like(hits[:, 0], dtype=torch.long)
        self.counts = torch.ones_like(self.event).sum(0, keepdim=True)

    def sum(self, values: Tensor) -> Tensor:
        return values.sum(0, keepdim=True)

    def pool(self, weights: Tensor, values: Tensor) -> Tensor:
        return (weights[:, :, None] * values[:, None]).sum(0, keepdim=True)

    def sort(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        return torch.sort(keys)
