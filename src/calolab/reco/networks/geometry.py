"""Cells as tensors: where they are, and which hits are neighbours."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from calolab.events import CellLayout, Hits
from calolab.reco.networks.ragged import Ragged


class Input(NamedTuple):
    """`cells` has each hit's column, row and layer, and `energies` its channels in MeV."""

    cells: Tensor
    energies: Tensor
    hcal: Tensor
    ragged: Ragged


def as_input(hits: Hits, hcal: np.ndarray, device: torch.device) -> Input:
    cells, counts = (
        torch.tensor(a, dtype=torch.long, device=device) for a in (hits.indices, hits.counts)
    )
    energies, behind = (
        torch.tensor(a, dtype=torch.float, device=device) for a in (hits.calibrated, hcal)
    )
    return Input(cells, energies, behind, Ragged(counts, hits.counts.tolist()))


class Positions(nn.Module):
    """Cell centres in mm."""

    table: Tensor

    def __init__(self, layout: CellLayout) -> None:
        super().__init__()
        self.register_buffer("table", torch.tensor(layout.layers, dtype=torch.float), False)

    def forward(self, cells: Tensor) -> Tensor:
        layer = self.table.index_select(0, cells[:, 2])
        return torch.cat([layer[:, :2] + layer[:, 3:] * cells[:, :2], layer[:, 2:3]], 1)


def find_neighbours(cells: Tensor, event: Tensor, shape: tuple[int, ...]) -> Tensor:
    """For each hit, the row of the hit across each face (-x, +x, -y, +y, -z, +z), less its own.

    Zero stands for none. Sorted with one axis running fastest, neighbours along it are adjacent.
    """
    links, zero = [], cells.new_zeros(1)
    for axis in range(3):
        key = event
        for other in ((axis + 2) % 3, (axis + 1) % 3, axis):
            key = key * (shape[other] + 1) + cells[:, other]
        # One more key, below all and next to none, keeps an event with no hits well formed.
        key, order = torch.sort(torch.cat([key + 2, zero]))
        step = (order[1:] - order[:-1]) * (key[1:] - key[:-1] == 1)
        for shift in (torch.cat([zero, -step]), torch.cat([step, zero])):
            links.append(torch.zeros_like(shift).scatter(0, order, shift)[:-1])
    return torch.stack(links)


def across(values: Tensor, links: Tensor) -> Tensor:
    """The values of the hits that one row of `find_neighbours` points to; zero where none."""
    rows = torch.arange(links.shape[0], device=links.device) + links
    return values.index_select(0, rows) * (links != 0)[:, None]
