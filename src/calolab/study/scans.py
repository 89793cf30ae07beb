"""A scan's settings: which keys of a study vary, and what runs at each point."""

import math
from itertools import product
from typing import Any, Self

from pydantic import field_validator, model_validator

from calolab.reco import Scale
from calolab.settings import Name, Settings
from calolab.study.reading import flatten

MAX_POINTS = 1000


class Scan(Settings):
    """Several keys in `vary` span a grid, unless they go `together`. `set` holds at all points.

    Without `refit`, the methods are those fitted on the unchanged study.
    """

    vary: dict[str, Any]
    set: dict[str, Any] = {}
    together: bool = False
    refit: bool = True
    readouts: tuple[Name, ...] | None = None
    methods: tuple[Name, ...] | None = None
    scales: tuple[Scale, ...] | None = None

    @field_validator("vary", "set", mode="after")
    @classmethod
    def _has_dotted_keys(cls, table: dict[str, Any]) -> dict[str, Any]:
        dotted = flatten(table)
        if fixed := [key for key in dotted if key.split(".")[0] in ("scans", "extends", "title")]:
            raise ValueError(f"a scan cannot change {fixed[0]}")
        return dotted

    @model_validator(mode="after")
    def _has_points(self) -> Self:
        if not self.vary:
            raise ValueError("vary needs a key and its values, as in vary.seed = [1, 2]")
        for key, values in self.vary.items():
            if not (isinstance(values, list) and values):
                raise ValueError(f"vary.{key} should be a list of the values to take")
        sizes = [len(values) for values in self.vary.values()]
        if self.together and min(sizes) != max(sizes):
            raise ValueError("keys that vary together need equally many values")
        if (points := sizes[0] if self.together else math.prod(sizes)) > MAX_POINTS:
            raise ValueError(f"{points:,} points; the limit is {MAX_POINTS:,}")
        if len({repr(point) for point in self.points}) < points:
            raise ValueError("a point is listed twice")
        return self

    @property
    def points(self) -> list[dict[str, Any]]:
        lists = self.vary.values()
        rows = zip(*lists, strict=True) if self.together else product(*lists)
        return [dict(zip(self.vary, row, strict=True)) for row in rows]

    def covers(self, table: str, name: str) -> bool:
        """Whether one of the "readouts" or "methods" runs: by default, those that are varied."""
        if (listed := getattr(self, table)) is not None:
            return name in listed
        paths = [[*key.split("."), ""] for key in self.vary]
        return any(path[0] != table or path[1] in (name, "") for path in paths)


def as_text(value: Any) -> str:
    """A value of a study file, for labels."""
    if isinstance(value, dict):
        return ", ".join(f"{key} = {as_text(inner)}" for key, inner in flatten(value).items())
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
