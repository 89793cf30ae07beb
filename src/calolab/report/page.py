"""The report: one self-contained page, and each of its figures as PDF and PNG."""

import base64
import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from calolab.detector import Detector
from calolab.files import atomic
from calolab.report import curves, panels, ranking, response, showers
from calolab.report.drawing import detector_drawing
from calolab.report.style import STYLE
from calolab.report.views import ReadoutView


class Plot(NamedTuple):
    name: str
    title: str
    caption: str
    draw: Callable[[], Figure]


def _readout_plots(view: ReadoutView) -> Iterator[Plot]:
    # The best methods get the clearest colours.
    ranked = sorted(view.outcomes, key=lambda one: (one.entry.uses_truth, one.entry.score))
    entries = [outcome.entry for outcome in ranked]
    if any(entry.points for entry in entries):
        yield Plot(
            "resolution",
            "Resolution",
            "Points with bootstrap errors, and the fitted curves with their error bands.",
            partial(curves.resolution, entries),
        )
        yield Plot(
            "linearity",
            "Linearity and tails",
            "Left: the bias; the band is ±1%. Right: the share of events further from the median "
            "than three 16-84% half-widths, which is 0.3% for a Gaussian.",
            partial(curves.linearity, entries),
        )
        yield Plot(
            "distributions",
            "Distributions",
            "Reconstructed over true energy in the bins of true energy. Far tails are off scale.",
            partial(curves.distributions, ranked),
        )
    for entry, _, _, diagnostic in view.outcomes:
        name = f"method.{entry.name}.{'+'.join(entry.channels)}"
        if diagnostic:
            title = f"Method {entry.label}" + (", uses truth" if entry.uses_truth else "")
            yield Plot(name, title, diagnostic.caption, partial(panels.draw, diagnostic.panels))
        if entry.coverage:
            yield Plot(
                f"{name}.coverage",
                f"Coverage of {entry.name}'s errors",
                "How often the true energy lies within the error given for the event. "
                "The lines are a Gaussian's.",
                partial(curves.coverage, entry),
            )
    yield Plot(
        "calibration",
        "Calibration",
        "Each channel's total against energy, with the line through the origin.",
        partial(response.calibration_lines, view),
    )
    yield Plot(
        "electrons",
        "Electron resolution and e/π",
        "Left: each channel's sum for electrons, with the HCAL's energy if there is one. "
        "Right: the signal per MeV of electrons over that of the beam.",
        partial(response.electrons, view),
    )
    yield Plot(
        "profiles",
        "Shower profiles",
        "Where the first channel's signal lies, averaged over the first events of each sample.",
        partial(showers.profiles, view),
    )
    yield Plot(
        "events",
        "Events",
        "Three test events from the side and from the front.",
        partial(showers.events, view.test),
    )


def _detector_plots(detector: Detector, view: ReadoutView) -> Iterator[Plot]:
    size = " × ".join(f"{side:g}" for side in detector.size)
    yield Plot("detector", "Geometry", f"{size} mm in all.", partial(detector_drawing, detector))
    yield Plot(
        "containment",
        "Containment",
        "Energy that leaves the detector in the test sample: kinetic for baryons and nuclei, "
        "total for other particles. What a virtual detector takes counts as leaving.",
        partial(response.containment, view.test),
    )


def write_report(
    folder: Path,
    title: str,
    detector: Detector,
    views: Sequence[ReadoutView],
    provenance: dict[str, Any],
    advance: Callable[[float], None],
) -> None:
    """`advance` is told each finished share of the work."""
    plots = {
        view.name: [plot._replace(name=f"{view.name}.{plot.name}") for plot in _readout_plots(view)]
        for view in views
    }
    plots[""] = list(_detector_plots(detector, views[0]))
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
