"""`describe`: find the columns and levels that distinguish each cluster."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

from klados.core.dataset import PartitionedDataset, prepare_dataset
from klados.core.inheritance import inherit_missing, inherit_selection
from klados.core.labels import Labels, encode_labels, resolve_label_column
from klados.core.partition import Partition
from klados.data.adapters.sources import Data
from klados.data.column_selection import ColumnSelection
from klados.data.feature_names import FeatureNames, check_no_feature_names
from klados.data.inference.selection import Names, Types, normalize_names
from klados.data.schema import Schema
from klados.data.table import Table
from klados.data.weights import Weights, resolve_weight_kind
from klados.errors import InputError, resolve_option, validate_integer
from klados.evaluation.abundances import find_abundances
from klados.evaluation.banner import SizeTotals
from klados.evaluation.description import ClusterAggregates, Description
from klados.evaluation.sums import ClusterSums
from klados.evaluation.terms.aggregation import aggregate_sparse_rows
from klados.evaluation.terms.description import TermDescription
from klados.evaluation.terms.keyness import DEFAULT_TERM_COUNT
from klados.evaluation.typical import find_typical_rows
from klados.methods.hierarchy.cut import Cut
lazy from klados.evaluation.dask_description import aggregate_partitions


def describe(
    data: Data,
    labels: Labels,
    *,
    illustrative: Names = None,
    feature_names: FeatureNames = None,
    n_terms: int = DEFAULT_TERM_COUNT,
    weights: Weights = None,
    weight_kind: str | None = None,
    missing: str | None = None,
    columns: Names = None,
    ignore: Names = None,
    id: Hashable | None = None,
    types: Types = None,
) -> Description:
    """Find the levels and the means that distinguish each cluster, as FactoMineR's catdes does.

    Args:
        data: Any table, in memory or in Dask, or a sparse matrix, which is described by its `top_terms`.
        labels: A clustering, a label for each row, or the name of a column. Rows with −1 or no label are excluded.
            A clustering supplies the defaults for `columns`, `types` and `weights`.
        illustrative: Columns to describe in addition to those used in the clustering, or `"all"`.
        feature_names: For a sparse matrix, the name of each column, or a mapping from names to column indices.
        n_terms: For a sparse matrix, the number of top terms of each cluster.
        weights: Row weights, or the name of their column. False means no weights.
        weight_kind: `"survey"` weights are tested at their effective sample size. `"frequency"` weights count rows.
            By default, the kind that a clustering was given with its weights, or else `"survey"`.
        missing: `"skip"` ignores a missing category, and `"level"` treats it as a separate level. A missing number is
            always ignored. By default, as in the fit of k-modes, k-prototypes, a mixture or an ordination, and else
            `"level"`.
        columns: The columns to describe.
        ignore: Columns to exclude.
        id: The column of row names, or False to disable the automatic exclusion of columns.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.

    Returns:
        The description, which prints as a text summary and has tables of all the tests.

    Examples:
        >>> kl.describe({"x": [1, 2, 8, 9]}, [0, 0, 1, 1]).numbers["mean"].to_list()
        [1.5, 8.5]
    """
    has_fitted_weights = weights is None and isinstance(labels, Partition)
    fitted_kind = labels.fit_parameters.options.get("weight_kind") if has_fitted_weights else None
    is_survey = (resolve_weight_kind(weight_kind) or fitted_kind) != "frequency"
    missing = inherit_missing(labels) if missing is None else missing
    skip_missing = resolve_option("way to treat missing values", missing, {"skip": True, "level": False})
    selection = ColumnSelection(columns, ignore, id, types, weights, keeps_context=True)
    labels, selection = resolve_label_column(data, labels, selection)
    selection = _add_illustrative(inherit_selection(data, labels, selection, keeps_bins=False), illustrative)
    dataset = prepare_dataset(data, selection)
    create_description: Callable[..., Description] = Description
    if dataset.kind == "sparse":
        if normalize_names(illustrative) not in ([], ["all"]):
            raise InputError("illustrative does not apply to a sparse matrix. Describe the other columns separately.")
        term_count = validate_integer("n_terms", n_terms)
        aggregates, statistics = aggregate_sparse_rows(dataset.table, labels, is_survey, feature_names, term_count)
        create_description = partial(TermDescription, term_statistics=statistics)
    else:
        check_no_feature_names(feature_names)
        aggregates = (
            aggregate_partitions(dataset, labels, is_survey)
            if isinstance(dataset, PartitionedDataset)
            else _aggregate_table(dataset.table, labels, is_survey)
        )
    if not aggregates.sums.weighted_row_count:
        raise InputError("No row has both a cluster in labels and a positive weight, so there is nothing to describe.")
    is_weighted = selection.weights is not None
    has_cluster_names = isinstance(labels, Partition) and labels.titles is not None
    return create_description(
        *aggregates,
        is_survey,
        skip_missing,
        is_weighted,
        () if dataset.kind == "sparse" else _find_illustrative_columns(aggregates.schema, labels),
        has_cluster_names,
        abundances=None if isinstance(dataset, PartitionedDataset) else find_abundances(dataset.table, labels),
        size_totals=_find_size_totals(labels, len(aggregates.clusters)),
    )


def _find_size_totals(labels: Labels, cluster_count: int) -> SizeTotals | None:
    """Return the totals of a cut with `size_weights`, if all its clusters are described."""
    if not isinstance(labels, Cut) or labels.rule is None or labels.totals is None or labels.k != cluster_count:
        return None
    return SizeTotals(labels.rule["size_weights"] or "size", labels.totals)


def _add_illustrative(selection: ColumnSelection, illustrative: Names) -> ColumnSelection:
    if selection.columns is None or (isinstance(illustrative, str) and illustrative == "all"):
        return replace(selection, columns=None)
    return replace(selection, columns=[*normalize_names(selection.columns), *normalize_names(illustrative)])


def _find_illustrative_columns(schema: Schema, labels: Labels) -> tuple[Hashable, ...]:
    """Return the names in `schema` that the clustering `labels` did not use."""
    if not isinstance(labels, Partition) or labels.schema is None:
        return ()
    source_schema = labels.schema.source_schema
    active_names = {*labels.schema.names, *(() if source_schema is None else source_schema.input_names)}
    source_names = schema.roles.get_source_names(schema.names)
    return tuple(name for name, source_name in zip(schema.names, source_names) if source_name not in active_names)


def _aggregate_table(table: Table, labels: Labels, is_survey: bool) -> ClusterAggregates:
    if "nominal" in table.columns.kinds:
        table = table.with_columns([column.order_as_declared() for column in table.columns])
    clusters = encode_labels(labels, table.rows)
    sums = ClusterSums.from_table(table, clusters.values, len(clusters.levels or ()), is_survey)
    typical_rows = find_typical_rows(table, clusters.values, sums) if clusters.levels else []
    return ClusterAggregates(
        clusters.levels or (), Schema.from_table(table.drop_value_limits()), sums, typical_rows, table.rows.library
    )
