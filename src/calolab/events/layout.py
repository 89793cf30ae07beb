"""Where the cells are: one regular grid for each active layer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np


class Grid(NamedTuple):
    """Cells along x, y and z, from the corner with the lowest coordinates (mm)."""

    corner: tuple[float, ...]
    pitch: tuple[float, ...]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class CellLayout:
    """Cells are numbered through the grids in turn: x fastest, then y, then z."""

    grids: tuple[Grid, ...]

    @classmethod
    def from_json(cls, grids: Any) -> Self:
        return cls(tuple(Grid(*map(tuple, grid)) for grid in grids))

    @cached_property
    def corners(self) -> np.ndarray:
        return np.array([grid.corner for grid in self.grids], float)

    @cached_property
    def pitches(self) -> np.ndarray:
        return np.array([grid.pitch for grid in self.grids], float)

    @cached_property
    def shapes(self) -> np.ndarray:
        return np.array([grid.shape for grid in self.grids], np.int64)

    @cached_property
    def first_cells(self) -> np.ndarray:
        """Each grid's first cell number, and lastly the number of cells."""
        return np.concatenate([[0], np.cumsum(self.shapes.prod(axis=1))])

    @property
    def cell_count(self) -> int:
        return int(self.first_cells[-1])

    def centres(self, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """x, y and z of each numbered cell."""
        grid: Any = 0
        if len(self.grids) > 1:
            grid = np.searchsorted(self.first_cells, cell, side="right") - 1
        nx, ny = self.shapes[grid, 0], self.shapes[grid, 1]
        inside = cell - self.first_cells[grid]
        row = inside // nx
        iz = row // ny
        x, y, z = (
            self.corners[grid, axis] + (index + 0.5) * self.pitches[grid, axis]
            for axis, index in enumerate((inside - row * nx, row - iz * ny, iz))
        )
        return x, y, z
