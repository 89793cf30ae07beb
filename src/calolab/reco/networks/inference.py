"""Running a trained network over a sample."""

from collections.abc import Iterator

import numpy as np
import torch

from calolab.errors import InputError
from calolab.events import Columns, Measured, Signals
from calolab.reco.base import Estimate
from calolab.reco.networks.geometry import Input, as_input
from calolab.reco.networks.network import Network
from calolab.reco.recipes import Recipe

HITS_PER_EVENT = "hits_per_event"  # stored beside the weights, since a network's size may follow it


def choose_device(recipe: Recipe) -> torch.device:
    if recipe.device == "cuda" and not torch.cuda.is_available():
        raise InputError('device is "cuda", but PyTorch finds no GPU')
    return torch.device("cuda" if recipe.device != "cpu" and torch.cuda.is_available() else "cpu")


def restore(recipe: Recipe, parameters: Columns, signals: Signals) -> Network:
    with torch.random.fork_rng(devices=[]):  # building draws weights; the caller's stream stays
        network = recipe.build(signals, float(parameters[HITS_PER_EVENT]))
    network.load_state_dict({name: torch.tensor(parameters[name]) for name in network.state_dict()})
    return network.eval()


def inputs(measured: Measured, events: int, device: torch.device) -> Iterator[Input]:
    """The sample in order, at most `events` at a time."""
    start, hcal = 0, measured.hcal
    for batch in measured.hits():
        for hits in batch.split(events):
            yield as_input(hits, hcal[start : start + len(hits.counts)], device)
            start += len(hits.counts)


@torch.no_grad()
def predict(recipe: Recipe, parameters: Columns, measured: Measured) -> Estimate:
    """Always in single precision, and on a CPU if the GPU that it was trained on is not there."""
    device = choose_device(recipe) if torch.cuda.is_available() else torch.device("cpu")
    network = restore(recipe, parameters, measured.signals).to(device)
    parts = [
        network(network.features(given), given.ragged).cpu().numpy()
        for given in inputs(measured, network.batch, device)
    ]
    output = np.concatenate(parts, dtype=float)
    return Estimate(output[:, 0] + measured.hcal, output[:, 1] if network.gives_sigma else None)
