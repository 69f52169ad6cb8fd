"""Top terms: a panel of bars for each cluster, in a grid on one pair of axes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from klados.evaluation.crosstab import format_cluster_heading
from klados.evaluation.terms.description import TermDescription, format_term, format_term_share
from klados.evaluation.terms.keyness import DEFAULT_TERM_COUNT, rank_terms
from klados.plot.style import (
    LITERAL_TEXT,
    NEUTRAL_COLOR,
    format_label,
    get_axis_length,
    get_cluster_color,
    prepare_axes,
)
from klados.runtime.arrays import Array
lazy from klados.core.partition import Partition

_MAX_CLUSTERS = 30
_MAX_PANELS_ACROSS = 5
_BAR_START, _BAR_WIDTH = 0.46, 0.33  # as fractions of a panel's width
_HEADING_LINES = 2.2
_PANEL_INCHES, _LINE_INCHES = 2.3, 0.17


class _Bar(NamedTuple):
    label: str
    value: float
    overall_value: float
    text: str


def plot_top_terms(description: TermDescription, ax: Axes | None, max_terms: int) -> Axes:
    """Plot the share of each cluster's rows that has each of its first `max_terms` terms."""
    top_terms, shares, overall_shares, *_ = description.term_statistics
    panels = [
        [
            _Bar(format_term(name), row[column], overall_shares[column], format_term_share(row[column]))
            for name, column, _ in terms[:max_terms]
        ]
        for terms, row in zip(top_terms, shares)
    ]
    caption = "A bar is the share of the cluster's rows that have the term, and the tick is the overall share."
    return _draw_panels(description.cluster_headings, description.cluster_shares, panels, caption, ax)


def plot_top_columns(result: Partition, means: Array, weights: Array, ax: Axes | None) -> Axes:
    """Plot the most over-represented columns of the clusters of `result`, which have `means` and `weights`."""
    shares = weights / weights.sum()
    overall, totals = shares @ means, np.maximum(means, 0) * shares[:, None]
    panels = [
        [_Bar(format_term(column), row[column], overall[column], f"{row[column]:.2g}") for column in columns]
        for (columns, _), row in zip(rank_terms(totals, means > overall, DEFAULT_TERM_COUNT), means)
    ]
    headings = list(map(format_cluster_heading, result.map_labels_to_names(np.arange(result.k)).tolist()))
    return _draw_panels(headings, shares, panels, "A bar is the cluster's mean, and the tick is the overall mean.", ax)


def _draw_panels(
    headings: Sequence[str], shares: Array, panels: Sequence[Sequence[_Bar]], caption: str, ax: Axes | None
) -> Axes:
    if len(panels) > _MAX_CLUSTERS:
        panels, caption = panels[:_MAX_CLUSTERS], f"{caption} The first {_MAX_CLUSTERS} clusters are shown."
    row_count = math.ceil(len(panels) / _MAX_PANELS_ACROSS)
    column_count, panel_height = math.ceil(len(panels) / row_count), max(map(len, panels)) + _HEADING_LINES
    height = row_count * panel_height
    ax = prepare_axes(ax, _PANEL_INCHES * max(column_count, 2.5), 0.4 + _LINE_INCHES * height)
    fitting_size = min(get_axis_length(ax, False) / height * 0.9, get_axis_length(ax, True) / column_count / 15)
    text_options = {"size": float(np.clip(fitting_size, 4, 8.5)), "va": "center", **LITERAL_TEXT}
    unit = _BAR_WIDTH / max((bar.value for bars in panels for bar in bars), default=1)
    for cluster, (bars, heading, share) in enumerate(zip(panels, headings, shares)):
        left, top = cluster % column_count, cluster // column_count * panel_height
        color, start = get_cluster_color(cluster), left + _BAR_START
        ax.text(left + 0.03, top + 0.8, f"{format_label(heading, 22)} ({share:.0%})", weight="bold", **text_options)
        ax.hlines(top + 1.45, left + 0.03, left + 0.95, color, linewidth=1.5)
        positions = top + _HEADING_LINES + np.arange(len(bars))
        ax.barh(positions, [bar.value * unit for bar in bars], 0.72, start, color=color)
        ticks = [start + max(bar.overall_value, 0) * unit for bar in bars]
        ax.vlines(ticks, positions - 0.44, positions + 0.44, "black", linewidth=0.7)
        for position, bar, tick in zip(positions, bars, ticks):
            ax.text(start - 0.02, position, format_label(bar.label, 16), ha="right", **text_options)
            ax.text(max(start + bar.value * unit, tick) + 0.02, position, bar.text, color=NEUTRAL_COLOR, **text_options)
    ax.set(xlim=(0, column_count), ylim=(height, 0), xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    ax.set_xlabel(caption, size=7.5)
    return ax
