"""Write docs/validation.md from page.md.j2 and the kept results: python validation/page.py"""

import re
import tomllib
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np
from jinja2 import Environment, StrictUndefined
from lookup import HERE, RUNS, Found, Method, check, constant, method, results

from calolab import equivalent_thickness

Cells = list[tuple[float, Found]]
PAGE = HERE.parent / "docs" / "validation.md"
HEAD = "| Where | What | Paper | calolab | σ | Showers | Run | Cause |\n"
HEAD += "|---|---|--:|--:|--:|--:|---|---|"
CITED = {"E", "G"}  # the causes that rows name; the template has these two rows as text


def pull(paper: str, ours: Found) -> float:
    """A paper's number with no error is given ours, and that of its own rounding."""
    value, _, error = paper.partition(" ± ")
    rounding = 10.0 ** int(Decimal(value).as_tuple().exponent) / np.sqrt(12)
    return (ours.value - float(value)) / np.linalg.norm(
        [ours.error, float(error or ours.error), rounding]
    )


def row(where: str, what: str, paper: str, ours: Found, cause: str = "") -> str:
    """`cause` is the letter of a note, which a difference beyond two sigmas must have."""
    sigmas = pull(paper, ours)
    if abs(sigmas) > 2 and not cause:
        raise ValueError(f"{where}, {what}: {ours} against {paper} has no cause")
    shown = f"{sigmas:+.1f}" if abs(sigmas) < 10 else f"{sigmas:+.0f}"
    return _line(
        where, what, paper, ours, shown, ours.events, ours.run, cause if abs(sigmas) > 2 else ""
    )


def remark(
    where: str,
    what: str,
    paper: str,
    ours: Found | Sequence[Found],
    cause: str = "",
    showers: str = "",
) -> str:
    """For what the paper shows or says without a number to test."""
    several = [ours] if isinstance(ours, Found) else ours
    return _line(
        where,
        what,
        paper,
        ", ".join(map(str, several)),
        "",
        showers or several[0].events,
        several[0].run,
        cause,
    )


def _line(*cells: object) -> str:
    CITED.update(str(cells[-1]))
    return f"| {' | '.join(map(str, cells))} |"


def paper_curve(energy: float, noise: str, stochastic: str, constant: str) -> str:
    """In per cent. The paper gives no correlations, so each term's error counts in full."""
    terms = np.array([text.split(" ± ") for text in (noise, stochastic, constant)], float)
    parts, errors = (terms * np.array([[100 / energy], [energy**-0.5], [1]])).T
    total = np.linalg.norm(parts)
    return f"{total:.2f} ± {np.linalg.norm(parts * errors) / total:.2f}"


def against_table(where: str, what: str, cells: Cells, cause: str) -> str:
    """Ours over the paper's, for all of a table's cells."""
    ratios = [ours.value / paper for paper, ours in cells]
    pulls = np.abs([pull(f"{paper:g}", ours) for paper, ours in cells])
    error = np.median([ours.error / ours.value for _, ours in cells])
    ours = f"{min(ratios):.3f} to {max(ratios):.3f} of it, each ± {error:.1g}"
    beyond = f"{np.sum(pulls > 2)} over 2"
    if pulls.max() > 2 and not cause:
        raise ValueError(f"{where}, {what}: {ours} has no cause")
    first = cells[0][1]
    return _line(
        where,
        what,
        f"{len(cells)} values",
        ours,
        beyond,
        first.events,
        first.run,
        cause * bool(pulls.max() > 2),
    )


def listed(table: list[list[float]], column: int, name: str, scan: str) -> Cells:
    places = [f"{line[0]} mm" if scan == "period" else line[0] / 100 for line in table]
    ours = [constant("sampling", name, "sampling", scan, place) for place in places]
    return [(line[column], found) for line, found in zip(table, ours, strict=True)]


def gridded(table: list[list[float]], name: str) -> Cells:
    return [
        (paper, constant("sampling", name, "sampling", "grid", line[0] / 100, f"{period} mm"))
        for line in table
        for period, paper in enumerate(line[1:], 1)
    ]


def each(function: Callable[..., Found], *energies: float, **options: object) -> list[Found]:
    return [function(energy, **options) for energy in energies]


def single_over_continuous(single: Method, continuous: Method) -> list[Found]:
    return [single.point(energy).over(continuous.at(energy)) for energy in (3, 5, 7, 10)]


def over_seeds(seeds: Sequence[Method], energy: float) -> tuple[Found, float, float, Found]:
    """The mean, the lowest, the highest, and the worst non-linearity. The test sample is shared."""
    found = [seed.at(energy, linearised=True) for seed in seeds]
    values = [one.value for one in found]
    mean = found[0]._replace(value=np.mean(values), error=np.mean([one.error for one in found]))
    biases = [seed.field("worst_nonlinearity") for seed in seeds]
    return mean, min(values), max(values), max(biases, key=lambda bias: abs(bias.value))


def shifts(*cases: tuple[str, str]) -> dict[str, list[str]]:
    """Each quantity of some checks' readouts, in per cent; bold unless it clearly agrees."""
    table: dict[str, list[str]] = {}
    for column, (run, readout) in enumerate(cases):
        for one in (one for one in check(run).comparisons if one.readout == readout):
            name = (
                one.quantity
                if one.quantity.startswith("sum")
                else re.sub(r" \(.*\)", "", one.quantity)
            )
            text = f"{100 * one.shift.value:+.2f} ± {100 * one.shift.error:.2f}"
            cells = table.setdefault(name, [f"{100 * one.tolerance:g}", *[""] * len(cases)])
            cells[column + 1] = text if one.verdict == "agrees" else f"**{text}**"
    return table


def render() -> str:
    templates = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    functions = (
        against_table,
        check,
        constant,
        shifts,
        each,
        equivalent_thickness,
        gridded,
        listed,
        method,
        over_seeds,
        paper_curve,
        remark,
        results,
        row,
        single_over_continuous,
    )
    return templates.from_string((HERE / "page.md.j2").read_text("utf-8")).render(
        **{function.__name__: function for function in functions},
        tables=tomllib.loads((HERE / "pbwo4-tables.toml").read_text("utf-8")),
        runs=RUNS,
        head=HEAD,
        cited=CITED,
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
