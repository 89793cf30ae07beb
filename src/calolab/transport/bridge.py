"""The Python side of bridge.cc: a Geant4 process that simulates one event at a time."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, NoReturn, cast

import numpy as np

from calolab.detector import Detector, to_gdml
from calolab.errors import CalolabError, Geant4Error, InputError
from calolab.transport.geant4 import Geant4

PRIMARY = np.dtype(
    [("pdg", "i8"), ("seeds", "i8", 4), ("energy", "f8"), ("position", "f8", 3)]
    + [("direction", "f8", 3)]
)
SUMMARY = np.dtype(
    [("steps", "i8"), ("escapes", "i8"), ("available", "f8"), ("em_energy", "f8")]
    + [("interaction", "f8", 3), ("photons", "f8"), ("quenched", "f8")]
)
STEP = np.dtype(
    [(name, "f4") for name in ("x0", "y0", "z0", "x1", "y1", "z1", "t0", "t1")]
    + [(name, "f4") for name in ("deposit", "length", "kinetic", "mass", "charge")]
    + [("track", "i4"), ("volume", "i4")]
)
ESCAPE = np.dtype([("position", "f4", 3), ("available", "f4")])
LOWEST_RANGE_ENERGY = 1e-4  # MeV; `Bridge.electron_ranges` doubles it from column to column

_BAD_INPUT = 2


class Shower(NamedTuple):
    """One event as Geant4 gave it, in Geant4's coordinates."""

    summary: np.void
    steps: np.ndarray
    escapes: np.ndarray


def volumes_argument(sections: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"{index} {name}" for index, names in enumerate(sections) for name in names)


@contextmanager
def geometry_arguments(detector: Detector) -> Iterator[list[str]]:
    """The bridge's first two arguments; the file lasts as long as the block."""
    if detector.gdml:
        yield [detector.gdml, volumes_argument([one.volumes for one in detector.sections.values()])]
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "detector.gdml")
        path.write_text(to_gdml(detector), encoding="utf-8")
        yield [str(path), ""]


def failure(status: int, log: str, when: str) -> CalolabError:
    _, marker, last_words = log.rpartition("FAILED: ")
    if marker and status == _BAD_INPUT:
        return InputError(last_words.strip())
    return Geant4Error(f"Geant4 stopped {when} (status {status}): {last_words[-1500:].strip()}")


def _enlarge(pipe: IO[bytes]) -> None:
    """Let a whole event fit. With many workers the user's quota runs out, which only costs time."""
    if sys.platform == "linux":
        import fcntl

        with suppress(PermissionError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)


class Bridge:
    """A running Geant4. It ends with `close`, or by itself when this process does."""

    def __init__(
        self,
        geant4: Geant4,
        detector: Detector,
        physics_list: str,
        cut: float,
        mode: Sequence[str] = (),
    ) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the process)
        with geometry_arguments(detector) as geometry:
            self._process = subprocess.Popen(
                [geant4.bridge(), *geometry, physics_list, repr(cut), *mode],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=geant4.environment(),
            )
            self._input = cast(IO[bytes], self._process.stdin)
            self._output = cast(IO[bytes], self._process.stdout)
            _enlarge(self._output)
            ranges = json.loads(self._output.readline() or self._fail("while starting"))
        self.electron_ranges = np.array([ranges[str(volume)] for volume in range(len(ranges))])

    def shoot(self, primary: np.ndarray, name: str = "an event") -> Shower:
        """Simulate one PRIMARY; `name` is what a failure calls it."""
        with suppress(BrokenPipeError):  # the read below finds out why
            self._input.write(primary.tobytes())
            self._input.flush()
        summary = self._read(SUMMARY, 1, name)[0]
        steps = self._read(STEP, summary["steps"], name)
        return Shower(summary, steps, self._read(ESCAPE, summary["escapes"], name))

    def _read(self, dtype: np.dtype, count: int, name: str) -> np.ndarray:
        data = self._output.read(count * dtype.itemsize)
        if len(data) < count * dtype.itemsize:
            self._fail(f"in {name}")
        return np.frombuffer(data, dtype)

    def _fail(self, when: str) -> NoReturn:
        status = self._process.wait()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace")
        self.close()
        raise failure(status, log, when)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for stream in (self._input, self._output, self._log):
            with suppress(BrokenPipeError):
                stream.close()
