"""`hitnet`: a small network on each hit and its neighbours, pooled into a correction of the sum.

Every input is the same for a shower's mirror images and with x and y exchanged, so none of that
has to be learnt.
"""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import huber_loss, softplus

from calolab.events import Signals
from calolab.reco.linearise import fit_linearisation
from calolab.reco.networks.geometry import Input, Positions, across, find_neighbours
from calolab.reco.networks.network import Features, Network, Standardise, Truth, dense
from calolab.reco.networks.ragged import Ragged
from calolab.reco.recipes import HitNet

_POOLS = 3  # hits weighted with E, sqrt(E) and 1
_HEAD = 96
_DRAWN_HITS = 400
_SUM, _HCAL = 0, 1  # the first columns of the per-event features, in MeV


def _draw_hits(
    inputs: Tensor, weights: Tensor, sums: Tensor, ragged: Ragged
) -> tuple[Tensor, Tensor, Ragged]:
    """A few hundred hits of each event, reweighted so that every pooled sum keeps its mean.

    This is for training only. Most hits are soft and alike, so it saves much and costs little.
    """
    shares = (weights * ragged.spread(1 / (sums + 1e-6))).sum(1)
    chance = (shares * (_DRAWN_HITS / _POOLS)).clamp(max=1)
    kept = (torch.rand_like(chance) < chance).nonzero()[:, 0]
    counts = torch.bincount(ragged.event[kept], minlength=len(sums))
    return inputs.index_select(0, kept), weights[kept] / chance[kept, None], Ragged(counts)


class Net(Network):
    gives_sigma: ClassVar[bool] = True
    gradient_limit: ClassVar[float | None] = 3.0
    live: Tensor
    scales: Tensor
    line: Tensor
    widening: Tensor

    def __init__(self, recipe: HitNet, signals: Signals, hits_per_event: float) -> None:
        super().__init__()
        size = int(np.searchsorted([100, 1000], hits_per_event))
        width = recipe.width
        self.batch = recipe.batch or (128, 32, 32)[size]
        self.epochs = recipe.epochs or (30, 40, 20)[size]
        self.huber, self.shape, channels = recipe.huber, signals.layout.shape, len(signals.channels)
        per_hit, per_event = 3 * channels + 18, 2 * channels + 6
        self.positions = Positions(signals.layout)
        self.hit_scale, self.event_scale = Standardise(per_hit), Standardise(per_event)
        self.first, self.second = nn.Linear(per_hit, width), nn.Linear(width, width)
        self.linear = nn.Linear(_POOLS * width + channels + 1, 1, bias=False)
        self.head = dense(_POOLS * width + per_event, _HEAD, _HEAD, 3, activation=nn.SiLU)
        for parameter in (self.linear.weight, *self.head[-1].parameters()):
            nn.init.zeros_(parameter)  # training starts from the calibrated sum
        self.register_buffer("live", torch.arange(self.shape[2]))
        # Typical hit, sum's factor, lowest energy scale, stochastic term; then the means of the
        # pools' weights and the channels' sums.
        self.register_buffer("scales", torch.ones(4 + _POOLS + channels))
        self.register_buffer("line", torch.tensor([0.0, 1.0]))
        self.register_buffer("widening", torch.ones(()))

    def adapt(self, sample: Input, truth: Truth) -> None:
        energy = sample.energies[:, :1]
        # Layers that a sampling readout leaves dark do not part their neighbours.
        self.live.copy_(self._layer_ranks(sample.cells[:, 2]))
        total, lit = sample.ragged.sum(energy)[:, 0], energy[energy > 0]
        factor, floor = total @ truth.target / (total @ total), 0.05 * truth.beam.mean()
        stochastic = ((factor * total - truth.target) ** 2 / truth.beam.clamp(floor)).mean().sqrt()
        self.scales[:4] = torch.stack(
            [lit.kthvalue(len(lit) // 4 + 1).values, factor, floor, stochastic + 1e-3]
        )
        sums = sample.ragged.sum(torch.cat([self._pool_weights(energy), sample.energies], 1))
        self.scales[4:] = sums.mean(0).clamp(1e-6)
        features = self.features(sample)
        self.hit_scale.adapt(features.hits[0])
        self.event_scale.adapt(features.events[:, 2 + len(self.scales[4:]) :])

    def _layer_ranks(self, layers: Tensor) -> Tensor:
        """Dark layers get ranks of their own beyond the lit ones, should a hit ever fall there."""
        dark = torch.bincount(layers, minlength=self.shape[2]) == 0
        return dark.long().argsort(stable=True).argsort()

    def _pool_weights(self, energy: Tensor) -> Tensor:
        return torch.cat([energy, energy.sqrt(), torch.ones_like(energy)], 1)

    def _profile(self, layer: Tensor, amounts: Tensor, ragged: Ragged) -> Tensor:
        """For each hit: the sums and hit counts of its layer, the one before and the one behind,
        and the share of the signal that comes before it."""
        events, depth = ragged.counts.shape[0], self.shape[2] + 2
        slot = ragged.event * depth + layer + 1
        amounts = torch.cat([amounts, torch.ones_like(amounts[:, :1])], 1)
        sums = amounts.new_zeros(events * depth, amounts.shape[1])
        sums = sums.scatter_add(0, slot[:, None].expand_as(amounts), amounts).view(
            events, depth, -1
        )
        so_far, logs = sums[:, :, :1].cumsum(1), torch.log1p(sums)
        table = torch.cat(
            [logs, logs.roll(1, 1), logs.roll(-1, 1), so_far / (so_far[:, -1:] + 1)], 2
        )
        return table.flatten(0, 1).index_select(0, slot)

    def features(self, given: Input) -> Features:
        cells, energies, hcal, ragged = given
        soft, energy = self.scales[0], energies[:, :1]
        ranked = torch.cat([cells[:, :2], self.live[cells[:, 2:]]], 1)
        links = find_neighbours(ranked, ragged.event, self.shape)
        sides = [across(energies, links[side]) for side in range(6)]
        beside, along = sides[0] + sides[1] + sides[2] + sides[3], sides[4] + sides[5]
        near = beside + along
        wider = torch.stack([across(near[:, :1], links[side]) for side in range(6)]).sum(0)

        position = self.positions(cells)
        sums = ragged.sum(torch.cat([self._pool_weights(energy), energies], 1))
        total = sums[:, :1]
        centre = ragged.sum(energy * position) / (total + 1e-6)
        offset = position - ragged.spread(centre)
        radius2 = offset[:, :1] ** 2 + offset[:, 1:2] ** 2
        x, y, z = position[:, :1].abs(), position[:, 1:2].abs(), position[:, 2:]
        pitch, size = self.positions.table[0, 3], torch.log1p(total / soft)
        amounts = torch.cat([energies, near, sides[4][:, :1], sides[5][:, :1], wider], 1)
        per_hit = [
            torch.log1p(amounts / soft),
            self._profile(ranked[:, 2], energy / soft, ragged),
            energies[:, 1:] / (energies[:, 1:] + energy + soft),
            (links != 0).sum(0)[:, None],
            torch.log1p(radius2 / pitch**2),
            torch.maximum(x, y),
            torch.minimum(x, y),
            z,
            torch.log1p(z.abs() / pitch),
            torch.asinh(offset[:, 2:] / (5 * pitch)),
            torch.log((energy + soft) / (ragged.spread(total) + soft)),
            ragged.spread(size),
        ]
        widths = ragged.sum(energy * torch.cat([radius2, offset[:, 2:] ** 2], 1)) / (total + 1e-6)
        behind = hcal[:, None]
        per_event = [
            torch.log1p(
                sums[:, 2:]
                / torch.cat([torch.ones_like(total), soft * torch.ones_like(sums[:, 3:])], 1)
            ),
            sums[:, 3:] / (total + 10 * soft),
            centre[:, 2:],
            (widths + 1e-6).sqrt(),
            torch.log1p(behind.clamp(0) / self.scales[2]),
            behind.clamp(0) / (behind.clamp(0) + total + soft),
        ]
        hits = (torch.cat([part.float() for part in per_hit], 1).half(), energy)
        return Features(hits, torch.cat([total, behind, sums, *per_event], 1))

    def forward(self, features: Features, ragged: Ragged) -> Tensor:
        inputs, energy = features.hits
        _, factor, floor, stochastic = self.scales[:4]
        means, events = self.scales[4:], features.events
        total, sums = events[:, _SUM], events[:, 2 : 2 + len(means)]
        weights = self._pool_weights(energy)
        if self.training and len(weights) > 2 * _DRAWN_HITS * len(total):
            inputs, weights, ragged = _draw_hits(inputs, weights, sums[:, :_POOLS], ragged)
        # Standardising the weights, not the hits, saves two passes over them.
        matrix = self.first.weight / self.hit_scale.spread
        state = torch.addmm(
            self.first.bias - matrix @ self.hit_scale.mean, inputs.float(), matrix.T
        )
        pooled = ragged.pool(weights, self.second(state.relu_()).relu_())

        averages = (pooled / (sums[:, :_POOLS, None] + 1e-3)).flatten(1)
        overall = self.event_scale(events[:, 2 + len(means) :])
        scale, shift, width = self.head(torch.cat([averages, overall], 1)).unbind(1)
        extensive = torch.cat(
            [(pooled / means[:_POOLS, None]).flatten(1), (sums / means)[:, _POOLS - 1 :]], 1
        )
        spread = stochastic * (factor * total + events[:, _HCAL].clamp(0) + floor).sqrt()
        typical = stochastic * (20 * floor).sqrt()
        found = (
            factor * total * (1 + 0.1 * scale)
            + spread * shift
            + typical * self.linear(extensive)[:, 0]
        )
        sigma = self.widening * spread.detach() * (softplus(width) + 0.01)
        return torch.stack([self.line[0] + self.line[1] * found, sigma], 1)

    def losses(self, output: Tensor, features: Features, truth: Truth) -> tuple[Tensor, Tensor]:
        """Huber on the error over sqrt(E), and a Laplace likelihood that trains the error alone."""
        (found, sigma), (_, _, floor, stochastic) = output.unbind(1), self.scales[:4]
        error = found + features.events[:, _HCAL] - truth.beam
        pull = error / (0.5 * stochastic * truth.beam.clamp(floor).sqrt())
        fit = huber_loss(pull, torch.zeros_like(pull), reduction="none", delta=self.huber)
        return fit + 0.1 * (error.detach().abs() / sigma + sigma.log()), fit

    def finish(self, output: Tensor, features: Features, truth: Truth, unseen: int) -> None:
        """Make the response linear, and the error cover 68% of the unseen events."""
        found, wanted = output[:, 0], truth.beam - features.events[:, _HCAL]
        line = fit_linearisation(*(v.double().cpu().numpy() for v in (found, wanted, truth.beam)))
        self.line.copy_(torch.tensor(line))
        error = self.line[0] + self.line[1] * found - wanted
        self.widening.copy_((error.abs() / output[:, 1])[:unseen].quantile(0.6827))
