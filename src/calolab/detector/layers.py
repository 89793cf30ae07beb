"""The layers that a detector is stacked from."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from calolab.settings import Settings
from calolab.units import Length

MAX_MATRIX_SIDE = 1000


class Shell(Settings):
    """Material around the four long sides of a cell or a matrix."""

    material: str
    thickness: Length


class Matrix(Settings):
    """Cells that are volumes of their own, each in its wrapping and then its wall."""

    count: tuple[
        Annotated[int, Field(ge=1, le=MAX_MATRIX_SIDE)],
        Annotated[int, Field(ge=1, le=MAX_MATRIX_SIDE)],
    ]
    cell: tuple[Length, Length]
    wrapping: Shell | None = None
    wall: Shell | None = None
    frame: Shell | None = None

    @property
    def pitch(self) -> tuple[float, float]:
        gap = 2 * sum(shell.thickness for shell in (self.wrapping, self.wall) if shell)
        return self.cell[0] + gap, self.cell[1] + gap

    @property
    def size(self) -> tuple[float, float]:
        rim = 2 * self.frame.thickness if self.frame else 0.0
        return self.count[0] * self.pitch[0] + rim, self.count[1] * self.pitch[1] + rim


class Layer(Settings):
    """A slab or a matrix of cells, centred on the z axis."""

    material: str
    thickness: Length
    active: bool = False
    size: tuple[Length, Length] | None = None
    cell: tuple[Length, Length, Length] | None = None
    matrix: Matrix | None = None

    @model_validator(mode="after")
    def _is_slab_or_matrix(self) -> Self:
        if (self.size is None) == (self.matrix is None):
            raise ValueError("give either a size (for a slab) or a matrix")
        if self.cell and (self.matrix or not self.active):
            raise ValueError("only an active slab is cut into cells; a matrix has matrix.cell")
        return self

    @property
    def face(self) -> tuple[float, float]:
        """Full width and height."""
        size = self.matrix.size if self.matrix else self.size
        assert size is not None
        return size

    @property
    def materials(self) -> list[str]:
        matrix = self.matrix
        shells = (matrix.wrapping, matrix.wall, matrix.frame) if matrix else ()
        return [self.material, *(shell.material for shell in shells if shell)]
