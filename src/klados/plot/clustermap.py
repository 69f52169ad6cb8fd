"""`clustermap`: a heatmap of a table, with dendrograms of its rows and columns."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
lazy import matplotlib.pyplot as plt

from klados.core.labels import encode_labels
from klados.core.partition import Partition
from klados.data.adapters.sources import Data, open_source
from klados.data.adapters.sparse import SparseBlock
from klados.data.column import Column, to_object_array
from klados.data.column_selection import ColumnSelection
from klados.data.columns import Block
from klados.data.inference.selection import Names, normalize_names
from klados.data.moments import Moments
from klados.data.name_patterns import expand_names
from klados.data.rows import Frame, RowIndex
from klados.data.table import Table, build_raw_table, extract_column, prepare_table
from klados.distance.metrics.checks import check_cells
from klados.errors import InputError, create_unknown_name_error, resolve_option
from klados.methods.hierarchy.agglomerate import agglomerate
from klados.methods.hierarchy.cut import Cut
from klados.methods.hierarchy.support.estimate import estimate_support
from klados.methods.hierarchy.support.table import BranchSupport
from klados.methods.hierarchy.tree import Tree
from klados.plot.heatmap import ColorScale, HeatmapSide, bin_cells, compute_figure_size, compute_z_scores, draw_heatmap
from klados.plot.side_labels import find_marked_indices
from klados.plot.strips import AnnotationStrip, StripColors, build_annotation_strips, build_cluster_strip
from klados.plot.support import SUPPORT_CAPTION
from klados.runtime.arrays import Array, find_first_true, select_evenly_spaced

type TreeOption = Tree | Cut | Literal[False] | None

_SCALES = {"auto": "auto", "rows": "rows", "row": "rows", "columns": "columns", "column": "columns", "none": "none"}
_MAX_DEVIATION_RATIO = 30  # ratio of column standard deviations above which scale="auto" standardizes
_DEVIATION_SAMPLE_ROWS = 1000
_CLIPPED_FRACTION = 0.005  # of the cells, at each end of the colour scale
_RANGE_SAMPLE_CELLS = 200_000
_KEY_COLUMN_ROW_THRESHOLD = 4  # with at most this many rows, a categorical column may be unique by chance
_MARGIN = 0.15  # inches


@dataclass(frozen=True, eq=False)
class ClusterMap:
    """A heat map and its trees. A side that was not clustered has None.

    Attributes:
        figure: The figure, which `savefig` writes.
        ax: The axes of the cells.
        row_tree: The tree of the rows.
        column_tree: The tree of the columns.
        row_cut: The clusters of rows, if the tree was cut.
        column_cut: The clusters of columns, if the tree was cut.
        row_support: The branch support of `row_tree`, if it was requested.
        column_support: The same for `column_tree`.
    """

    figure: Figure
    ax: Axes
    row_tree: Tree | None
    column_tree: Tree | None
    row_cut: Cut | None
    column_cut: Cut | None
    row_support: Frame = None
    column_support: Frame = None


def clustermap(
    data: Data,
    scale: str | None = "auto",
    *,
    linkage: str = "ward",
    metric: str | None = None,
    k: int | None = None,
    column_k: int | None = None,
    row_tree: TreeOption = None,
    column_tree: TreeOption = None,
    support: Frame | bool = False,
    column_support: Frame | bool = False,
    row_annotations: Data = None,
    column_annotations: Data = None,
    annotation_colors: Mapping[Hashable, StripColors] | None = None,
    mark_rows: Names = None,
    mark_columns: Names = None,
    cmap: str | Colormap | None = None,
    limits: tuple[float, float] | None = None,
    size: tuple[float, float] | None = None,
    columns: Names = None,
    ignore: Names = None,
    id: Hashable | None = None,
) -> ClusterMap:
    """Draw a table as a heatmap, with similar rows adjacent and similar columns adjacent.

    Args:
        data: A table of numbers, possibly with missing values. Categorical columns, and a column `cluster`, become
            annotation strips.
        scale: `"rows"` or `"columns"` standardizes each of those, for the colours and the trees alike. `"none"` or
            None does neither. By default, columns are scaled only if one's deviation is over 30 times another's.
        linkage: The linkage of both trees.
        metric: The metric of both trees. By default Euclidean, or Gower if values are missing.
        k: Cut the rows into this many clusters.
        column_k: Cut the columns into this many clusters.
        row_tree: A tree or a cut to use for the rows, or False to keep their order.
        column_tree: The same for the columns.
        support: True estimates the branch support of the rows' tree, and labels its merges AU/BP, in percent. With
            `row_tree`, pass its table from `estimate_support` instead.
        column_support: The same for the columns' tree, for which the rows are resampled.
        row_annotations: Names of the table's columns, or a table, a series, a list or a clustering with an entry for
            each row. A table that holds the rows' names is matched by them.
        column_annotations: The same, with an entry for each column.
        annotation_colors: Maps an annotation's name to its colours: a mapping from levels to colours, a list of
            colours, or a colour map. An annotation without a name is called `"Group"`.
        mark_rows: The names of the only rows to label. Leader lines connect the labels to their rows.
        mark_columns: The same for the columns.
        cmap: A colour map of matplotlib's. By default blue to red for values of both signs, and else viridis.
        limits: The values at the two ends of the colours. By default they leave out the most extreme 1% of the cells.
        size: The width and height of the cells' area, in inches.
        columns: The columns to use. By default, all except identifier and metadata columns.
        ignore: Columns to exclude.
        id: The column of row names, or False to disable the automatic exclusion of columns.

    Returns:
        The figure and the trees.

    Examples:
        >>> result = kl.clustermap([[1, 9, 2], [8, 1, 9], [2, 8, 1]], column_annotations={"kind": ["a", "b", "a"]})
        >>> result.column_tree.cut(k=2).members()
        [[1], [0, 2]]
    """
    row_annotation_columns = _get_named_columns(data, row_annotations)
    ignore = [*normalize_names(ignore), *(column.name for column in row_annotation_columns)] or None
    table = prepare_table(data, ColumnSelection(columns, ignore, id))
    table, categories = _split_numeric_columns(table)
    row_annotation_columns += categories if row_annotations is None else []
    _check_not_all_missing(table, clusters_rows=row_tree is None, clusters_columns=column_tree is None)
    values, title = _scale_values(table, resolve_option("scale", str(scale), _SCALES))
    column_names = RowIndex(
        len(table.names), to_object_array(table.names) if table.has_column_names else None, table.rows.library
    )
    color_scale = _build_color_scale(values, title, cmap, limits)

    metric = metric or ("gower" if np.isnan(values).any() else "euclidean")
    resolved_row_tree, row_cut = _resolve_tree(values, table.rows, row_tree, k, linkage, metric)
    resolved_column_tree, column_cut = _resolve_tree(values.T, column_names, column_tree, column_k, linkage, metric)
    support = _resolve_support("support", support, values, resolved_row_tree, row_tree)
    column_support = _resolve_support("column_support", column_support, values.T, resolved_column_tree, column_tree)
    row_annotation_columns = row_annotation_columns or list(_align_annotations(row_annotations, table.rows, "row"))
    strips = build_annotation_strips(
        [*row_annotation_columns, *_align_annotations(column_annotations, column_names, "column")],
        annotation_colors or {},
    )
    row_side = _build_side("Row cluster", table.rows, resolved_row_tree, row_cut, strips[: len(row_annotation_columns)])
    column_side = _build_side(
        "Column cluster", column_names, resolved_column_tree, column_cut, strips[len(row_annotation_columns) :]
    )
    row_side, column_side = _add_support(row_side, support), _add_support(column_side, column_support)
    row_side = row_side._replace(marked=find_marked_indices(mark_rows, row_side.names, "row"))
    column_side = column_side._replace(marked=find_marked_indices(mark_columns, column_side.names, "column"))

    cell_area_size = size or (np.clip(0.2 * values.shape[1], 2.5, 7), np.clip(0.16 * len(values), 3, 8))
    width, height, bottom_margin = compute_figure_size(row_side, column_side, *cell_area_size)
    figure = plt.figure(figsize=(width + 2 * _MARGIN, height + 2 * _MARGIN))
    box = np.divide(
        [_MARGIN, _MARGIN + bottom_margin, width, height - bottom_margin], np.tile(figure.get_size_inches(), 2)
    )
    ax = figure.add_axes(tuple(box))
    draw_heatmap(ax, bin_cells(values, row_side, column_side), row_side, column_side, color_scale)
    if support is not None or column_support is not None:
        figure.text(0.005, 0.998, SUPPORT_CAPTION, size=7, va="top")
    return ClusterMap(figure, ax, resolved_row_tree, resolved_column_tree, row_cut, column_cut, support, column_support)


def _split_numeric_columns(table: Table) -> tuple[Table, Sequence[Column]]:
    """Return the table of columns to draw, and the categorical columns. An all-binary table is drawn as 0 and 1."""
    if isinstance(table.columns, SparseBlock):
        raise InputError("A heat map draws every cell. Call .toarray() on the sparse matrix first.")
    if table.columns.to_boolean_matrix() is not None:
        return table.with_columns(
            [Column(column.name, "numeric", column.to_presence()) for column in table.columns]
        ), []
    table = table.with_columns(
        [column.to_categorical() if column.name == "cluster" else column for column in table.columns]
    )
    if not table.columns.select_numeric():
        raise InputError("A heat map needs numbers, and the table has no column of them. Try tree.plot_heatmap.")
    return table.with_columns(table.columns.select_numeric()), table.columns.select_categorical()


def _check_not_all_missing(table: Table, clusters_rows: bool, clusters_columns: bool) -> None:
    is_missing = np.isnan(table.columns.to_float64_matrix())
    if clusters_rows and (is_all_missing := is_missing.all(axis=1)).any():
        row = table.rows.format_row(find_first_true(is_all_missing))
        raise InputError(f"Row {row} has no value to be placed by. Drop such rows.")
    if clusters_columns and (is_all_missing := is_missing.all(axis=0)).any():
        raise InputError(
            f"Column {table.names[find_first_true(is_all_missing)]!r} has no value to be placed by. Leave it out."
        )


def _scale_values(table: Table, scale: str) -> tuple[Array, str]:
    """Return the values to draw, and the title of the colour bar."""
    values = table.columns.to_float64_matrix()
    check_cells(np.isinf(values), table, "is infinite. Replace it, or mark it as missing.")
    if scale == "auto":
        deviations = Moments.from_matrix(values[select_evenly_spaced(len(values), _DEVIATION_SAMPLE_ROWS)]).deviation
        has_mixed_scales = table.has_column_names and deviations.max(initial=0) > _MAX_DEVIATION_RATIO * deviations[
            deviations > 0
        ].min(initial=np.inf)
        scale = "columns" if has_mixed_scales else "none"
    if scale == "none":
        return values, "Value"
    return compute_z_scores(values, int(scale == "rows")), f"Deviations from the {scale[:-1]}'s mean"


def _build_color_scale(
    values: Array, title: str, cmap: str | Colormap | None, limits: tuple[float, float] | None
) -> ColorScale:
    if isinstance(cmap, str) and cmap not in colormaps:
        raise create_unknown_name_error("colour map", cmap, colormaps)
    if limits is None:
        sample = values[select_evenly_spaced(len(values), _RANGE_SAMPLE_CELLS // values.shape[1] + 1)]
        low, high = np.nanquantile(sample, [_CLIPPED_FRACTION, 1 - _CLIPPED_FRACTION], method="nearest").tolist()
        low, high = (low, high) if low < high else (np.nanmin(values), np.nanmax(values))
        limits = (-max(-low, high), max(-low, high)) if low < 0 < high else (low, high)
    return ColorScale(title, cmap or ("RdBu_r" if limits[0] < 0 < limits[1] else "viridis"), *limits)


def _resolve_tree(
    values: Array, rows: RowIndex, tree_option: TreeOption, k: int | None, linkage: str, metric: str
) -> tuple[Tree | None, Cut | None]:
    """Return the tree of one side, and its cut if there is one. `tree_option` is `row_tree` or `column_tree`."""
    if tree_option is False and k is not None:
        raise InputError(
            f"A side without a tree (row_tree=False or column_tree=False) cannot be cut into {k} clusters. Omit its k."
        )
    if tree_option is False or (tree_option is None and rows.count == 1):
        return None, None
    if tree_option is None:
        tree_option = agglomerate(
            Table(Block(range(values.shape[1]), values), rows, None, False), linkage, metric=metric
        )
    tree = tree_option.tree if isinstance(tree_option, Cut) else tree_option
    if not isinstance(tree, Tree):
        raise InputError(
            f"row_tree and column_tree must be a tree or a cut, or False to keep the order, got {type(tree).__name__}. "
            "Pass other clusterings as annotations."
        )
    rows.find_indices_in(tree.rows)
    return tree, tree.cut(k=k) if k is not None else tree_option if isinstance(tree_option, Cut) else None


def _resolve_support(
    name: str, support: Frame | bool, values: Array, tree: Tree | None, tree_option: TreeOption
) -> Frame:
    """Return the support table of one side, or None. `name` is the parameter that `support` was passed as."""
    if support is None or support is False:
        return None
    if tree is None:
        raise InputError(f"{name} requires a tree, but that side is not clustered. Omit {name}.")
    if support is not True:
        return support
    if tree_option is not None:
        raise InputError(
            f"{name}=True requires a tree that clustermap builds. Pass {name}=estimate_support(data, tree)."
        )
    return estimate_support(values, tree)


def _add_support(side: HeatmapSide, support: Frame) -> HeatmapSide:
    if support is None or side.tree is None:
        return side
    return side._replace(support=BranchSupport.from_frame(support, side.tree.layout))


def _build_side(
    title: str, rows: RowIndex, tree: Tree | None, cut: Cut | None, strips: list[AnnotationStrip]
) -> HeatmapSide:
    names = rows.get_names_or_indices(np.arange(rows.count))
    if tree is None:
        return HeatmapSide(names, np.arange(rows.count), strips=strips)
    order = tree.rows.find_indices_in(rows)[np.append(tree.order, np.flatnonzero(~tree.get_coverage().is_known))]
    if cut is None:
        return HeatmapSide(names, order, tree, strips=strips)
    labels = cut.labels[rows.find_indices_in(tree.rows)]
    return HeatmapSide(names, order, tree, labels, [build_cluster_strip(title, labels, cut.cluster_names), *strips])


def _get_named_columns(data: Data, annotations: Data) -> list[Column]:
    """Return the columns of `data` that `annotations` names, or [] if `annotations` is not column names."""
    if isinstance(annotations, str):
        return [extract_column(data, name) for name in expand_names([annotations], open_source(data).names)]
    is_name_list = isinstance(annotations, list | tuple) and all(isinstance(name, str) for name in annotations)
    if is_name_list and (
        set(annotations) <= set((source := open_source(data)).names) or len(annotations) != source.row_count
    ):
        return [extract_column(data, name) for name in expand_names(annotations, source.names)]
    return []


def _align_annotations(annotations: Data, rows: RowIndex, side_name: str) -> Sequence[Column]:
    """Return the columns of `annotations`, aligned with `rows` by name if it contains the names, else by position."""
    if annotations is None:
        return []
    if isinstance(annotations, Partition):
        return [replace(encode_labels(annotations, rows), name="Group")]
    source = open_source(annotations)
    table = build_raw_table(source)
    columns = [column if source.has_column_names else replace(column, name="Group") for column in table.columns]
    if (indices := _match_row_names(table.rows.names, rows, side_name)) is not None:
        return [column.take(indices) for column in columns]
    for key in columns:
        if key.levels and (indices := _match_row_names(key.decode_values(), rows, side_name)) is not None:
            return [column.take(indices) for column in columns if column is not key]
    _check_positional_alignment(table, rows, side_name)
    return columns


def _check_positional_alignment(table: Table, rows: RowIndex, side_name: str) -> None:
    """Raise InputError if the annotations in `table` have names that do not match `rows`, or another length."""
    columns = table.columns
    has_key_column = len(columns) > 1 and len(columns[0].levels or ()) == table.rows.count > _KEY_COLUMN_ROW_THRESHOLD
    if rows.names is not None and (has_key_column or table.rows.names is not None):
        raise InputError(
            f"The annotations' names are not those of the {side_name}s, such as {rows.names[0]!r}. Correct them, "
            "or leave them out to go by position."
        )
    if table.rows.count != rows.count:
        raise InputError(
            f"There are {table.rows.count:,} annotations for {rows.count:,} {side_name}s. Give one for each, "
            f"or a column with the {side_name}s' names."
        )


def _match_row_names(names: Array | None, rows: RowIndex, side_name: str) -> Array | None:
    """Return the index in `names` of each row's name, or None if `names` are not the names of `rows`."""
    row_names = [str(name) for name in rows.list_names() or ()]
    if names is None or len(set(row_names)) < rows.count:
        return None
    index_by_name = {str(name): index for index, name in enumerate(names)}
    missing_names = [name for name in row_names if name not in index_by_name]
    if not missing_names:
        return np.array([index_by_name[name] for name in row_names])
    if 2 * len(missing_names) < rows.count and not row_names[0].isdigit():  # numeric names may match by chance
        raise InputError(f"The annotations lack the {side_name} {missing_names[0]!r}. Add it.")
    return None
