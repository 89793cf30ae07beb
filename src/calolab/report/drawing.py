"""A drawing of the detector: cut along the beam, and across its first active layer."""

from collections.abc import Iterator

from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from calolab.detector import Detector, Layer
from calolab.report.style import COLOURS, grid

_MOST_DRAWN = 50  # cells along one side
Box = tuple[str, float, float, float, float]  # material, centre x and y, width, height


def _boxes(layer: Layer, surroundings: str) -> Iterator[Box]:
    """A layer's front view, from the outside in."""
    if not (matrix := layer.matrix) or max(matrix.count) > _MOST_DRAWN:
        yield layer.material, 0, 0, *layer.face
        return
    (nx, ny), (dx, dy) = matrix.count, matrix.pitch
    if matrix.frame:
        yield matrix.frame.material, 0, 0, *layer.face
    yield matrix.wall.material if matrix.wall else surroundings, 0, 0, nx * dx, ny * dy
    for i in range(nx * ny):
        x, y = (i % nx - (nx - 1) / 2) * dx, (i // nx - (ny - 1) / 2) * dy
        if wrapping := matrix.wrapping:
            width, height = (side + 2 * wrapping.thickness for side in matrix.cell)
            yield wrapping.material, x, y, width, height
        yield layer.material, x, y, *matrix.cell


def _rectangle(x: float, y: float, width: float, height: float) -> list[tuple[float, float]]:
    return [
        (x + i * width / 2, y + j * height / 2) for i, j in ((-1, -1), (1, -1), (1, 1), (-1, 1))
    ]


def detector_drawing(detector: Detector) -> Figure:
    figure, (side, front) = grid(2, height=4.6)
    side.get_gridspec().set_width_ratios([1.9, 1])  # type: ignore[union-attr]
    colours = {detector.surroundings: "white"}

    def colour(material: str) -> str:
        return colours.setdefault(material, COLOURS[(0, 4, 1, 2, 3, 5, 6)[(len(colours) - 1) % 7]])

    first = detector.active[0].layer
    colour(first.material)
    cut = []
    for layer, start, _, (shift, _) in detector.placed:
        boxes = list(_boxes(layer, detector.surroundings))
        nearest = min(abs(y) for material, _, y, *_ in boxes if material == layer.material)
        cut += [
            (material, _rectangle(start + layer.thickness / 2, x + shift, layer.thickness, width))
            for material, x, y, width, height in boxes
            if abs(y - nearest) < height / 2
        ]
    face = [(material, _rectangle(*box)) for material, *box in _boxes(first, detector.surroundings)]
    for axes, shapes in ((side, cut), (front, face)):
        fills = [colour(material) for material, _ in shapes]
        # An outline shows walls that are too thin to see.
        outlines = [shape for _, shape in shapes]
        axes.add_collection(
            PolyCollection(outlines, facecolors=fills, edgecolors="0.25", lw=0.25, snap=False)
        )
    width, height, depth = detector.size
    side.annotate("", (0, 0), (-0.13 * depth, 0), arrowprops={"arrowstyle": "-|>", "color": "k"})
    handles: list = [Patch(facecolor=c, edgecolor="0.6", label=name) for name, c in colours.items()]
    if behind := detector.virtual_detector:
        ends = (-behind[0] / 2, behind[0] / 2)
        handles += side.plot([depth * 1.005] * 2, ends, "k--", label="virtual detector")
    side.set(xlim=(-0.15 * depth, 1.06 * depth), ylim=(-0.58 * width, 0.58 * width))
    side.set(xlabel="z [mm]", ylabel="x [mm]", title="along the beam")
    front.set(xlim=(-0.58 * width, 0.58 * width), ylim=(-0.58 * height, 0.58 * height), aspect=1)
    front.set(xlabel="x [mm]", ylabel="y [mm]", title="first active layer")
    figure.legend(handles=handles, loc="outside lower center", ncols=min(len(handles), 7))
    return figure
