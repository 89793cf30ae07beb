"""Geometry in three dimensions for Numba, on tuples, which it keeps in registers."""

import math

from numba import njit

Vector = tuple[float, float, float]
ZERO = (0.0, 0.0, 0.0)
NUDGE = 1e-6  # mm; takes a particle across a boundary

inline = njit(cache=True, nogil=True, error_model="numpy", inline="always")


@inline
def along(point: Vector, direction: Vector, distance: float) -> Vector:
    (x, y, z), (dx, dy, dz) = point, direction
    return x + distance * dx, y + distance * dy, z + distance * dz


@inline
def across(point: Vector, chord: Vector) -> Vector:
    """Just beyond a boundary that a step along `chord` has reached."""
    sides = (math.copysign(1, chord[0]), math.copysign(1, chord[1]), math.copysign(1, chord[2]))
    return along(point, sides, NUDGE)


@inline
def frame(direction: Vector, azimuth: float) -> tuple[Vector, Vector, Vector]:
    """Axes of which the last is `direction`, turned about it by `azimuth`."""
    x, y, z = direction
    sign = math.copysign(1.0, z)
    a = -1 / (sign + z)
    u = (1 + sign * x * x * a, sign * x * y * a, -sign * x)
    v = (x * y * a, sign + y * y * a, -y)
    cos, sin = math.cos(azimuth), math.sin(azimuth)
    return along(along(ZERO, u, cos), v, sin), along(along(ZERO, v, cos), u, -sin), direction


@inline
def ahead(start: float, slope: float, plane: float) -> float:
    distance = (plane - start) / slope
    return distance if distance >= 0 else math.inf


@inline
def share_within(start: float, end: float, low: float, high: float) -> float:
    """Of the way from `start`, which lies between `low` and `high`, to `end`."""
    limit = min(max(end, low), high)
    return 1.0 if limit == end else min(max((limit - start) / (end - start), 0.0), 1.0)


@inline
def in_frame(
    origin: Vector, axes: tuple[Vector, Vector, Vector], x: float, y: float, z: float
) -> Vector:
    return along(along(along(origin, axes[0], x), axes[1], y), axes[2], z)


@inline
def unit(vector: Vector) -> Vector:
    return along(ZERO, vector, 1 / math.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2))
