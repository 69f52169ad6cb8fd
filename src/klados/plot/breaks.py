"""The histogram of a variable, with its natural breaks."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from klados.core.summary import format_value
from klados.plot.map_colors import ColormapArgument, sample_colormap
from klados.plot.style import (
    LITERAL_TEXT,
    NEUTRAL_COLOR,
    PALETTE,
    add_legend,
    format_label,
    get_axis_length,
    prepare_axes,
)
lazy from klados.methods.breaks.result import Breaks

_MAX_BREAK_LINES = 60


def plot_breaks_histogram(breaks: Breaks, ax: Axes | None, format: str | None, cmap: ColormapArgument | None) -> Axes:
    """Draw the histogram. A bin that contains a break is split between the colours of both classes."""
    is_subplot, colors = ax is not None, breaks.colors if cmap is None else sample_colormap(cmap, breaks.k)
    ax, (weights, edges) = prepare_axes(ax, 8, 4), breaks.histogram.get()
    cuts = np.union1d(edges, breaks.cuts)
    midpoints = cuts[:-1] / 2 + cuts[1:] / 2
    heights, clusters = weights[np.searchsorted(edges[1:-1], midpoints)], np.searchsorted(breaks.cuts, midpoints)
    positions = breaks.value_codec.decode(cuts)
    is_duration = positions.dtype.kind == "m"
    positions = positions / np.timedelta64(1, "s") if is_duration else positions
    ax.bar(
        positions[:-1],
        heights,
        np.diff(positions),
        align="edge",
        color=[colors[cluster] for cluster in clusters],
        linewidth=0,
    )
    for cut in positions[np.searchsorted(cuts, breaks.cuts)] if breaks.k <= _MAX_BREAK_LINES else ():
        ax.axvline(cut, color=NEUTRAL_COLOR, linestyle=(0, (4, 3)), linewidth=0.8)
    if breaks.k <= len(PALETTE):
        handles = [ax.fill([], [], color=color)[0] for color in colors]
        texts = [
            f"{format_label(name)}:  {interval}  ({size:,})"
            for name, interval, size in zip(breaks.cluster_names, breaks.legend(format), breaks.sizes)
        ]
        # Outside a subplot, the legend would be clipped or would cover the adjacent axes.
        add_legend(ax, handles, texts, "Class", "inside" if is_subplot else "right")
    if positions.dtype.kind == "f":
        label_length = len(f"{abs(positions).max():,.0f}") + 3
        ax.xaxis.set_major_locator(MaxNLocator(max(2, min(8, int(get_axis_length(ax, True) / (7 * label_length))))))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: format_value(value, 10)))
    ax.set_xlabel(
        format_label("Value" if breaks.column is None else breaks.schema.roles.format_heading(breaks.column), 80)
        + " (seconds)" * is_duration,
        **LITERAL_TEXT,
    )
    ax.set_ylabel("Count" if np.array_equal(breaks.weights, breaks.sizes) else "Weight")
    return ax
