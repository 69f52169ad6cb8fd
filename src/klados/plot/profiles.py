"""Cluster profiles: one column of bars per cluster, each bar with its value and a tick at the overall value."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from itertools import groupby
from operator import attrgetter
from textwrap import fill
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from klados.core.partition import Partition
from klados.data.moments import Moments
from klados.evaluation.crosstab import MISSING, Crosstab, CrosstabRow, format_cluster_heading
from klados.evaluation.sums import ClusterSums, NumericStatistics
from klados.methods.prototypes.cost import PrototypeCost
from klados.methods.prototypes.kernels.points import SQUARES, WEIGHT, SufficientStatistics
from klados.plot.style import (
    LITERAL_TEXT,
    NEUTRAL_COLOR,
    format_label,
    get_axis_length,
    get_cluster_color,
    prepare_axes,
)
from klados.runtime.arrays import Array

_DEFAULT_MAX_ROWS = 30
_MAX_CLUSTERS = 16
_BAR_WIDTH = 0.52  # as a fraction of a column's width; the value is written in the remainder
_MAX_LABEL_LENGTH, _MAX_HEADING_LENGTH = 400, 100  # characters; the figure grows with the wrapped lines
_LABEL_WRAP_WIDTH, _HEADING_WRAP_WIDTH = 50, 16
_MAX_REPEATED_LENGTH = 24  # of a question that is written beside each of its levels
_CAPTIONS = {
    False: "A bar is the share of the cluster, and the tick is the overall share.",
    True: "A mean's bar runs left or right from the overall mean, in standard deviations.",
}


class _Label(NamedTuple):
    """A label of the vertical axis: of a row, or with no row, the heading of those below it."""

    text: str
    row: CrosstabRow | None
    starts_group: bool


def plot_profiles(
    table: Crosstab,
    ax: Axes | None,
    max_rows: int = _DEFAULT_MAX_ROWS,
    statistic_names: Mapping[Hashable, str] = frozendict(),
) -> Axes:
    """Plot up to `max_rows` of the most significant rows of `table`.

    `statistic_names` has the name of each column's statistic that is not a plain mean.
    """
    rows, k = _select_rows(table, max_rows), min(len(table.clusters), _MAX_CLUSTERS)
    labels = list(_iterate_labels(rows, statistic_names))
    names = [fill(format_label(label.text, _MAX_LABEL_LENGTH), _LABEL_WRAP_WIDTH) for label in labels]
    heights = np.array([0.4 + 0.6 * len(name.splitlines()) for name in names])
    label_positions, total_height = np.cumsum(heights) - heights / 2, max(heights.sum(), 1)
    positions = label_positions[[label.row is not None for label in labels]]
    max_line_length = max((len(text_line) for name in names for text_line in name.splitlines()), default=0)
    ax = prepare_axes(ax, 1.3 + 0.075 * max_line_length + 1.35 * max(k, 3), 1.5 + 0.24 * total_height)
    font_size = float(
        np.clip(min(get_axis_length(ax, False) / total_height * 0.6, get_axis_length(ax, True) / (k + 1) / 7), 4, 8.5)
    )

    starts, lengths, ticks = _compute_bars(rows, k)
    for cluster in range(k):
        ax.barh(positions, _BAR_WIDTH, 0.72, cluster, color="#f0f0f0")
        ax.barh(
            positions,
            lengths[:, cluster] * _BAR_WIDTH,
            0.72,
            cluster + starts * _BAR_WIDTH,
            color=get_cluster_color(cluster),
        )
        ax.vlines(cluster + ticks * _BAR_WIDTH, positions - 0.44, positions + 0.44, "black", linewidth=0.9)
    for position, row in zip(positions, rows):
        texts, is_significant = row.format_values(), row.is_significant
        for cluster in range(k):
            font_weight = "bold" if is_significant[cluster] else "normal"
            ax.text(
                cluster + _BAR_WIDTH + 0.02, position, texts[cluster], size=font_size, weight=font_weight, va="center"
            )
        ax.text(k + 0.25, position, texts[-1], size=font_size, color=NEUTRAL_COLOR, ha="center", va="center")

    headings = [
        f"{fill(format_label(format_cluster_heading(name), _MAX_HEADING_LENGTH), _HEADING_WRAP_WIDTH)}\n{share:.0%}"
        for name, share in zip(table.clusters, table.shares)
    ]
    ax.set_xticks([*(np.arange(k) + 0.38), k + 0.25], [*headings[:k], "Overall"], size=font_size + 0.5, **LITERAL_TEXT)
    ax.set_yticks(label_positions, names, size=font_size, **LITERAL_TEXT)
    for label, text, top in zip(labels, ax.get_yticklabels(), label_positions - heights / 2):
        text.set_fontweight("normal" if label.row else "bold")
        if label.starts_group and top:
            ax.axhline(top, color="#cccccc", linewidth=0.6)
    ax.xaxis.set_ticks_position("top")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set(xlim=(-0.03, k + 0.5), ylim=(total_height, 0))
    captions = [
        caption for is_mean, caption in _CAPTIONS.items() if any((row.level is None) == is_mean for row in rows)
    ]
    if any(row.polarity < 0 for row in rows):
        captions.append("A rating's bar runs right towards the positive end of its scale, even if that scores lowest.")
    truncation_note = f" The first {k} clusters are shown." if k < len(table.clusters) else ""
    ax.set_xlabel(
        "\n".join([*captions, f"Bold values differ from the overall one beyond chance.{truncation_note}"]), size=7.5
    )
    return ax


def _iterate_labels(rows: list[CrosstabRow], statistic_names: Mapping[Hashable, str]) -> Iterator[_Label]:
    """Yield the labels of `rows`. A stem, a scale or a long question that adjacent rows share is a heading."""
    is_after_heading = False
    for heading, battery in groupby(rows, lambda row: _format_shared_heading(row, statistic_names)):
        if heading:
            yield _Label(heading, None, True)
        for _, group in groupby(battery, attrgetter("column")):
            first, *others = group
            if others and len(first.item) > _MAX_REPEATED_LENGTH:
                yield _Label(first.item, None, not heading)
                yield from (_Label(str(row.level), row, False) for row in (first, *others))
                is_after_heading = True
                continue
            yield _Label(_format_row_label(first, statistic_names), first, is_after_heading and not heading)
            yield from (_Label(_format_row_label(row, statistic_names), row, False) for row in others)
            is_after_heading = bool(heading)


def _format_shared_heading(row: CrosstabRow, statistic_names: Mapping[Hashable, str]) -> str:
    if row.rating is None:
        return row.stem
    statistic, scale = statistic_names.get(row.column, "mean"), row.rating.scale.format_range()
    return f"{row.stem} ({statistic}, {scale})" if row.stem else f"{statistic.capitalize()}, {scale}"


def _format_row_label(row: CrosstabRow, statistic_names: Mapping[Hashable, str]) -> str:
    if row.level is not None:
        return f"{row.item}: {row.level}"
    return row.item if row.rating else f"{row.item} ({statistic_names.get(row.column, 'mean')})"


def _select_rows(table: Crosstab, max_rows: int) -> list[CrosstabRow]:
    """Return the rows with the highest v-tests, in table order. A binary column keeps only one of its two rows."""
    rows = table.rows
    columns = [row.column for row in rows]
    binary_starts = {columns.index(name) for name, count in Counter(columns).items() if count == 2}
    dropped = {index + (rows[index + 1].level == MISSING) for index in binary_starts}
    rows = [row for index, row in enumerate(rows) if index not in dropped]
    # Take each cluster's best row, then each cluster's second best, so that small clusters are also represented.
    strengths = np.array([abs(row.v_tests[:_MAX_CLUSTERS]) for row in rows]).reshape(len(rows), -1)
    ranked = dict.fromkeys(np.argsort(-strengths, axis=0, kind="stable").ravel().tolist())
    return [rows[index] for index in sorted(list(ranked)[:max_rows])]


def _compute_bars(rows: list[CrosstabRow], k: int) -> tuple[Array, Array, Array]:
    """Return each row's bar start, bar length by cluster, and tick position, as fractions of the full bar width."""
    values = np.nan_to_num([row.values for row in rows])
    is_mean = np.array([row.level is None for row in rows])
    scores = (values[:, :k] - values[:, -1:]) / np.array([[row.polarity * (row.deviation or 1)] for row in rows])
    scores[np.isnan([row.values[:k] for row in rows])] = 0
    scores /= 2 * abs(scores[is_mean]).max(initial=1)
    return is_mean / 2, np.where(is_mean[:, None], scores, values[:, :k]), np.where(is_mean, 0.5, values[:, -1])


def plot_center_profiles(
    result: Partition, model: PrototypeCost, statistics: SufficientStatistics, encoded_means: Array, ax: Axes | None
) -> Axes:
    """Plot profiles from the sufficient statistics of the clusters of `result`, so that the table is not needed."""
    categorical, numeric = np.flatnonzero(model.is_categorical).tolist(), np.flatnonzero(~model.is_categorical).tolist()
    counts = {}
    for j, levels, start, stop in zip(categorical, model.levels, model.offsets, model.offsets[1:]):
        level_counts = np.zeros((result.k, len(levels) + 2))
        level_counts[:, : stop - start] = statistics.level_weights[:, start:stop]
        # If missing is a level, it has the last code; move it to code 0.
        counts[j] = np.roll(level_counts[:, 1:], 1, axis=1)
    weights, scale = statistics.moments[:, :, WEIGHT], model.encoder.statistics["scale"]
    deviations = np.sqrt(statistics.moments[:, :, SQUARES] / np.where(weights > 0, weights, 1)) / scale
    means = encoded_means / scale
    shift = np.broadcast_to(model.encoder.statistics["shift"], weights.shape)
    if model.encoder.has_transforms:  # show the centres and their spread in the data's own units
        centers, below, above = (
            model.encoder.invert_transforms(shift + means + sign * deviations) for sign in (0, -1, 1)
        )
        shift, means, deviations = centers, np.zeros_like(centers), (above - below) / 2
    # `result` has no sums of squared weights, so each row counts as one in the v-tests, which only rank the lines.
    row_count = int(result.sizes.sum())
    rows_per_weight = row_count / statistics.cluster_weights.sum()
    counts = {j: level_weights * rows_per_weight for j, level_weights in counts.items()}
    moments = Moments(weights * rows_per_weight, shift, means, deviations)
    column_moments = (Moments(*(part[:, index] for part in moments)) for index in range(len(numeric)))
    numbers = {
        j: NumericStatistics.from_moments(column, column, row_count) for j, column in zip(numeric, column_moments)
    }
    sums = ClusterSums(result.sizes, statistics.cluster_weights, row_count, counts, counts, numbers)
    clusters = result.map_labels_to_names(np.arange(result.k)).tolist()
    statistic_names = dict.fromkeys(filter(model.encoder.has_nonlinear_transform, model.schema.names), "typical")
    if model.schema.roles.centers_ratings:
        statistic_names |= dict.fromkeys(model.schema.rating_scales, "centred mean")
    table = Crosstab.from_sums(clusters, model.schema, sums, skip_missing=False)
    return plot_profiles(table, ax, statistic_names=statistic_names)
