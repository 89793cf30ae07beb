"""Drawing the plain panels that methods and calibrations describe."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calolab.diagnostics import Panel
from calolab.report.style import grid, legend_below, log_if_wide, look, plain


def draw_panel(axes: Axes, panel: Panel, legend: bool = True) -> None:
    first_colour = 0
    if panel.cloud and len(panel.cloud[0]):
        first_colour = 2
        size = np.clip(200 / np.sqrt(len(panel.cloud[0])), 3, 12)
        axes.scatter(*panel.cloud, s=size, c=look(0)["color"], alpha=0.4, lw=0, rasterized=True)
        # A few far events must not squeeze the rest into a corner.
        for values, limits in zip(panel.cloud, ("xlim", "ylim"), strict=True):
            low, high = np.quantile(values, (0.005, 0.995))
            if high > low:
                axes.set(**{limits: (low - 0.12 * (high - low), high + 0.12 * (high - low))})
    for index, series in enumerate(panel.series, first_colour):
        if series.markers or series.errors:
            style = look(index)
            style.update(linestyle="-" if series.joined else "none", linewidth=0.8)
            axes.errorbar(
                series.x, series.y, series.errors or None, label=series.label, elinewidth=1, **style
            )
        else:
            axes.plot(series.x, series.y, label=series.label, color=look(index)["color"])
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label, title=plain(panel.title))
    for which in "x" * panel.log_x + "y" * panel.log_y:
        log_if_wide(axes, which, [v for series in panel.series for v in getattr(series, which)], 8)
    if panel.x_ticks:
        slanted = sum(map(len, panel.x_ticks)) > 30
        axes.set_xticks(
            range(len(panel.x_ticks)),
            panel.x_ticks,
            rotation=30 * slanted,
            ha="right" if slanted else "center",
        )
        axes.set_xlim(-0.5, len(panel.x_ticks) - 0.5)
        axes.xaxis.minorticks_off()
    if legend and any(series.label for series in panel.series):
        axes.legend()


def draw(panels: Sequence[Panel], columns: int = 3, one_legend: bool = False) -> Figure:
    figure, all_axes = grid(len(panels), columns, height=4.4 if len(panels) < 3 else 3.6)
    longest = max((len(tick) for panel in panels for tick in panel.x_ticks), default=0)
    figure.set_figheight(figure.get_figheight() * (1 + min(longest, 60) / 100))
    for axes, panel in zip(all_axes, panels, strict=True):
        draw_panel(axes, panel, legend=not one_legend)
    if one_legend:
        legend_below(figure, all_axes[0])
    return figure
