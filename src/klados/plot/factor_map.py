"""The factor map: the rows on two axes, the clusters' centres, and the columns and levels that explain the axes."""

from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
lazy from scipy.spatial import ConvexHull, QhullError

from klados.core.labels import Labels, encode_labels
from klados.core.partition import Partition
from klados.data.column import Column
from klados.errors import InputError, format_count
from klados.methods.ordination.environment import EnvironmentFit
from klados.methods.ordination.projection import TITLES
from klados.plot.labelling import PointLabel, draw_point_labels, wrap_label
from klados.plot.map_variables import (
    LegendEntry,
    build_column_legend,
    build_column_marks,
    build_environment_legend,
    build_environment_marks,
    scale_arrows,
)
from klados.plot.style import LITERAL_TEXT, NEUTRAL_COLOR, PALETTE, get_cluster_color, prepare_axes
from klados.runtime.arrays import Array
lazy from klados.methods.ordination.result import Ordination

_MAX_SCATTER_POINTS = 10_000  # with more rows, a density image replaces the scatter plot
_MAX_LABELED_ROWS = 50
_MAX_LABEL_LEVELS = 40
MAX_LABELED_CENTERS = 100
_LEGEND_LINE_COUNT = 36  # in each column of the legend
_LEGEND_COLUMN_WIDTH = 1.8  # inches
_OUTLIER_FRACTION = 0.0005  # of the rows, at each end of an axis
_DENSITY_RESOLUTION = 220
_ROW_COLOR = "#8a97a3"
_MARKERS = "o", "s", "v", "P"  # one for each repetition of the palette


def draw_factor_map(
    ordination: Ordination,
    labels: Labels,
    ax: Axes | None,
    plane: list[int],
    n_labels: int,
    hulls: bool,
    environment: EnvironmentFit | None,
) -> Axes:
    """Implement `Ordination.plot`. `plane` has the indices of the two axes."""
    points = np.asarray(ordination.as_table().columns.to_float64_matrix())[:, plane]
    rows, clusters = np.flatnonzero(~np.isnan(points[:, 0])), _encode_clusters(ordination, labels)
    if hulls and clusters is None:
        raise InputError("hulls=True outlines clusters, but labels is None. Pass a clustering, or a label per row.")
    points, weights, clusters = points[rows], ordination.masses[rows], None if clusters is None else clusters.take(rows)

    radius, has_environment = float(np.quantile(np.hypot(*points.T), 0.99)), environment is not None
    marks = build_column_marks(ordination.projection, plane, n_labels, getattr(labels, "name", None), has_environment)
    is_visible = find_visible_points(points)
    legend = [*build_cluster_legend(clusters, int(np.count_nonzero(is_visible))), *build_column_legend(marks)]
    marks = scale_arrows(marks, radius)
    if environment is not None:
        marks = [*scale_arrows(build_environment_marks(environment), radius), *marks]
        legend += build_environment_legend(environment)

    legend_column_count = ceil(sum(text.count("\n") + 1 for _, text in legend) / _LEGEND_LINE_COUNT)
    ax = prepare_axes(ax, max(8, 7.2 + _LEGEND_COLUMN_WIDTH * legend_column_count), 6.4)
    _configure_axes(ax, ordination, plane, np.vstack([points[is_visible], *(mark.position for mark in marks)]))
    draw_rows(ax, points[is_visible], None if clusters is None else clusters.take(is_visible), hulls)
    draw_legend(ax, legend, legend_column_count)

    center_labels = [] if clusters is None else _list_center_labels(points, weights, clusters)
    point_labels = [*center_labels[:MAX_LABELED_CENTERS], *(mark.build_label() for mark in marks)]
    if ordination.names is not None and len(points) <= _MAX_LABELED_ROWS:
        names = ordination.rows.get_names_or_indices(rows)
        point_labels += [PointLabel(wrap_label(name), x, y, "#6b7680") for name, (x, y) in zip(names, points)]
    is_drawn = draw_point_labels(ax, point_labels)
    for mark, has_label in zip(marks, is_drawn[len(center_labels[:MAX_LABELED_CENTERS]) :]):
        if has_label or mark.style.is_required:
            mark.draw(ax)
    unplaced_count = sum(label.is_required and not has_label for label, has_label in zip(point_labels, is_drawn))
    unplaced_count += len(center_labels[MAX_LABELED_CENTERS:])
    _annotate_omissions(ax, int(np.count_nonzero(~is_visible)), unplaced_count)
    return ax


def draw_rows(ax: Axes, points: Array, clusters: Column | None, hulls: bool) -> None:
    draw = _draw_scatter if len(points) <= _MAX_SCATTER_POINTS else _draw_density
    draw(ax, points, clusters)
    if hulls and clusters is not None:
        _draw_hulls(ax, points, clusters)


def _annotate_omissions(ax: Axes, row_count: int, label_count: int) -> None:
    counts = {"outlying row": row_count, "label": label_count}
    if omissions := " and ".join(format_count(count, noun) for noun, count in counts.items() if count):
        # Inside the axes, since a title would change the layout for which the labels were placed.
        ax.text(1, 0.005, f"{omissions} not shown", transform=ax.transAxes, ha="right", size=8, color=NEUTRAL_COLOR)


def _encode_clusters(ordination: Ordination, labels: Labels) -> Column | None:
    """Return `labels` as a categorical column that is aligned with the rows of `ordination`."""
    if labels is None:
        return None
    if isinstance(labels, str):
        raise InputError(
            f"labels={labels!r} is a column name, but an ordination does not store its table. "
            f"Pass the column itself, as in table[{labels!r}]."
        )
    clusters = encode_labels(labels, ordination.rows)
    if (level_count := len(clusters.levels or ())) > _MAX_LABEL_LEVELS and not isinstance(labels, Partition):
        raise InputError(
            f"labels has {level_count:,} distinct values, and more than {_MAX_LABEL_LEVELS} cannot be told apart by "
            "colour. Group them first, as with klados.fisher."
        )
    return clusters


def find_visible_points(points: Array) -> Array:
    """Return a mask that excludes extreme outliers, which would compress all other rows into a corner."""
    low, high = np.quantile(points, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION], axis=0, method="nearest")
    margin = 0.1 * (high - low).max() or np.inf
    is_visible: Array = ((points >= low - margin) & (points <= high + margin)).all(axis=1)
    return is_visible


def _configure_axes(ax: Axes, ordination: Ordination, plane: list[int], points: Array) -> None:
    """Label the axes, and set limits that contain `points` with an equal aspect ratio, so distances are undistorted."""
    corrected = ordination.benzecri_shares
    for plot_axis, axis in zip((ax.xaxis, ax.yaxis), plane):
        correction_text = "" if corrected is None else f", or {corrected[axis]:.0%} by Benzécri's correction"
        share = f"{ordination.shares[axis]:.1%} of the inertia{correction_text}"
        plot_axis.set_label_text(f"{TITLES[ordination.method]} axis {axis + 1} ({share})")
    low, high = points.min(axis=0), points.max(axis=0)
    margin = 0.09 * (high - low).max()
    ax.update_datalim([low - margin, high + margin])
    ax.margins(0)
    ax.set_aspect("equal", "datalim")
    for draw in ax.axhline, ax.axvline:
        draw(0, color="#cccccc", linewidth=0.6, zorder=0)


def _build_color_table(clusters: Column | None) -> Array:
    """Return an RGB colour for each code of `clusters`. Code 0 is for rows without a cluster."""
    k = 0 if clusters is None else len(clusters.levels or ())
    return np.array([to_rgb(color) for color in (_ROW_COLOR, *map(get_cluster_color, range(k)))])


def _draw_scatter(ax: Axes, points: Array, clusters: Column | None) -> None:
    codes = np.zeros(len(points), int) if clusters is None else clusters.values
    # Categorical data has many coincident rows, so the marker area grows with their count.
    unique_points, counts = np.unique(np.column_stack([points, codes]), axis=0, return_counts=True)
    order = np.random.default_rng(0).permutation(len(unique_points))  # so that no cluster covers another
    areas = np.clip(900 / len(points) ** 0.6, 4, 30) * np.minimum(counts[order] ** 0.7, 60)
    x, y, code = unique_points[order].T
    opacity = 0.85 if len(points) < 300 else 0.5
    colors, marker_indices = _build_color_table(clusters)[code.astype(int)], _get_marker_index(code.clip(1) - 1)
    for index in np.unique(marker_indices).tolist():
        rows = marker_indices == index
        ax.scatter(x[rows], y[rows], areas[rows], colors[rows], marker=_MARKERS[index], alpha=opacity, lw=0, zorder=2)


def _get_marker_index(clusters: Array) -> Array:
    indices: Array = clusters.astype(int) // len(PALETTE) % len(_MARKERS)
    return indices


def _draw_density(ax: Axes, points: Array, clusters: Column | None) -> None:
    """Draw an image in which each pixel has the mean colour of its rows, and an opacity that grows with their count."""
    low, cell_size = points.min(axis=0), np.ptp(points, axis=0).max() / _DENSITY_RESOLUTION
    column, row = ((points - low) / cell_size).astype(int).T
    shape = row.max() + 1, column.max() + 1
    cell = np.ravel_multi_index((row, column), shape)
    counts = np.bincount(cell, minlength=shape[0] * shape[1])
    colors = (
        np.tile(to_rgb(NEUTRAL_COLOR), (len(points), 1))
        if clusters is None
        else _build_color_table(clusters)[clusters.values]
    )
    channels = [np.bincount(cell, channel, len(counts)) / np.maximum(counts, 1) for channel in colors.T]
    opacity = np.where(counts > 0, 0.3 + 0.65 * np.log1p(counts) / np.log1p(counts.max()), 0)
    image = np.column_stack([*channels, opacity]).reshape(*shape, 4).clip(0, 1)
    extent = low[0], low[0] + cell_size * shape[1], low[1], low[1] + cell_size * shape[0]
    artist = ax.imshow(image, origin="lower", extent=extent, interpolation="nearest", zorder=2)
    artist.sticky_edges.x.clear()
    artist.sticky_edges.y.clear()
    ax.set_aspect("equal", "datalim")
    ax.autoscale()


def _draw_hulls(ax: Axes, points: Array, clusters: Column) -> None:
    order = np.argsort(clusters.values, kind="stable")
    sizes = np.bincount(clusters.values)
    for cluster, members in enumerate(np.split(points[order], np.cumsum(sizes)[:-1])[1:]):
        if len(members) > 1:
            color = to_rgb(get_cluster_color(cluster))
            ax.fill(*_compute_hull(members).T, facecolor=(*color, 0.1), edgecolor=color, linewidth=1, zorder=1)


def _compute_hull(points: Array) -> Array:
    """Return the vertices of the convex hull in order or, for collinear `points`, the two ends of their segment."""
    try:
        vertices = ConvexHull(points).vertices
    except QhullError:
        positions = points[:, np.ptp(points, axis=0).argmax()]
        vertices = [positions.argmin(), positions.argmax()]
    hull: Array = points[vertices]
    return hull


def _list_center_labels(points: Array, weights: Array, clusters: Column) -> list[PointLabel]:
    """Return a label for the weighted centre of each cluster, by descending weight."""
    names = clusters.levels or ()
    totals, x, y = (np.bincount(clusters.values, weights * values, len(names) + 1)[1:] for values in (1, *points.T))
    return [
        PointLabel(
            wrap_label(names[cluster], 20),
            x[cluster] / totals[cluster],
            y[cluster] / totals[cluster],
            weight="bold",
            is_required=True,
            frame_color=get_cluster_color(cluster),
        )
        for cluster in np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)].tolist()
    ]


def build_cluster_legend(clusters: Column | None, row_count: int) -> list[LegendEntry]:
    """Return the legend of the clusters, unless two of them look alike, which leaves only their direct labels."""
    names = () if clusters is None else clusters.levels or ()
    if not 0 < len(names) <= len(PALETTE) * (len(_MARKERS) if row_count <= _MAX_SCATTER_POINTS else 1):
        return []
    entries: list[LegendEntry] = [
        (Line2D([], [], color=get_cluster_color(cluster), marker=_MARKERS[index], ls="none"), wrap_label(name))
        for cluster, (name, index) in enumerate(zip(names, _get_marker_index(np.arange(len(names)))))
    ]
    return [(None, "Cluster"), *entries]


def draw_legend(ax: Axes, entries: list[LegendEntry], column_count: int) -> None:
    if not entries:
        return
    legend = ax.legend(
        [handle or Line2D([], [], visible=False) for handle, _ in entries],
        [text for _, text in entries],
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=column_count,
        frameon=False,
        fontsize=8,
        labelspacing=0.4,
    )
    for text, (handle, _) in zip(legend.get_texts(), entries):
        text.set(weight="normal" if handle else "bold", **LITERAL_TEXT)
