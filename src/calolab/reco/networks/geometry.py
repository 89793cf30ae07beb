"""Cells as tensors: where they are, and which hits are neighbours."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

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


def find_neighbours(cells: Tensor, ragged: Ragged, shape: tuple[int, ...]) -> Tensor:
    """For each face (-x, +x, -y, +y, -z, +z) and hit, the number of the hit across it.

    Hits count from 1, and 0 is none. Sorted with one axis running fastest, neighbours along that
    are adjacent.
    """
    links, zero, indices = [], cells.new_zeros(1), cells.T.contiguous()
    for axis in range(3):
        key = ragged.event
        for other in [*(n for n in (2, 1, 0) if n != axis), axis]:
            key = key * (shape[other] + 1) + indices[other]
        # One more key, below all and next to none, keeps an event with no hits well formed.
        key, order = ragged.sort(torch.cat([zero - 2, key]))
        touch = (key[1:] - key[:-1] == 1).long()
        for hit, neighbour in ((order[1:], order[:-1]), (order[:-1], order[1:])):
            links.append(torch.zeros_like(order).scatter(0, hit, neighbour * touch)[1:])
    return torch.stack(links)


def across(values: Tensor, links: Tensor) -> Tensor:
    """Indexed by column of `values`, face and hit: the neighbours' values, or zero where none."""
    columns = pad(values.T, (1, 0)).unbind()
    return torch.stack(
        [column.index_select(0, links.flatten()).view_as(links) for column in columns]
    )
