"""`fisher`: the public function for natural breaks."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from klados.core.fit_parameters import FitParameters, copy_weights_to_store
from klados.data.adapters.sources import Data
from klados.data.column_selection import ColumnSelection
from klados.data.embedding import NUMERIC, Embedding
from klados.data.inference.selection import Names, Types, normalize_names
from klados.data.partitioned.lazy_labels import count_labels
from klados.data.partitioned.partitions import is_dask
from klados.data.rows import RowIndex
from klados.data.schema import Schema
from klados.data.spatial.cf_decoding import decode_array
from klados.data.spatial.rasters import attach_coordinates, is_raster_dataset, is_xarray, select_band, unwrap_dask_array
from klados.data.weights import WeightKind, Weights, record_weight_kind, resolve_weight_kind
from klados.errors import InputError, TooFewRowsError, resolve_option, validate_integer
from klados.methods.breaks.blocks import COUNT, MAX_EVALUATION_VALUES, BlockSource
from klados.methods.breaks.classify import classify_values
from klados.methods.breaks.result import Breaks, compute_inner_edges
from klados.methods.breaks.select_k import RULES, OptimalPartitions
from klados.methods.breaks.value_codec import ValueCodec
from klados.methods.breaks.variable import prepare_variable, rename_variable
from klados.model_selection.separation_test import has_separated_clusters
from klados.runtime.arrays import Array
from klados.runtime.deferred import Deferred
from klados.runtime.jobs import reuse_workers
lazy from klados.methods.breaks.dask_driver import PartitionedValues

_RULE_NAMES = {name: name for name in RULES}
_SEPARATION_SAMPLE_SIZE = 5000


class _PreparedValues(NamedTuple):
    """The input of the search, in the same form for values in memory and in Dask.

    Attributes:
        select_sample: Returns sorted values for the separation test, and their weights.
        classify: Returns the labels of the input values for an array of inner edges.
        stored_weights: The weights for `FitParameters`.
        pooled_columns: The column names, if several columns share the breaks.
    """

    source: BlockSource
    schema: Schema
    rows: RowIndex
    value_codec: ValueCodec
    select_sample: Callable[[], tuple[Array, Array]]
    classify: Callable[[Array], Data]
    is_weighted: bool
    stored_weights: Array | None = None
    pooled_columns: tuple[Hashable, ...] = ()
    compute_baseline_scores: Callable[[int], dict[str, float]] | None = None
    low_coverage_count: int = 0


def fisher(
    values: Data,
    k: int | None = None,
    *,
    weights: Weights = None,
    weight_kind: str | None = None,
    min_size: int = 1,
    rule: str = "auto",
    max_k: int | None = None,
    round_edges: bool = False,
    column: Names = None,
    columns: Names = None,
    ignore: Names = None,
    id: Hashable | None = None,
    types: Types = None,
) -> Breaks:
    """Split one variable into the k classes with the exact minimum within-class sum of squares (Fisher, 1958).

    Args:
        values: Numbers, dates or durations: an array of any shape, a list, a series, or a table with `column`.
        k: The number of classes. By default, `rule` selects it.
        weights: Row weights, or the name of their column. For an array, a weight for each value, in any shape that
            broadcasts to the array's.
        weight_kind: `"frequency"` or `"survey"`, for the selection of k and `is_clear`. By default it is inferred.
        min_size: The minimum number of values in a class. The result is optimal under this constraint.
        rule: `"auto"`, `"ratio"` (Espinoza's) or `"bic"`.
        max_k: The maximum k that `rule` may select: by default 100 for `"auto"`, and 10 for the others.
        round_edges: Put each edge at the roundest value between its two classes, instead of the midpoint.
        column: The variable, when `values` is a table. A list of columns, such as years, get one set of breaks.
        columns: Like `column`, but non-numeric columns are excluded.
        ignore: Columns to exclude.
        id: The column of row names, or False to disable the automatic exclusion of columns.
        types: `"numeric"` disables the detection of missing-value codes, such as −9999.

    Returns:
        The classes, in ascending order.

    Examples:
        >>> kl.fisher([1, 2, 8, 9, 20], 3).labels
        array([0, 0, 1, 1, 2])
    """
    k = None if k is None else validate_integer("k", k)
    rule = resolve_option("rule", rule, _RULE_NAMES)
    max_k = None if max_k is None else validate_integer("max_k", max_k)
    if column is not None:
        columns = column if isinstance(column, list) else [cast(Hashable, column)]
    selection = ColumnSelection(columns, ignore, id, types, weights)
    band_name = None
    if is_raster_dataset(values):
        values, selection = _select_raster_band(values, selection)
        band_name = values.name
    with reuse_workers():
        prepared = _prepare_values(values, selection)
        source, value_codec, kind = prepared.source, prepared.value_codec, resolve_weight_kind(weight_kind)
        embedding = Deferred(partial(_embed_sample, prepared.select_sample, prepared.schema, kind))
        if validate_integer("min_size", min_size) > source.count:
            raise InputError(f"min_size={min_size}, but there are only {source.count:,} values. Lower min_size.")
        partitions = OptimalPartitions(source, max_k, embedding, min_size)
        class_count = _resolve_class_count(partitions, k, rule)
        blocks = partitions.get_classes(class_count)
        cuts = compute_inner_edges(blocks, value_codec, round_edges)
        labels = prepared.classify(cuts)
    # Values of weight 0 are labelled, but the blocks do not count them.
    are_all_counted = not (prepared.is_weighted or prepared.low_coverage_count) or source.count == prepared.rows.count
    options = ({"min_size": min_size} if min_size > 1 else {}) | record_weight_kind(kind)
    compute_baseline_scores = prepared.compute_baseline_scores
    k_selection = Deferred(partial(partitions.build_k_selection, value_codec.tick_size))
    if k is None:
        k_selection.get()  # the summary shows how k was selected
    return Breaks(
        k=class_count,
        labels=attach_coordinates(values, labels),
        sizes=blocks[COUNT].copy() if are_all_counted else count_labels(labels, class_count),
        rows=prepared.rows,
        schema=prepared.schema if band_name is None else rename_variable(prepared.schema, band_name),
        fit_parameters=FitParameters(
            "fisher",
            options,
            {"metric": "euclidean"},
            prepared.is_weighted,
            prepared.stored_weights,
            prepared.low_coverage_count,
        ),
        is_separated=Deferred(
            lambda: has_separated_clusters(embedding.get(), partitions.compute_sample_labels(class_count))
        ),
        rule=None if k else rule,
        has_round_edges=round_edges,
        value_codec=value_codec,
        cuts=cuts,
        blocks=blocks,
        scale=source.scale,
        weight_unit=source.weight_unit,
        k_selection=k_selection,
        histogram=Deferred(partitions.compute_histogram),
        pooled=prepared.pooled_columns,
        baseline_scores=Deferred(partial(compute_baseline_scores, class_count)) if compute_baseline_scores else None,
    )


def _select_raster_band(raster: Data, selection: ColumnSelection) -> tuple[Data, ColumnSelection]:
    """Return the selected variable of an xarray Dataset, and the selection that remains to be applied to it."""
    weights = selection.weights
    if isinstance(weights, str):
        weights = select_band(raster, [weights])
    names = normalize_names(selection.columns)
    ignored_names = [] if names else [*normalize_names(selection.ignore), getattr(weights, "name", None)]
    return select_band(raster, names, ignored_names), ColumnSelection(types=selection.types, weights=weights)


def _prepare_values(values: Data, selection: ColumnSelection) -> _PreparedValues:
    if is_xarray(selection.weights):
        selection = replace(selection, weights=decode_array(selection.weights))
    data, weights = unwrap_dask_array(values), selection.weights
    if not is_dask(data):
        return _prepare_in_memory(data, selection)
    if is_xarray(values) and is_xarray(weights):
        weights = weights.broadcast_like(values).transpose(*values.dims).data
    source = PartitionedValues(data, replace(selection, weights=weights))
    return _PreparedValues(
        source,
        source.schema,
        source.rows,
        source.value_codec,
        lambda: source.weighted_sample,
        source.classify_lazily,
        source.is_weighted,
    )


def _prepare_in_memory(data: Data, selection: ColumnSelection) -> _PreparedValues:
    variable = prepare_variable(data, selection)
    value_codec = ValueCodec.from_values(variable.values)
    floats = value_codec.encode(variable.values)
    source = variable.sort_values(floats)
    weights = variable.weights if variable.coverage is None else variable.coverage.weights
    return _PreparedValues(
        source,
        variable.fit_schema(),
        variable.rows,
        value_codec,
        partial(source.select_evenly_spaced, MAX_EVALUATION_VALUES),
        classify=partial(classify_values, floats),
        is_weighted=weights is not None,
        stored_weights=copy_weights_to_store(weights, variable.schema.roles),
        pooled_columns=variable.pooled_columns,
        compute_baseline_scores=source.compute_baseline_scores,
        low_coverage_count=0 if variable.coverage is None else variable.coverage.low_coverage_count,
    )


def _resolve_class_count(partitions: OptimalPartitions, k: int | None, rule: str) -> int:
    """Return `k`, or raise InputError if it is infeasible. Without `k`, return the feasible k that `rule` selects."""
    requested_k = k or RULES[rule](partitions)
    class_count = len(partitions.get_classes(requested_k))
    if class_count >= requested_k:
        return requested_k
    if partitions.min_size == 1:
        raise TooFewRowsError(requested_k, class_count, "distinct value")
    max_feasible_k = partitions.find_max_feasible_k(requested_k)
    if k:
        raise InputError(
            f"{k=} is infeasible with min_size={partitions.min_size}, since equal values stay in one class. "
            f"Ask for at most {max_feasible_k:,}, or lower min_size."
        )
    return max_feasible_k


def _embed_sample(
    select_sample: Callable[[], tuple[Array, Array]], schema: Schema, weight_kind: WeightKind | None
) -> Embedding:
    """Return the observations of the sorted values from `select_sample`, at evenly spaced ranks."""
    values, weights = select_sample()
    is_first = np.append(True, values[1:] > values[:-1])
    distinct_values = values[is_first, None]
    sampler = replace(schema.create_sampler(weight_kind), max_count=_SEPARATION_SAMPLE_SIZE)
    sample = sampler.sample_distinct_rows(np.cumsum(is_first) - 1, weights, distinct_values.__getitem__)
    return schema.add_jitter(Embedding(distinct_values[sample.indices], sample.weights, np.array([NUMERIC])))
