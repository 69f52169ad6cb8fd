"""Silhouette widths, cluster by cluster."""

import numpy as np
from matplotlib.axes import Axes

from klados.core.labels import encode_labels
from klados.data.column import Column
from klados.plot.style import (
    NEUTRAL_COLOR,
    format_label,
    get_axis_length,
    get_cluster_color,
    prepare_axes,
    set_tick_labels,
)
from klados.runtime.arrays import Array
lazy from klados.methods.medoids.result import Medoids

_OUTLINE_POINT_COUNT = 2000  # points per cluster outline, which exceeds any display resolution


def plot_medoid_silhouettes(result: Medoids, ax: Axes | None) -> Axes:
    margins = result.margins if result.binned_margins is None else _expand_bins(result.binned_margins, result.labels)
    ax = plot_silhouette_widths(margins, encode_labels(result), result.metric, None, ax)
    ax.set_xlabel(f"Margin over the next medoid (mean {margins[result.labels >= 0].mean():.2f})")
    return ax


def _expand_bins(binned_margins: list[Array], labels: Array) -> Array:
    """Return a margin for each row, such that each cluster has the distribution of its bins."""
    margins = np.zeros(len(labels))
    for cluster, means in enumerate(binned_margins):
        for rows, mean in zip(np.array_split(np.flatnonzero(labels == cluster), len(means)), means):
            margins[rows] = mean
    return margins


def plot_silhouette_widths(
    widths: Array, clusters: Column, metric: str | None, weights: Array | None, ax: Axes | None
) -> Axes:
    """Plot the sorted `widths` of each cluster. `weights` covers only the rows that have a cluster."""
    ax, names = prepare_axes(ax, 6, 4.5), clusters.levels or ()
    order, sizes = np.lexsort([-widths, clusters.values]), np.bincount(clusters.values)
    spacing = sizes[1:].sum() * 0.2 / len(names) + 1
    starts = np.cumsum(sizes[1:] + spacing) - sizes[1:]
    for index, (rows, start) in enumerate(zip(np.split(order, np.cumsum(sizes)[:-1])[1:], starts)):
        ranks = np.unique(np.linspace(0, len(rows), _OUTLINE_POINT_COUNT).astype(int))
        color = get_cluster_color(names[index] if isinstance(names[index], int) else index)
        ax.fill_betweenx(
            start + ranks, widths[rows[np.minimum(ranks, len(rows) - 1)]], step="post", color=color, linewidth=0
        )
    midpoints, mean = starts + sizes[1:] / 2, float(np.average(widths[clusters.values > 0], weights=weights))
    metric_text = "" if metric is None else f" under {format_label(metric)}"
    ax.axvline(mean, color=NEUTRAL_COLOR, linestyle=(0, (4, 3)), linewidth=0.8)
    end = starts[-1] + sizes[-1] + spacing
    set_tick_labels(
        ax, False, midpoints.tolist(), names, get_axis_length(ax, False) * np.diff(midpoints).min(initial=end) / end
    )
    ax.set(
        xlabel=f"Silhouette width{metric_text} ({'mean' if weights is None else 'weighted mean'} {mean:.2f})",
        ylabel="Cluster",
        ylim=(end, 0),
        xlim=(min(np.nanmin(widths), 0) - 0.03, 1),
    )
    return ax
