"""The papers' networks beside plain forms of the same shape, in training steps on real showers.

python benchmarks/networks.py [--steps N]
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from calolab.reco import METHODS
from calolab.reco.networks.geometry import Input
from calolab.reco.networks.inference import choose_device, inputs
from calolab.reco.networks.network import Network, Truth, dense
from calolab.reco.networks.training import step
from calolab.study.executor import Executor
from calolab.study.hits import Request, read_out
from calolab.study.reading import read_table
from calolab.study.showers import simulate_samples
from calolab.study.simulation import Simulation
from calolab.study.workspace import Workspace

PADDED_HITS = 245


class DenseResNet(nn.Module):
    """Our layers, as PyTorch runs them by default on the whole grid."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, given: Input) -> Tensor:
        network, features = self.network, self.network.features(given)
        cells, values = features.hits
        pooled = network.body(network.dense_stem(cells.long(), values, given.ragged))
        return network.last(
            torch.cat([network.dropout(pooled.mean((2, 3, 4))), features.events], 1)
        )


class PaddedParticleNet(nn.Module):
    """Every event has 245 hits, and every hit 50 edges."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.features, sizes = network.features, ((4, 32), (32, 32), (32, 64))
        self.blocks = nn.ModuleList(
            nn.Sequential(
                *(nn.Linear(2 * inputs, width, bias=False), nn.BatchNorm1d(width), nn.ReLU(True)),
                *(nn.Linear(width, width, bias=False), nn.BatchNorm1d(width), nn.ReLU(True)),
            )
            for inputs, width in sizes
        )
        self.shortcuts = nn.ModuleList(nn.Linear(*size) for size in sizes)
        self.head = dense(64, 128, 64, 1, dropout=0.3)

    def forward(self, given: Input) -> Tensor:
        events = self.features(given).hits[0].split(given.ragged.sizes)
        state = torch.stack([nn.functional.pad(e, (0, 0, 0, PADDED_HITS - len(e))) for e in events])
        real = torch.arange(PADDED_HITS, device=state.device) < given.ragged.counts[:, None]
        first = PADDED_HITS * torch.arange(len(state), device=state.device)[:, None, None]
        for block, shortcut in zip(self.blocks, self.shortcuts, strict=True):
            distance = torch.cdist(state.detach(), state.detach()).masked_fill(~real[:, None], 1e9)
            index = first + distance.topk(50, largest=False).indices
            others = state.flatten(0, 1).index_select(0, index.flatten()).unflatten(0, index.shape)
            own = state[:, :, None].expand_as(others)
            messages = block(torch.cat([own, others - own], 3).flatten(0, 2))
            state = (messages.unflatten(0, index.shape).mean(2) + shortcut(state)).relu()
        return self.head((state * real[..., None]).sum(1) / real.sum(1, keepdim=True).clamp(1))


def rate(train: Callable[[Input], object], batches: Sequence[Input]) -> float:
    """Events per second, after a first batch to warm up on."""
    train(batches[0])
    start = time.perf_counter()
    for batch in batches[1:]:
        float(train(batch))  # waits for a GPU
    return sum(len(batch.hcal) for batch in batches[1:]) / (time.perf_counter() - start)


def compare(preset: str, kind: str, plain_form: type[nn.Module], steps: int, folder: str) -> None:
    study, recipe = Simulation.read(read_table(preset)), METHODS[kind].read({"method": kind})
    workspace, executor = Workspace(f"{folder}/{preset}"), Executor(progress=False)
    workspace.claim()
    events, device = recipe.batch * (steps + 1), choose_device(recipe)
    deposits = simulate_samples(study, {"test": events, "electrons": 4}, workspace, executor)
    (hits,) = read_out([Request(study, next(iter(study.readouts)), deposits)], workspace, executor)
    measured = hits.samples()["test"].measured
    whole, _ = measured.some_hits(events)
    batches = list(inputs(replace(measured, batches=lambda: [whole]), recipe.batch, device))
    truth = Truth(*[torch.full((recipe.batch,), 5000.0, device=device)] * 2)

    def built() -> Network:
        network = recipe.build(measured.signals, 0).to(device)
        with torch.no_grad():
            network.adapt(batches[0], truth)
        return network

    ours, plain = built(), plain_form(built()).to(device)
    optimisers = [torch.optim.AdamW(net.parameters(), 1e-4, fused=True) for net in (ours, plain)]

    def plain_step(batch: Input) -> Tensor:
        optimisers[1].zero_grad()
        loss = (plain(batch) - 1).square().mean()
        loss.backward()
        optimisers[1].step()
        return loss.detach()

    fast = rate(lambda b: step(ours, optimisers[0], ours.features(b), b.ragged, truth), batches)
    slow = rate(plain_step, batches[:3])  # its cost does not depend on the events
    print(
        f"{kind} on {device.type}: {fast:.1f} events/s, plain {slow:.2f}: {fast / slow:.1f} times"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3)
    steps = parser.parse_args().steps
    with tempfile.TemporaryDirectory() as folder:
        compare("pbwo4", "resnet3d", DenseResNet, steps, folder)
        compare("crilin", "particlenet", PaddedParticleNet, 4 * steps, folder)


if __name__ == "__main__":
    main()
