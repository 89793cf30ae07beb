"""Installing a pinned Geant4 from conda-forge into the user's cache."""

import asyncio
import logging
import os
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from calolab.errors import Geant4Error

VERSION = "11.4.2"
_NEUTRON_DATA = "geant4-data-ndl"
_RARELY_NEEDED = {_NEUTRON_DATA, "geant4-data-realsurface", "geant4-data-channeling"}
_COMPLETE = "calolab-complete"
_UNPACKED_BYTES = 3e9

log = logging.getLogger("calolab")


def cache_folder() -> Path:
    return Path(os.environ.get("CALOLAB_CACHE") or user_cache_path("calolab")).absolute()


def geant4_prefix() -> Path:
    return cache_folder() / f"geant4-{VERSION}"


def neutron_data_prefix() -> Path:
    return cache_folder() / f"geant4-{VERSION}-neutron-data"


def is_installed(prefix: Path) -> bool:
    return (prefix / _COMPLETE).exists()


def install_geant4() -> None:
    what = f"Geant4 {VERSION}, its data and a compiler (600 MB; 2.2 GB unpacked)"
    _install(geant4_prefix(), what, lambda package: package not in _RARELY_NEEDED)


def install_neutron_data() -> None:
    what = "Geant4's high-precision neutron data (1.1 GB)"
    _install(neutron_data_prefix(), what, lambda package: package == _NEUTRON_DATA)


def _install(prefix: Path, what: str, wanted: Callable[[str], bool]) -> None:
    if sys.platform == "win32":
        raise Geant4Error("simulating needs Linux or macOS; on Windows, use WSL")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if is_installed(prefix):
            return
        started = Path(f"{prefix}.started")
        if prefix.exists() and not started.exists():
            raise Geant4Error(f"{prefix} is not calolab's; move it, or set CALOLAB_CACHE elsewhere")
        if shutil.disk_usage(prefix.parent).free < _UNPACKED_BYTES:
            raise Geant4Error(f"{what} need 3 GB free in {prefix.parent}; or set CALOLAB_CACHE")
        started.touch()
        log.warning("Downloading %s from conda-forge into %s", what, prefix)
        shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
        try:
            # A thread of its own, since a notebook's thread already runs an event loop.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, _fetch(prefix, wanted)).result()
        except Exception as error:  # rattler's errors share no base class
            raise Geant4Error(
                f"could not install {what}: {error}\n"
                "Check the network and the disk, or put a Geant4's geant4-config on PATH."
            ) from error
        (prefix / _COMPLETE).touch()
        started.unlink()


async def _fetch(prefix: Path, wanted: Callable[[str], bool]) -> None:
    import rattler

    compiler = ["gxx"] if sys.platform == "linux" else []  # macOS brings its own
    records = await rattler.solve(
        ["conda-forge"],
        [f"geant4 =={VERSION} noqt*", *compiler],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        [record for record in records if wanted(record.name.normalized)],
        prefix,
        cache_dir=cache_folder() / "packages",
        show_progress=sys.stderr.isatty(),
    )
