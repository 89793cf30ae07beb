"""An output folder: cached stages under stages/, the published files, and a manifest of both."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from calolab.errors import InputError
from calolab.events import Shard
from calolab.files import atomic, digest, write_json

FORMAT_VERSION = 1
MANIFEST = "calolab.json"
_OUR_FILES = (MANIFEST, "report.html", "results.json", "results.csv", "curves.csv")
_OUR_NAMES = (*_OUR_FILES, "stages", "figures", "models", "hepdata")


@cache
def fingerprint(*packages: str) -> str:
    """A key for the code of cheap stages, so that no change to it can leave one stale."""
    root = Path(__file__).parent.parent
    files = sorted(f for package in packages for f in (root / package).rglob("*.*"))
    return digest([f.read_text("utf-8") for f in files if f.suffix in (".py", ".html", ".toml")])


class Workspace:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{folder} is a file; the output needs a folder")
        self.manifest: dict[str, Any] = {}
        if (path := self.folder / MANIFEST).exists():
            try:
                self.manifest = json.loads(path.read_bytes())
                newer = self.manifest["format"] > FORMAT_VERSION
            except (ValueError, KeyError, TypeError):
                raise InputError(f"{path} is damaged or not calolab's") from None
            if newer:
                raise InputError(f"{folder} was written by a newer calolab; upgrade to use it")

    def claim(self, stages: str | Path | None = None) -> None:
        """Make the folder ours, unless that would put someone else's files at risk.

        From now on its stages are kept in `stages`, if that is given.
        """
        if stages and Path(stages).is_file():
            raise InputError(f"{stages} is a file; the stages need a folder")
        if not self.manifest:
            if foreign := [name for name in _OUR_NAMES if (self.folder / name).exists()]:
                raise InputError(
                    f"{self.folder} has a {foreign[0]} that calolab did not write; use another"
                )
            self.record(format=FORMAT_VERSION, samples={}, published=[])
        if stages:
            self.record(stages=os.path.relpath(Path(stages).resolve(), self.folder.resolve()))

    def record(self, **entries: Any) -> None:
        if self.manifest | entries != self.manifest:  # a folder may be read-only
            self.manifest |= entries
            write_json(self.folder / MANIFEST, self.manifest)

    def record_samples(
        self, table: dict[str, Any], samples: Mapping[str, Sequence[Shard]], scale: str, main: str
    ) -> None:
        """Tell the manifest which stored events the samples' names now stand for."""
        entries = {
            name: {
                "folder": Path(os.path.relpath(shards[0].folder, self.folder)).as_posix(),
                "events": shards[0].limit,
                "scale": scale,
                "study": table,
            }
            for name, shards in samples.items()
        }
        self.record(main=main, samples=self.manifest["samples"] | entries)

    def stage(self, kind: str, *determinants: Any) -> Path:
        """The folder for the stage that these determine."""
        return self.folder / self.manifest.get("stages", "stages") / kind / digest(*determinants)

    def publish(self, stage: Path) -> None:
        """Copy a stage's files to the top of the folder, in place of the last ones."""
        files = [file for file in sorted(stage.rglob("[!.]*")) if file.is_file()]
        names, before = [f.relative_to(stage).as_posix() for f in files], self.manifest["published"]
        if foreign := [n for n in names if n not in before and (self.folder / n).exists()]:
            raise InputError(f"{self.folder / foreign[0]} is not calolab's; move it and run again")
        self.record(published=sorted({*before, *names}))
        for file, name in zip(files, names, strict=True):
            with atomic(self.folder / name) as scratch:
                shutil.copyfile(file, scratch)
        for name in set(before) - set(names):
            if (self.folder / name).resolve().is_relative_to(self.folder.resolve()):
                (self.folder / name).unlink(missing_ok=True)
        self.record(published=names)
