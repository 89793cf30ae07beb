"""What all tables are made of, on the page and in the terminal."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from calolab.resolution import Value

Item = TypeVar("Item")
NOTHING = "-"


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join(
            "  ".join(
                cell.ljust(width) if i < self.text_columns else cell.rjust(width)
                for i, (cell, width) in enumerate(zip(line, widths, strict=True))
            ).rstrip()
            for line in lines
        )


def percent(value: Value | None) -> str:
    return value.percent() if value else NOTHING


def grouped(keys: Iterable[object], items: Iterable[Item]) -> list[list[Item]]:
    """The items of each key, in the order of first appearance."""
    groups: dict[object, list[Item]] = {}
    for key, item in zip(keys, items, strict=True):
        groups.setdefault(key, []).append(item)
    return list(groups.values())
