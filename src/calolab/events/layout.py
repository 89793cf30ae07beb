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

    @cached_property
    def layers(self) -> np.ndarray:
        """A row for each layer of cells: x, y and z of its first cell, and its pitch in x and y."""
        return np.array(
            [
                (x + dx / 2, y + dy / 2, z + (layer + 0.5) * dz, dx, dy)
                for (x, y, z), (dx, dy, dz), (_, _, depth) in self.grids
                for layer in range(depth)
            ]
        )

    @cached_property
    def _first_layers(self) -> np.ndarray:
        return np.cumsum(self.shapes[:, 2]) - self.shapes[:, 2]

    @property
    def shape(self) -> tuple[int, int, int]:
        """The most columns and rows of any layer, and the number of layers."""
        return int(self.shapes[:, 0].max()), int(self.shapes[:, 1].max()), len(self.layers)

    def grid_of(self, cell: np.ndarray) -> Any:
        """The grid of each numbered cell; a plain 0 if there is only one."""
        return np.searchsorted(self.first_cells, cell, "right") - 1 if len(self.grids) > 1 else 0

    def indices(self, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The column, row and layer of each numbered cell."""
        grid = self.grid_of(cell)
        nx, ny = self.shapes[grid, 0], self.shapes[grid, 1]
        inside = cell - self.first_cells[grid]
        rows = inside // nx
        layer = rows // ny
        return inside - rows * nx, rows - layer * ny, layer + self._first_layers[grid]

    def centres(self, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """x, y and z of each numbered cell."""
        (column, row, layer), grid = self.indices(cell), self.grid_of(cell)
        x = self.corners[grid, 0] + (column + 0.5) * self.pitches[grid, 0]
        y = self.corners[grid, 1] + (row + 0.5) * self.pitches[grid, 1]
        return x, y, self.layers[:, 2][layer]

    def cells_at(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The number of the cell that is centred on each point, or -1 where none is."""
        grid = (np.searchsorted(self.corners[:, 2], z, "right") - 1).clip(0)
        exact = (np.column_stack([x, y, z]) - self.corners[grid]) / self.pitches[grid] - 0.5
        index, shape = np.rint(exact), self.shapes[grid]
        centred = ((np.abs(exact - index) < 0.02) & (index >= 0) & (index < shape)).all(axis=1)
        inside = (index[:, 2] * shape[:, 1] + index[:, 1]) * shape[:, 0] + index[:, 0]
        return np.where(centred, self.first_cells[grid] + inside, -1).astype(np.int64)

    def __str__(self) -> str:
        shape, pitch = (" x ".join(f"{n:g}" for n in v) for v in (self.shape, self.grids[0].pitch))
        return f"{shape} cells of {pitch} mm from z = {self.grids[0].corner[2]:g} mm"
