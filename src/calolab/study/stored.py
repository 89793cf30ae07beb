"""The samples that an output folder holds, as its manifest lists them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from calolab.errors import InputError
from calolab.study.executor import Executor
from calolab.study.kinds import read_study
from calolab.study.schema import MAX_EVENTS, Study, require_known
from calolab.study.sharding import Shards, plan_shards, require_present
from calolab.study.showers import simulate_samples
from calolab.study.simulation import Simulation
from calolab.study.workspace import Workspace


@dataclass(frozen=True)
class Stored:
    """One sample's deposits or imported hits, with the study and the scale that they are for."""

    workspace: Workspace
    name: str
    shards: Shards
    study: Study
    scale: str

    @classmethod
    def open(
        cls, folder: str | Path, sample: str | None, events: int | None = None, prefer: str = ""
    ) -> Self:
        """With no `sample` named: the preferred one if it is there, else the folder's main one."""
        workspace = Workspace(folder)
        if not (samples := workspace.manifest.get("samples")):
            raise InputError(
                f"{folder} holds no finished sample; `simulate` and `import` write one"
            )
        name = sample or (prefer if prefer in samples else workspace.manifest["main"])
        require_known("sample", name, samples)
        if events is not None and events < 1:
            raise InputError("events must be at least 1")
        entry = samples[name]
        count = min(events or MAX_EVENTS, entry["events"])
        shards = require_present(plan_shards(workspace.folder_of(name), count))
        table = entry["study"] or {
            "files": str(folder),
            "readouts": {"imported": {"channels": shards[0].header()["channels"]}},
        }
        return cls(workspace, name, shards, read_study(table), entry["scale"])

    def with_calibration(self, samples: Iterable[str], executor: Executor) -> dict[str, Shards]:
        """These showers and those of the named samples, which are simulated if missing."""
        if isinstance(study := self.study, Simulation):
            counts = {name: study.events(name, self.scale) for name in samples}
            made_with = self.shards[0].header()["geant4"]
            others = simulate_samples(study, counts, self.workspace, executor, version=made_with)
        else:
            others = {name: Stored.open(self.workspace.folder, name).shards for name in samples}
        return {self.name: self.shards} | others
