"""Asking Geant4 about a geometry, with no physics: its volumes, its depth and its overlaps."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from calolab.detector import Detector, Extent, Survey
from calolab.errors import InputError, suggest
from calolab.files import digest
from calolab.transport.beam import Beam
from calolab.transport.bridge import failure, geometry_arguments, volumes_argument
from calolab.transport.geant4 import Geant4


class Inspection(NamedTuple):
    """The depth along the beam's axis, and Geant4's message for each overlap."""

    radiation_lengths: float
    interaction_lengths: float
    overlaps: list[str]


def survey(geant4: Geant4, path: Path, sections: Mapping[str, Sequence[str]]) -> Survey:
    """Where the named logical volumes of each section lie."""
    if not path.is_file():
        raise InputError(f"{path} is no file")
    found = _ask(geant4, [str(path), volumes_argument(list(sections.values())), "survey"])[0]
    known, extents = dict(zip(found["names"], found["materials"], strict=True)), {}
    for index, (name, volumes) in enumerate(sections.items()):
        if unknown := [volume for volume in volumes if volume not in known]:
            raise InputError(f"{path} has no volume '{unknown[0]}'; {suggest(unknown[0], known)}")
        boxes = np.array([box[1:] for box in found["boxes"] if box[0] == index])
        if not boxes.size:
            raise InputError(f"no volume of the section {name} is placed, or two sections name it")
        if len(materials := {known[volume] for volume in volumes}) > 1:
            raise InputError(f"the section {name} mixes {' and '.join(sorted(materials))}")
        extents[name] = Extent.of(boxes, materials.pop())
    # The volumes' places stand in for files that this one includes.
    content = digest(path.read_text("utf-8", "replace"), found, list(sections.values()))
    return Survey(digest=content, world=found["world"], sections=extents)


def inspect(geant4: Geant4, detector: Detector, beam: Beam) -> Inspection:
    ray = (*beam.position, beam.start_in(detector), *beam.direction)
    with geometry_arguments(detector) as geometry:
        found, log = _ask(geant4, [*geometry, "inspect", *map(repr, ray)])
    overlaps = [" ".join(text.split()) for text in log.split("G4Exception ") if "Overlap" in text]
    return Inspection(found["radiation_lengths"], found["interaction_lengths"], overlaps)


def _ask(geant4: Geant4, arguments: list[str]) -> tuple[dict[str, Any], str]:
    answer = subprocess.run(
        [geant4.bridge(), *arguments], capture_output=True, env=geant4.environment()
    )
    log = answer.stderr.decode(errors="replace")
    if answer.returncode:
        raise failure(answer.returncode, log, "while reading the geometry")
    return json.loads(answer.stdout.decode(errors="replace")), log
