"""Line plots of the columns of a segmented sequence, stacked vertically, with the segment means."""

import numpy as np
from matplotlib.axes import Axes

from klados.data.adapters.cells import as_array
from klados.data.adapters.sources import Data
from klados.errors import InputError
from klados.plot.style import (
    NEUTRAL_COLOR,
    format_label,
    get_axis_length,
    get_cluster_color,
    prepare_axes,
    set_tick_labels,
)
from klados.runtime.arrays import Array
lazy from klados.methods.segmentation.result import Runs

_MAX_COLUMNS = 12
_MAX_LABELED_SEGMENTS = 30
_BAND_HEIGHT = 0.84  # as a fraction of the vertical space of one column


def plot_segment_profiles(runs: Runs, ax: Axes | None, along: Data) -> Axes:
    """Scale each column to a separate band, from its minimum to its maximum. A single column keeps its scale."""
    positions, has_label = _validate_positions(along, runs.rows.count), runs.labels >= 0
    row_means = np.where(has_label[:, None], runs.mean_matrix[runs.labels], np.nan)
    values = row_means if runs.values is None else runs.values
    explained = row_means[has_label].var(axis=0) / np.maximum(np.nanvar(values, axis=0), np.finfo(float).tiny)
    displayed_columns = np.sort(np.argsort(-explained, kind="stable")[:_MAX_COLUMNS])
    ax = prepare_axes(ax, 9, max(3.6, 1.2 + 0.55 * len(displayed_columns)))
    boundaries = positions[runs.starts[1:] - 1] + (positions[runs.starts[1:]] - positions[runs.starts[1:] - 1]) / 2
    edges = np.concatenate([positions[:1], boundaries, positions[-1:]])
    colors = [get_cluster_color(segment) for segment in range(runs.k)]
    for band, column in enumerate(displayed_columns):
        series, means = values[:, column], runs.mean_matrix[:, column]
        if len(displayed_columns) > 1:
            low, high = np.nanmin(series), np.nanmax(series)
            series, means = (((x - low) / (high - low or 1) - 0.5) * _BAND_HEIGHT - band for x in (series, means))
        ax.plot(positions, series, color=NEUTRAL_COLOR, linewidth=0.7 if len(positions) < 2000 else 0.3)
        ax.hlines(means, edges[:-1], edges[1:], colors, linewidth=2.2, zorder=3)
    for segment, color in enumerate(colors):
        ax.axvspan(edges[segment], edges[segment + 1], color=color, alpha=0.09, linewidth=0)
    _label_columns(ax, runs, displayed_columns)
    _label_segments(ax, runs, edges)
    ax.set_xlabel("Row" if along is None else format_label(getattr(along, "name", None) or "Place"), parse_math=False)
    ax.margins(x=0)
    return ax


def _validate_positions(along: Data, row_count: int) -> Array:
    """Return the x coordinate of each row: `along`, which must be monotonic, or by default the row index."""
    positions = np.arange(row_count) if along is None else as_array(along)
    if positions.shape != (row_count,):
        raise InputError(
            f"along has shape {positions.shape}, but there are {row_count:,} rows. Give one position for each."
        )
    if not ((positions[1:] >= positions[:-1]).all() or (positions[1:] <= positions[:-1]).all()):
        raise InputError(
            "along must only rise or only fall, as the rows' order does. Sort the table by it, and segment again."
        )
    return positions


def _label_columns(ax: Axes, runs: Runs, columns: Array) -> None:
    names = [format_label(runs.schema.roles.format_heading(runs.schema.names[column]), 40) for column in columns]
    if len(columns) > 1:
        pitch = get_axis_length(ax, False) / len(columns)
        set_tick_labels(ax, False, range(0, -len(columns), -1), names, pitch, max_length=40)
    elif runs.schema.has_column_names:
        ax.set_ylabel(names[0], parse_math=False)


def _label_segments(ax: Axes, runs: Runs, edges: Array) -> None:
    for segment, name in enumerate(runs.cluster_names if runs.k <= _MAX_LABELED_SEGMENTS else ()):
        middle = edges[segment] + (edges[segment + 1] - edges[segment]) / 2
        text_options = {"ha": "center", "va": "bottom", "size": 9, "parse_math": False}
        ax.text(middle, 1.01, format_label(name, 16), text_options, transform=ax.get_xaxis_transform())
