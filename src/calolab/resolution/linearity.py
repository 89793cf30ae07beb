"""Responses: means, straight lines, and the slope of a smooth curve."""

import numpy as np

from calolab.resolution.results import Value

_CHI2_PER_TERM = 6.0  # what one more term of the smooth curve has to gain


def through_origin(x: np.ndarray, y: np.ndarray) -> Value:
    """Least squares of y = c x. The error allows the scatter to vary with x."""
    slope = x @ y / (x @ x)
    scatter = np.linalg.norm(x * (y - slope * x)) * np.sqrt(len(x) / max(len(x) - 1, 1))
    return Value(value=slope, error=scatter / (x @ x))


def mean_of(values: np.ndarray) -> Value:
    return through_origin(np.ones(len(values)), values)


def ratio_of_sums(numerator: np.ndarray, denominator: np.ndarray) -> Value:
    ratio = numerator.sum() / denominator.sum()
    return Value(
        value=ratio, error=np.linalg.norm(numerator - ratio * denominator) / denominator.sum()
    )


def straight_line(x: np.ndarray, y: np.ndarray) -> tuple[Value, Value]:
    """Least squares of y = a + b x, with errors as in `through_origin`."""
    design = np.column_stack([np.ones(len(x)), x])
    solver = np.linalg.pinv(design)
    line = solver @ y
    errors = np.linalg.norm(solver * (y - design @ line), axis=1)
    return Value(value=line[0], error=errors[0]), Value(value=line[1], error=errors[1])


def slope_matrix(energy: np.ndarray, response: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The matrix that takes the response in each bin to a smooth fit's slope in each bin.

    The fit is a line, plus as many of E ln E, E^2, E^3 and E^4 as the points call for.
    A single point is taken to lie on a line through the origin.
    """
    x = energy / energy.max()
    terms = np.array([x, x**0, x * np.log(x), x**2, x**3, x**4]).T
    slopes = np.array([x**0, 0 * x, np.log(x) + 1, 2 * x, 3 * x**2, 4 * x**3]).T / energy.max()
    candidates = []
    for count in range(min(2, len(x)), min(max(len(x) - 1, 2), len(x), 6) + 1):
        solver = np.linalg.pinv(terms[:, :count] / error[:, None]) / error
        chi2 = np.sum(((terms[:, :count] @ solver @ response - response) / error) ** 2)
        candidates.append((chi2 + _CHI2_PER_TERM * count, slopes[:, :count] @ solver))
    return np.asarray(min(candidates, key=lambda candidate: candidate[0])[1])
