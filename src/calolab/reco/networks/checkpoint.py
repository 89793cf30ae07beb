"""All that a training needs to go on exactly where it was."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from torch import nn

from calolab.files import save_arrays


@dataclass
class Progress:
    """The losses of finished epochs, and how far the current one is."""

    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    step: int = 0
    loss: float = 0.0

    @property
    def since_best(self) -> int:
        """Epochs since the best one."""
        losses = self.validation
        return len(losses) - 1 - losses.index(min(losses)) if losses else 0


def save(
    path: Path, networks: nn.Module, optimiser: torch.optim.Optimizer, progress: Progress
) -> None:
    tensors = dict(networks.state_dict())
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser.{index}.{name}": value for name, value in state.items()}
    arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    save_arrays(path, arrays, {"progress": json.dumps(asdict(progress))})


def resume(path: Path, networks: nn.Module, optimiser: torch.optim.Optimizer) -> Progress:
    states: dict[int, dict[str, torch.Tensor]] = {}
    with safe_open(path, "pt") as file:
        networks.load_state_dict({name: file.get_tensor(name) for name in networks.state_dict()})
        for key in file.keys():  # noqa: SIM118
            if key.startswith("optimiser."):
                _, index, name = key.split(".")
                states.setdefault(int(index), {})[name] = file.get_tensor(key)
        progress = Progress(**json.loads(file.metadata()["progress"]))
    optimiser.load_state_dict(optimiser.state_dict() | {"state": states})
    return progress
