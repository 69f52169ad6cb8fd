"""The tables and notes from which each method builds the summary of its `Partition`."""

from collections.abc import Hashable, Mapping

import numpy as np

from klados.core.partition import Partition
from klados.core.summary import SummaryColumn, SummaryTable, format_center, format_percentages
from klados.data.coverage import format_coverage_notes
from klados.data.rows import make_names_unique
from klados.errors import format_count, format_list
from klados.model_selection import gain_rules
from klados.model_selection.suggestion import MAX_FALLBACK_K, Suggestion
from klados.runtime.arrays import Array

MAX_CLUSTER_COLUMNS = 12
_MAX_K_WITH_MEMBERS = 40
_DISPLAYED_MEMBER_COUNT = 5


def build_size_columns(
    partition: Partition, cluster_weights: Array | None, totals: Array | None = None
) -> dict[str, SummaryColumn]:
    """Return the columns of the summary table of each cluster's size, weight, share, total and first members."""
    columns: dict[str, SummaryColumn] = {
        "cluster": partition.map_labels_to_names(np.arange(partition.k)),
        "count": partition.sizes,
    }
    if cluster_weights is not None:
        columns["weight"] = cluster_weights
    columns["share"] = format_percentages(
        partition.sizes / partition.sizes.sum() if cluster_weights is None else cluster_weights / cluster_weights.sum()
    )
    if totals is not None:
        columns["total"] = totals
    if partition.rows.names is not None and partition.k <= _MAX_K_WITH_MEMBERS:
        order = partition.sort_rows_by_label()
        starts = partition.rows.count - np.cumsum(partition.sizes[::-1])[::-1]  # rows without a label come first
        members = []
        for start, size in zip(starts.tolist(), partition.sizes.tolist()):
            names = format_list(
                partition.rows.get_names_or_indices(order[start : start + min(size, _DISPLAYED_MEMBER_COUNT)])
            )
            members.append(f"{names}, …" if size > _DISPLAYED_MEMBER_COUNT else names)
        columns["members"] = members
    return columns


def format_row_names(partition: Partition, indices: Array) -> list[str]:
    """Return summary cells for the rows at `indices`. A numeric identifier gets no thousands separator."""
    return [str(name) for name in partition.rows.get_names_or_indices(indices)]


def build_center_table(
    partition: Partition, caption: str, centers: Mapping[Hashable, Array], extra_columns: Mapping[str, list[str]]
) -> SummaryTable:
    """Return a summary table with a row for each data column: `extra_columns`, then its value in each cluster."""
    assert partition.schema is not None
    displayed_clusters = range(min(partition.k, MAX_CLUSTER_COLUMNS))
    scales = partition.schema.rating_scales
    cells = [
        [format_center(values[cluster], name in scales) for name, values in centers.items()]
        for cluster in displayed_clusters
    ]
    headings = make_names_unique(map(partition.schema.roles.format_heading, centers))
    names = make_names_unique(["column", *extra_columns, *partition.cluster_names])
    return SummaryTable(caption, dict(zip(names, [headings, *extra_columns.values(), *cells])))


def build_curve_tables(partition: Partition, around_k: int) -> list[SummaryTable]:
    """Return a summary table of the rows of `curve` near `around_k`, or no table if there is no curve."""
    if not partition.is_curve_available:
        return []
    displayed_rows = gain_rules.get_displayed_rows(around_k)
    curve = {
        name: column[displayed_rows] for name, column in partition.get_k_selection().curve.items() if name != "bic"
    }
    rounded = {"ratio": curve["ratio"].round(4)} if "ratio" in curve else {}
    percentages = {"explained": format_percentages(curve["explained"])} if "explained" in curve else {}
    return [SummaryTable(partition.curve_captions.table, {**curve, **rounded, **percentages})]


def list_coverage_notes(partition: Partition) -> list[str]:
    """Return the summary lines that count the empty and the low-coverage rows."""
    return format_coverage_notes(
        partition.rows.count - int(partition.sizes.sum()), partition.fit_parameters.low_coverage_count
    )


def list_separation_notes(partition: Partition, suggestion: Suggestion | None) -> list[str]:
    """Return the summary lines on the separation test and, if it fails, on `suggestion`."""
    if partition.is_separated.get() is None:
        return []
    if partition.is_clear:
        return [f"The data shows these {partition.k} groups clearly"]
    lines = [f"The data does not show {format_count(partition.k, 'clear group')}: these only divide it"]
    return lines if suggestion is None else [*lines, format_suggestion(suggestion)]


def format_suggestion(suggestion: Suggestion) -> str:
    """Return the summary line for `suggestion`."""
    if suggestion.is_clear:
        return f"Suggested k: {suggestion.k}, which the data shows clearly"
    others_note = f" Other candidates: {format_list(suggestion.others)}" if suggestion.others else ""
    if suggestion.k > MAX_FALLBACK_K:
        return f"Suggested k: {suggestion.k}, the likeliest number, though not all its groups stand apart.{others_note}"
    return f"Suggested k: {suggestion.k}, for convenience, since no number of groups is clear.{others_note}"
