"""The report: one self-contained page, and each of its figures as PDF and PNG."""

import base64
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from calolab.detector import Detector
from calolab.files import atomic
from calolab.report import ranking, scan_tables
from calolab.report.plots import Plot, detector_plots, readout_plots, scan_plots
from calolab.report.style import STYLE
from calolab.report.views import ReadoutView, ScanPoint
from calolab.resolution import Entry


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
    advance: Callable[[float], None],
) -> None:
    """`advance` is told each finished share of the work."""
    scans = [
        _Scan(f"scan.{own[0].name}.{own[0].readout}", own, [e for p in own for e in p.entries])
        for own in scan_tables.grouped(((p.name, p.readout) for p in points), points)
    ]
    unscanned = {view.name: view for view in views}
    sections = {view.name: readout_plots(view) for view in views}
    sections |= {s.name: scan_plots(s.points, unscanned.get(s.points[0].readout)) for s in scans}
    plots: dict[str, list[Plot]] = {
        name: [plot._replace(name=f"{name}.{plot.name}") for plot in own]
        for name, own in sections.items()
    }
    plots[""] = list(detector_plots(detector, views[0])) if detector else []
    everything, images = [plot for group in plots.values() for plot in group], {}
    with matplotlib.style.context(["default", STYLE]):
        for plot in everything:
            images[plot.name] = _save(plot.draw(), folder / "figures" / plot.name)
            advance(1 / len(everything))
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


def _save(figure: Figure, stem: Path) -> dict[str, Any]:
    """Write both files; return the PNG as base64, and its width on the page."""
    with atomic(Path(f"{stem}.png")) as scratch:
        figure.savefig(scratch, format="png", dpi=130)
        image = scratch.read_bytes()
    figure.set_layout_engine("none")  # the layout is done, and it is most of the work
    with atomic(Path(f"{stem}.pdf")) as scratch:
        figure.savefig(scratch, format="pdf", dpi=200, metadata={"CreationDate": None})
    return {"data": base64.b64encode(image).decode(), "width": round(92 * figure.get_figwidth())}
