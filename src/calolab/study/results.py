"""What a run returns, and writes as results.json and results.csv."""

import csv
from pathlib import Path
from typing import Any

from pydantic import Field

from calolab.files import atomic
from calolab.report.ranking import ranking_text
from calolab.resolution import Entry, Point, Result, Value

FORMAT_VERSION = 1


class Results(Result):
    """`results` has an entry for each readout and method; `electrons` one for each channel."""

    format: int = FORMAT_VERSION
    title: str
    results: list[Entry]
    calibration: dict[str, dict[str, Value]]
    electrons: list[Entry]
    provenance: dict[str, Any]
    report: Path = Field(default=Path("report.html"), exclude=True)

    def __str__(self) -> str:
        return ranking_text(self.results)

    __repr__ = __str__

    def write_csv(self, path: Path) -> None:
        """A row for each point of each entry."""
        labels = ("readout", "method", "name", "uses_truth", "sample", "estimator")
        numbers = [name for name in Point.model_fields if name != "bin_gev"]
        with atomic(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
            table = csv.writer(file)
            table.writerow([*labels, "channels", "bin_low_gev", "bin_high_gev", *numbers])
            for entry in self.results:
                head = [*(getattr(entry, label) for label in labels), "+".join(entry.channels)]
                for point in entry.points:
                    table.writerow([*head, *point.bin_gev, *(getattr(point, n) for n in numbers)])
