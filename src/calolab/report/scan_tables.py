"""The tables of a scan."""

from collections.abc import Iterable, Sequence

from calolab.report.ranking import term_cells
from calolab.report.tables import NOTHING, Table, grouped, percent
from calolab.report.views import ScanPoint
from calolab.resolution import Entry

_MOST_PRINTED = 60


def short_keys(keys: Iterable[str]) -> dict[str, str]:
    """Each dotted key's last word, or the whole key if that would not tell them apart."""
    last = {key: [p for p in key.split(".") if not p.isdecimal()][-1] for key in keys}
    return last if len(set(last.values())) == len(last) else {key: key for key in last}


def resolutions(entries: Sequence[Entry], with_terms: bool = True) -> Table:
    """A row for each method at each point."""
    keys = short_keys(entries[0].scan)
    energies = sorted({r.energy_gev for entry in entries for r in entry.reference})
    curves = [entry.fit_linearised for entry in entries]
    titles, terms = term_cells(curves) if with_terms else ([], [[] for _ in entries])
    rows = []
    for entry, own in zip(entries, terms, strict=True):
        at = {r.energy_gev: r.resolution_linearised for r in entry.reference}
        cells = [percent(at.get(energy)) for energy in energies]
        rows.append(
            [entry.caveated, *entry.scan.values(), *cells, *own, percent(entry.worst_nonlinearity)]
        )
    order = {label: n for n, label in enumerate(dict.fromkeys(row[0] for row in rows))}
    header = ["method", *keys.values(), *(f"{e:g} GeV" for e in energies), *titles]
    rows.sort(key=lambda row: order[row[0]])
    return Table([*header, "worst non-linearity"], rows, text_columns=1 + len(keys))


def varying_constants(points: Sequence[ScanPoint]) -> list[str]:
    names = dict.fromkeys(name for point in points for name in point.constants)
    return [n for n in names if len({str(p.constants.get(n)) for p in points}) > 1]


def constants(points: Sequence[ScanPoint]) -> list[Table]:
    """One table; for a grid of two keys, one for each constant."""
    keys, names = short_keys(points[0].point), varying_constants(points)
    values = [list(dict.fromkeys(point.point[key] for point in points)) for key in keys]

    def cell(point: ScanPoint, name: str) -> str:
        return str(point.constants.get(name, NOTHING))

    if len(keys) == 2 and len(values[0]) * len(values[1]) == len(points) > max(map(len, values)):
        first, second = keys.values()
        lines = grouped((next(iter(point.point.values())) for point in points), points)
        return [
            Table(
                [f"{name}: {first} \\ {second}", *values[1]],
                [
                    [value, *(cell(p, name) for p in line)]
                    for value, line in zip(values[0], lines, strict=True)
                ],
            )
            for name in names
        ]
    rows = [[*point.point.values(), *(cell(point, name) for name in names)] for point in points]
    return [Table([*keys.values(), *names], rows, len(keys))] if names else []


def scan_texts(entries: Sequence[Entry]) -> list[str]:
    scanned = [entry for entry in entries if entry.scan]
    texts = []
    for own in grouped(((entry.scan_name, entry.readout) for entry in scanned), scanned):
        title = f"Scan {own[0].scan_name} of {own[0].readout}"
        texts.append(
            f"{title}: linearised resolution\n{resolutions(own, with_terms=False)}"
            if len(own) <= _MOST_PRINTED
            else f"{title}: its {len(own)} results are in the report."
        )
    return texts
