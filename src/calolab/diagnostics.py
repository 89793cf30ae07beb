"""What a method or a calibration wants shown, as plain numbers that any plotter can draw."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict

_MOST_SCATTERED = 5000


def _as_list(values: Any) -> Any:
    return np.asarray(values, float)[:: max(-(-len(values) // _MOST_SCATTERED), 1)].tolist()


Numbers = Annotated[Any, BeforeValidator(_as_list)]


class _Plain(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="constants")


class Series(_Plain):
    """A line; with `markers` or `errors`, points, which may be `joined`."""

    label: str
    x: Numbers
    y: Numbers
    errors: Numbers = []
    markers: bool = False
    joined: bool = False


class Panel(_Plain):
    """One pair of axes: a `cloud` of events, with series drawn over it.

    `log_x` and `log_y` take effect where the series span a wide range. `x_ticks` name the places
    0, 1, 2 and so on.
    """

    x_label: str
    y_label: str
    title: str = ""
    cloud: tuple[Numbers, Numbers] | None = None
    series: list[Series] = []
    x_ticks: list[str] = []
    log_x: bool = False
    log_y: bool = False


class Diagnostic(_Plain):
    """One figure."""

    caption: str
    panels: list[Panel]
