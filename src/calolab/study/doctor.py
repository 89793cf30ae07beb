"""What this machine offers, and what to do about anything that it lacks."""

import os
import platform
import shutil
import subprocess
from importlib.metadata import version
from typing import NamedTuple

from calolab.errors import CalolabError
from calolab.study.executor import usable_cores
from calolab.transport import Geant4, find_geant4, require_geant4
from calolab.transport.install import VERSION, cache_folder

_ESSENTIAL_DATA = ("G4LEDATA", "G4LEVELGAMMADATA", "G4PARTICLEXSDATA", "G4ENSDFSTATEDATA")


class Finding(NamedTuple):
    """`ok` is False only for what would stop a run."""

    subject: str
    found: str
    advice: str = ""
    ok: bool = True


def doctor(*, install: bool = False) -> list[Finding]:
    """Look at Geant4, its data, the compiler, the GPU and the cache. Only `install` downloads."""
    if install:
        require_geant4()
    findings = [
        Finding("calolab", f"{version('calolab')} on Python {platform.python_version()}"),
        Finding("cores", str(usable_cores())),
    ]
    if geant4 := find_geant4():
        try:
            findings += _geant4(geant4)
        except CalolabError as error:
            findings.append(Finding("Geant4", str(geant4.config), str(error), ok=False))
    else:
        advice = (
            f"The first simulation downloads Geant4 {VERSION} (600 MB) into the cache. "
            "To use your own, put its geant4-config on PATH."
        )
        findings.append(Finding("Geant4", "none", advice))
        findings += [
            Finding(part, "none", "It comes with Geant4.") for part in ("data", "compiler")
        ]
    return [*findings, _gpu(), _cache()]


def _geant4(geant4: Geant4) -> list[Finding]:
    datasets = geant4.datasets()
    absent = [variable for variable, path in datasets.items() if not path.is_dir()]
    data = Finding("data", f"{len(datasets) - len(absent)} of {len(datasets)} sets")
    if essential := [variable for variable in _ESSENTIAL_DATA if variable in absent]:
        advice = f"Set {', '.join(essential)}, or run `geant4-config --install-datasets`."
        data = data._replace(advice=advice, ok=False)
    elif "G4NEUTRONHPDATA" in absent:
        when = "it is downloaded then" if geant4.is_ours else "set G4NEUTRONHPDATA for them"
        data = data._replace(advice=f"Only _HP and Shielding lists need more; {when}.")
    try:
        geant4.bridge()
        compiler = Finding("compiler", f"{geant4.compiler}; the bridge is built")
    except CalolabError as error:
        compiler = Finding("compiler", geant4.compiler or "none", str(error), ok=False)
    return [Finding("Geant4", f"{geant4.version} in {geant4.prefix}"), data, compiler]


def _gpu() -> Finding:
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    if shutil.which(query[0]):
        answer = subprocess.run(query, capture_output=True, text=True)
        if answer.returncode == 0 and answer.stdout.strip():
            return Finding("GPU", ", ".join(answer.stdout.strip().splitlines()))
    return Finding("GPU", "none", "None is needed: everything runs on a CPU.")


def _cache() -> Finding:
    folder = cache_folder()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(existing).free / 1e9
    finding = Finding("cache", f"{folder}, {free:.0f} GB free")
    if not os.access(existing, os.W_OK) or (free < 3 and find_geant4() is None):
        advice = "Set CALOLAB_CACHE to a writable folder with 3 GB free."
        return finding._replace(advice=advice, ok=False)
    return finding
