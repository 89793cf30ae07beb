"""The samples that an output folder holds, as its manifest lists them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from calolab.errors import InputError
from calolab.study.executor import Executor
from calolab.study.schema import MAX_EVENTS, Study, require_known
from calolab.study.showers import Shards, plan_shards, simulate_samples
from calolab.study.workspace import Workspace


def record_samples(
    workspace: Workspace, table: dict[str, Any], deposits: dict[str, Shards], scale: str, main: str
) -> None:
    """Tell the manifest which stored events the samples' names now stand for."""
    entries = {
        name: {
            "folder": shards[0].folder.relative_to(workspace.folder).as_posix(),
            "events": shards[0].limit,
            "scale": scale,
            "study": table,
        }
        for name, shards in deposits.items()
    }
    workspace.record(main=main, samples=workspace.manifest["samples"] | entries)


@dataclass(frozen=True)
class Stored:
    """One sample's deposits, with the study and the scale that they were made for."""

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
            raise InputError(f"{folder} holds no finished sample; `calolab simulate` writes one")
        name = sample or (prefer if prefer in samples else workspace.manifest["main"])
        require_known("sample", name, samples)
        if events is not None and events < 1:
            raise InputError("events must be at least 1")
        entry = samples[name]
        count = min(events or MAX_EVENTS, entry["events"])
        shards = plan_shards(workspace.folder / entry["folder"], count)
        if lost := [shard for shard in shards if not shard.exists]:
            raise InputError(f"{lost[0].path('rows')} is missing; simulate again to restore it")
        return cls(workspace, name, shards, Study.read(entry["study"]), entry["scale"])

    def with_calibration(self, samples: Iterable[str], executor: Executor) -> dict[str, Shards]:
        """These deposits and those of the named samples, which are simulated if missing."""
        counts = {name: self.study.events(name, self.scale) for name in samples}
        others = simulate_samples(self.study, counts, self.workspace, executor)
        return {self.name: self.shards} | others
