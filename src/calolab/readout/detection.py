"""From photons made to photons detected: a spectrum, times collection, times the sensor."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from calolab.detector import Detector, Material
from calolab.files import digest, write_json
from calolab.readout.settings import LIGHT, Detection, Light, Readout

_WAVELENGTHS, _TRACED_WAVELENGTHS, _PHOTONS = 201, 11, 300_000


class Optics(NamedTuple):
    """One active layer's light: the share of photons made at each wavelength, and their fate."""

    wavelengths: np.ndarray
    spectra: dict[Light, np.ndarray]
    collection: np.ndarray
    sensor: np.ndarray

    def collected(self, light: Light) -> float:
        return float(self.spectra[light] @ self.collection)

    def detected(self, light: Light) -> float:
        return float(self.spectra[light] @ (self.collection * self.sensor))


def optics(detector: Detector, readout: Readout, cache: Path | None = None) -> list[Optics]:
    """For each active layer. With no `detection`, every photon counts."""
    wavelengths = np.linspace(*detector.wavelengths, _WAVELENGTHS)
    known: dict[tuple[object, ...], Optics] = {}
    layers = []
    for (layer, _), grid in zip(detector.active, readout.layout(detector).grids, strict=True):
        cell = (*layer.matrix.cell, layer.thickness) if layer.matrix else grid.pitch
        if (key := (layer.material, cell)) not in known:
            material = detector.material(layer.material)
            collection = sensor = np.ones_like(wavelengths)
            if detection := readout.detection:
                collection = _collection(material, cell, detection, wavelengths, cache)
                sensor = detection.efficiency_at(wavelengths)
            known[key] = Optics(wavelengths, _spectra(material, wavelengths), collection, sensor)
        layers.append(known[key])
    return layers


def efficiencies(detector: Detector, readout: Readout, cache: Path | None) -> np.ndarray:
    """The share of photons that is detected: a row for each active layer, a column per light."""
    if readout.detection is None:
        return np.ones((len(detector.active), len(LIGHT)))
    return np.array(
        [
            [layer.detected(light) if light in layer.spectra else 0.0 for light in LIGHT]
            for layer in optics(detector, readout, cache)
        ]
    )


def _spectra(material: Material, wavelengths: np.ndarray) -> dict[Light, np.ndarray]:
    """Cherenkov light has the shape of a particle at the speed of light."""
    shapes: dict[Light, np.ndarray] = {}
    if material.light_yield and material.emission:
        shapes["scintillation"] = material.emission.at(wavelengths)
    if index := material.refractive_index:
        shapes["cherenkov"] = (1 - index.at(wavelengths) ** -2) / wavelengths**2
    return {light: shape / shape.sum() for light, shape in shapes.items() if shape.any()}


def _collection(
    material: Material,
    cell: tuple[float, ...],
    detection: Detection,
    wavelengths: np.ndarray,
    cache: Path | None,
) -> np.ndarray:
    assert material.refractive_index is not None
    traced = np.linspace(wavelengths[0], wavelengths[-1], _TRACED_WAVELENGTHS)
    ratios = (material.refractive_index.at(traced) / detection.coupling).tolist()
    lengths = material.absorption_at(traced).tolist()
    walls = (detection.reflectivity, detection.walls == "diffuse")
    path = cache and cache / f"{digest(cell, ratios, lengths, walls)}.json"
    if path and path.exists():
        shares = json.loads(path.read_bytes())
    else:
        from calolab.readout.tracing import collected_share  # Numba is slow to import

        rng = np.random.default_rng(0)
        shares = [
            collected_share(np.array(cell), ratio, length, *walls, _PHOTONS, rng)
            for ratio, length in zip(ratios, lengths, strict=True)
        ]
        if path:
            write_json(path, shares)
    return np.interp(wavelengths, traced, shares)
