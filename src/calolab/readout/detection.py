"""From photons made to photons detected: a spectrum, times collection, times the sensor."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from calolab.detector import Detector, Layer, Material
from calolab.files import digest, write_json
from calolab.readout.settings import Detection, Light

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
        return float(np.sum(self.spectra.get(light, 0) * self.collection * self.sensor))


def optics(
    detector: Detector,
    layers: Sequence[tuple[Layer, tuple[float, ...]]],
    detection: Detection | None,
    cache: Path | None,
) -> list[Optics]:
    """For each layer with its cells' pitch. With no `detection`, every photon counts."""
    wavelengths = np.linspace(*detector.wavelengths, _WAVELENGTHS)
    kinds = [
        (layer.material, (*layer.matrix.cell, layer.thickness) if layer.matrix else pitch)
        for layer, pitch in layers
    ]
    known = {}
    for name, cell in dict.fromkeys(kinds):
        material = detector.material(name)
        collection = sensor = np.ones_like(wavelengths)
        if detection:
            collection = _collection(material, cell, detection, wavelengths, cache)
            sensor = detection.efficiency_at(wavelengths)
        known[name, cell] = Optics(wavelengths, _spectra(material, wavelengths), collection, sensor)
    return [known[kind] for kind in kinds]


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
