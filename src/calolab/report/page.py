"""The report: one self-contained page, and each of its figures as PDF and PNG."""

import base64
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from calolab.detector import Detector
from calolab.files import atomic
from calolab.report import ranking, scan_tables
from calolab.report.plots import Plot, detector_plots, readout_plots, scan_plots
from calolab.report.saving import save_all
from calolab.report.style import STYLE
from calolab.report.tables import grouped
from calolab.report.views import ReadoutView, ScanPoint
from calolab.resolution import Entry

_FIGURES_PER_HELPER = 5  # fewer do not repay its start


class _Scan(NamedTuple):
    """One readout's part of a scan."""

    name: str
    points: list[ScanPoint]
    entries: list[Entry]


def write_report(
    folder: Path,
    title: str,
    detector: Detector | None,
    views: Sequence[ReadoutView],
    points: Sequence[ScanPoint],
    provenance: dict[str, Any],
    workers: int,
    advance: Callable[[float], None],
) -> None:
    """`advance` is told each finished share of the work."""
    scans = [
        _Scan(f"scan.{own[0].name}.{own[0].readout}", own, [e for p in own for e in p.entries])
        for own in grouped(((p.name, p.readout) for p in points), points)
    ]
    unscanned = {view.name: view for view in views}
    sections = {view.name: readout_plots(view) for view in views}
    sections |= {s.name: scan_plots(s.points, unscanned.get(s.points[0].readout)) for s in scans}
    plots: dict[str, list[Plot]] = {
        name: [plot._replace(name=f"{name}.{plot.name}") for plot in own]
        for name, own in sections.items()
    }
    plots[""] = list(detector_plots(detector, views[0])) if detector else []
    everything, widths = [plot for group in plots.values() for plot in group], {}

    def figures() -> Iterator[tuple[Figure, Path]]:
        for plot in everything:
            figure = plot.draw()
            widths[plot.name] = round(92 * figure.get_figwidth())
            yield figure, folder / "figures" / plot.name

    with matplotlib.style.context(["default", STYLE]):
        helpers = min(workers, len(everything) // _FIGURES_PER_HELPER)
        save_all(figures(), helpers, lambda: advance(1 / len(everything)))
    images = {
        name: {"data": _as_text(folder / "figures" / f"{name}.png"), "width": width}
        for name, width in widths.items()
    }
    templates = Environment(
        loader=PackageLoader("calolab.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    page = templates.get_template("page.html").render(
        title=title,
        views=views,
        scans=scans,
        scan_tables=scan_tables,
        plots=plots,
        images=images,
        tables=ranking,
        provenance=provenance,
        study=json.dumps(provenance["study"], indent=1, ensure_ascii=False),
    )
    with atomic(folder / "report.html") as scratch:
        scratch.write_text(page, encoding="utf-8")


def _as_text(image: Path) -> str:
    return base64.b64encode(image.read_bytes()).decode()
