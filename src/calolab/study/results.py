"""What a run returns, and writes as results.json and results.csv."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field

from calolab.report.ranking import ranking_text
from calolab.report.scan_tables import scan_texts
from calolab.report.views import ReadoutView, ScanPoint
from calolab.resolution import Entry, Result, Value

FORMAT_VERSION = 1


class Calibration(Result):
    """One readout's constants at one point of a scan."""

    scan_name: str
    scan: dict[str, str]
    readout: str
    constants: dict[str, Value]


class Results(Result):
    """`results` has an entry for each readout and method, and then those of the scans' points."""

    format: int = FORMAT_VERSION
    title: str
    results: list[Entry]
    calibration: dict[str, dict[str, Value]]
    scan_calibration: list[Calibration] = []
    electrons: list[Entry]
    provenance: dict[str, Any]
    report: Path = Field(default=Path("report.html"), exclude=True)

    @classmethod
    def of(
        cls,
        title: str,
        views: list[ReadoutView],
        points: list[ScanPoint],
        provenance: dict[str, Any],
    ) -> Self:
        parts: list[ReadoutView | ScanPoint] = [*views, *points]
        return cls(
            title=title,
            results=[entry for part in parts for entry in part.entries],
            calibration={view.name: view.constants for view in views},
            scan_calibration=[
                Calibration(
                    scan_name=p.name, scan=p.point, readout=p.readout, constants=p.constants
                )
                for p in points
            ],
            electrons=[entry for view in views for entry in view.electron_resolution],
            provenance=provenance,
        )

    def __str__(self) -> str:
        plain = [entry for entry in self.results if not entry.scan]
        return "\n\n".join([ranking_text(plain), *scan_texts(self.results)])

    __repr__ = __str__
