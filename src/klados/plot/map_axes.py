"""The ordination on which a factor map draws a clustering."""

from dataclasses import replace

from klados.core.dataset import Dataset, prepare_dataset
from klados.core.dissimilarity import Dissimilarity
from klados.core.inheritance import (
    inherit_metric_options,
    inherit_selection,
    prepare_transform_source,
)
from klados.core.partition import Partition
from klados.data.adapters.sources import Data
from klados.data.adapters.sparse import is_sparse
from klados.data.column_selection import DEFAULT_SELECTION, ColumnSelection
from klados.data.inference.selection import Types
from klados.data.partitioned.partitions import SinglePartition
from klados.data.schema import Schema
from klados.data.transform_selection import AUTO
from klados.distance.metric_options import MetricOptions
from klados.methods.ordination.fitting import select_method
from klados.methods.ordination.ordinate import ordinate
from klados.methods.ordination.projection import Projection
from klados.methods.ordination.result import Ordination
from klados.methods.prototypes.cost import CostOptions
from klados.methods.registry import get_method

# PCA, MCA and FAMD approximate these metrics, need no dissimilarity matrix, and give coordinates for the levels.
FACTORIAL_METRICS = None, "standardized", "euclidean", "matching", "gower", "mixed"


def compute_map_axes(data: Data, result: Partition) -> Ordination:
    """Return the ordination that `result` was fitted on, or else ordinate its columns with its weights and metric."""
    if isinstance(data, Ordination):
        return data
    if (source := prepare_transform_source(data, result)) and isinstance(source[0], Projection):
        return Ordination.from_projection(source[0], source[1])
    selection = inherit_selection(data, result)
    if isinstance(data, Dissimilarity) or get_method(result.fit_parameters.method).is_univariate:
        # A map needs two axes, so a univariate result is drawn on the ordination of all columns.
        all_columns = ColumnSelection(weights=selection.weights, missing_codes=selection.missing_codes)
        return ordinate(prepare_dataset(data, all_columns))
    options = inherit_metric_options(data, result, DEFAULT_SELECTION, MetricOptions())
    if is_sparse(data) and options.metric == "cosine":  # the chord is monotonic in it, and needs no matrix
        options = MetricOptions("chord", options.column_weights)
    if options.metric not in FACTORIAL_METRICS or is_sparse(data):
        return ordinate(prepare_dataset(data, selection), **options.to_arguments())
    if options.metric == "matching" and isinstance(selection.types, dict):
        # As nominal levels, the values of a numeric column would each be labelled on the map.
        selection = replace(
            selection, types={name: kind for name, kind in selection.types.items() if kind != "nominal"}
        )
    return _ordinate_columns(prepare_dataset(data, selection), result, options, selection.types)


def _ordinate_columns(dataset: Dataset, result: Partition, options: MetricOptions, types: Types) -> Ordination:
    """Ordinate under one of `FACTORIAL_METRICS`. A missing category is a level only if it was one in the fit."""
    is_missing_level = result.fit_parameters.options.get("missing") == "level"
    is_mca, schema = options.metric == "matching", result.schema
    if dataset.kind != "dask":
        table = dataset.table
        schema = Schema.from_table(table)
        if options.metric == "mixed" and table.columns.has_missing and not is_missing_level:
            return ordinate(dataset, **options.to_arguments())  # PCoA imputes as the metric does, and needs no matrix
        if options.transforms != AUTO:  # so that the map shows the geometry that was clustered
            cost_options = CostOptions(True, "skip", None, standardize=False, transforms=options.transforms)
            encoder = cost_options.fit_encoder(SinglePartition(table), schema, 1.0)
            dataset = prepare_dataset(encoder.apply_transforms(table))
    has_levels = is_mca or (schema is not None and any(schema.levels))
    return ordinate(
        dataset,
        method="mca" if is_mca else None if schema is None else select_method(schema),
        standardize=options.metric != "euclidean",
        missing="skip" if has_levels and not is_missing_level else "level",
        column_weights=options.column_weights,
        types=types,
    )
