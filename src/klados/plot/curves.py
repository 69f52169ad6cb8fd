"""Curves that help to choose the number of clusters, or of axes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from klados.core.summary import format_value
from klados.errors import validate_integer
from klados.plot.style import NEUTRAL_COLOR, PALETTE, MatplotlibOptions, prepare_axes
from klados.runtime.arrays import Array
lazy from klados.methods.hierarchy.tree import Tree
lazy from klados.methods.ordination.result import Ordination

_HIGHLIGHT_COLOR = PALETTE[5]
_FULL_PLOT_ROW_THRESHOLD = 200
_DEFAULT_LEVEL_COUNT = 50
_DEFAULT_AXIS_COUNT = 20
_MIN_PLOTTED_K = 12
_MAX_LABELED_JUMPS = 4
_LABEL_WIDTH = 0.15  # as a fraction of the axis


def plot_cost_curve(costs: Array, selected_k: int, title: str, ax: Axes | None) -> Axes:
    """Plot `costs` for k = 1, 2, ..., up to at least twice `selected_k`, and highlight `selected_k`."""
    ax, costs = prepare_axes(ax, 6, 3.6), costs[: max(2 * selected_k, _MIN_PLOTTED_K)]
    ks = np.arange(1, len(costs) + 1)
    ax.plot(ks, costs, "o-", color=NEUTRAL_COLOR, markersize=4)
    for cost in costs[ks == selected_k]:
        ax.plot(selected_k, cost, "o", color=_HIGHLIGHT_COLOR, markersize=9)
        ax.annotate(f"k = {selected_k}", (selected_k, cost), (8, 8), textcoords="offset points", color=_HIGHLIGHT_COLOR)
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda cost, _: format_value(cost)))
    ax.set(xlabel="Number of clusters", ylabel=title, ylim=(0, None))
    return ax


def plot_merge_heights(tree: Tree, ax: Axes | None, last: int | None) -> Axes:
    """Plot the heights of the `last` merges of `tree`, and highlight the record jumps."""
    ax, heights = prepare_axes(ax, 6, 3.6), tree.heights
    if last is None:
        last = len(tree) if len(tree) <= _FULL_PLOT_ROW_THRESHOLD else max(_DEFAULT_LEVEL_COUNT, 2 * tree.suggest_k())
    first_level = max(len(tree) - validate_integer("last", last), tree.pruned_level + 1)
    ks = np.arange(len(tree) - first_level, 0, -1)
    ax.plot(
        ks, heights[first_level - 1 :], "o-" if len(ks) <= 100 else "-", color=NEUTRAL_COLOR, markersize=3, linewidth=1
    )
    jump_levels = np.array([level for level, _ in tree.jumps() if level >= first_level], int)
    jump_ks = len(tree) - jump_levels
    ax.vlines(
        jump_ks, heights[jump_levels - 1], heights[jump_levels], _HIGHLIGHT_COLOR, linewidth=2.5, label="Record jump"
    )
    ax.hlines(heights[jump_levels], jump_ks, jump_ks - 1, _HIGHLIGHT_COLOR, linewidth=0.8, linestyles="dotted")
    if (suggested_k := tree.suggest_k()) in ks:
        ax.plot(suggested_k, heights[-suggested_k], "o", color=PALETTE[0], label=f"Suggested: k = {suggested_k}")
    max_label_height = np.inf
    for level in jump_levels[::-1][:_MAX_LABELED_JUMPS]:
        is_label_inside = level - first_level > _LABEL_WIDTH * len(ks)
        if is_label_inside and (middle := heights[level - 1 : level + 1].mean()) < max_label_height:
            k = len(tree) - level
            text_options: MatplotlibOptions = {"ha": "right", "va": "center", "color": _HIGHLIGHT_COLOR, "size": 8}
            ax.annotate(f"k = {k:,}", (k, middle), (-5, 0), textcoords="offset points", **text_options)
            max_label_height = middle - 0.04 * heights.max()
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.xaxis.set_inverted(True)
    ax.legend(loc="upper left", frameon=False)
    ax.set(xlabel="Clusters left after the merge", ylabel="Height")
    return ax


def draw_scree_plot(ordination: Ordination, ax: Axes | None) -> Axes:
    """Plot the fraction of the inertia on each axis of `ordination`."""
    ax, shares = prepare_axes(ax, 6, 3.6), ordination.shares[ordination.shares > 0]
    shares = shares[: max(_DEFAULT_AXIS_COUNT, ordination.n_axes)]
    axis_numbers, retained_count = np.arange(1, len(shares) + 1), ordination.n_axes
    ax.bar(
        axis_numbers[:retained_count],
        shares[:retained_count],
        color=PALETTE[0],
        label=f"Kept: {shares[:retained_count].sum():.1%} of the inertia",
    )
    ax.bar(axis_numbers[retained_count:], shares[retained_count:], color="#bbbbbb")
    if (corrected := ordination.benzecri_shares) is not None:
        ax.plot(
            axis_numbers,
            corrected[: len(axis_numbers)],
            "o-",
            color=_HIGHLIGHT_COLOR,
            markersize=4,
            label="By Benzécri's correction",
        )
    ax.xaxis.set_major_locator(MaxNLocator(20, integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False)
    ax.set(xlabel="Axis", ylabel="Share of the inertia", xlim=(0.4, len(axis_numbers) + 0.6))
    return ax
