"""Fast transport: Geant4 tracks the hard part of a shower, and a library supplies the soft."""

import logging

import numpy as np

from calolab.detector import Detector
from calolab.transport.bridge import STEP, Bridge, Shower
from calolab.transport.geant4 import Geant4
from calolab.transport.library import SOFT_BELOW, open_library
from calolab.transport.placing import place
from calolab.transport.regions import find_regions
from calolab.transport.settings import Transport

log = logging.getLogger("calolab")


class FastTransport:
    """Stands in for `bridge`. The steps of a shower last only until the next one is shot."""

    def __init__(
        self, geant4: Geant4, detector: Detector, transport: Transport, bridge: Bridge
    ) -> None:
        self._bridge, self._steps = bridge, np.empty(0, STEP)
        self._half = tuple(side / 2 for side in detector.size)
        self._regions, cubes = find_regions(detector, bridge.substances)
        self._library = open_library(geant4, cubes, transport) if cubes else None
        if not cubes:
            log.warning("No part of this detector permits a library, so all is tracked in full.")

    def shoot(self, particles: np.ndarray, rng: np.random.Generator, name: str) -> Shower:
        if self._library is None:
            return self._bridge.shoot(particles, rng, name)
        first, filled, escapes = None, 0, []
        while len(particles):
            shower = self._bridge.shoot(particles, rng, name, SOFT_BELOW)
            start, filled = filled, filled + len(shower.steps)
            if filled > len(self._steps):
                self._steps = np.resize(self._steps, 2 * filled)
            self._steps[start:filled].view(np.uint8)[:] = shower.steps.view(np.uint8)
            if first is not None:
                self._steps["track"][start:filled] += 1  # the primary alone is number 1
            first = first or shower
            self._steps, filled, escaped, particles = place(
                shower.soft, self._regions, self._half, self._library, rng, self._steps, filled
            )
            escapes += [shower.escapes, escaped]
        assert first is not None
        return first._replace(steps=self._steps[:filled], escapes=np.concatenate(escapes))
