"""Following photons through one box-shaped cell to its read-out face."""

import math

import numpy as np
from numba import njit

_MOST_BOUNCES = 3000  # a lossless mirror would keep a photon for ever


@njit(cache=True, nogil=True, error_model="numpy")
def reflectance(cosine: float, ratio: float) -> float:
    """Fresnel's, for unpolarised light; `ratio` is the index inside over the index outside."""
    sine2 = ratio**2 * (1 - cosine**2)
    if sine2 >= 1:
        return 1.0
    outside = math.sqrt(1 - sine2)
    across = (ratio * cosine - outside) / (ratio * cosine + outside)
    along = (ratio * outside - cosine) / (ratio * outside + cosine)
    return (across**2 + along**2) / 2


@njit(cache=True, nogil=True, inline="always")
def _turn(direction: np.ndarray, axis: int, cosine: float, rng: np.random.Generator) -> None:
    sine, azimuth = math.sqrt(1 - cosine**2), 2 * math.pi * rng.random()
    direction[axis] = cosine
    direction[(axis + 1) % 3] = sine * math.cos(azimuth)
    direction[(axis + 2) % 3] = sine * math.sin(azimuth)


@njit(cache=True, nogil=True, error_model="numpy")
def collected_share(
    size: np.ndarray,
    ratio: float,
    absorption_length: float,
    reflectivity: float,
    diffuse: bool,
    photons: int,
    rng: np.random.Generator,
) -> float:
    """Of light made evenly and isotropically in a cell, the share that leaves its +z face."""
    position, direction, collected = np.empty(3), np.empty(3), 0
    for _ in range(photons):
        for axis in range(3):
            position[axis] = size[axis] * rng.random()
        _turn(direction, 2, 2 * rng.random() - 1, rng)
        left = absorption_length * rng.standard_exponential()
        for _ in range(_MOST_BOUNCES):
            face, step = 0, math.inf
            for axis in range(3):
                gap = size[axis] - position[axis] if direction[axis] > 0 else position[axis]
                if gap < step * abs(direction[axis]):
                    face, step = axis, gap / abs(direction[axis])
            left -= step
            if left < 0:
                break
            for axis in range(3):
                position[axis] += step * direction[axis]
            if face == 2 and direction[2] > 0:
                if rng.random() >= reflectance(direction[2], ratio):
                    collected += 1
                    break
            elif rng.random() >= reflectivity:
                break
            elif diffuse:  # Lambert's law
                cosine = math.copysign(math.sqrt(1 - rng.random()), -direction[face])
                _turn(direction, face, cosine, rng)
                continue
            direction[face] = -direction[face]
    return collected / photons
