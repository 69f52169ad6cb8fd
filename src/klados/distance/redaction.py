"""Remove from a fitted metric what could identify a row."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from klados.data.hashed_levels import get_hashable_columns
from klados.distance.fitted_metric import Metric
from klados.runtime.arrays import Array


def redact_metric(metric: Metric, row_count: int, saved_values: Mapping[Hashable, Array] | None = None) -> Metric:
    """Return `metric`, which was fitted on `row_count` rows, without the levels of single rows.

    `saved_values` holds, by column, the values that the file has anyway. Their levels are kept.
    """
    encoder, schema = metric.encoder.redact_transforms(row_count), metric.schema
    if metric.unique_levels is None:  # it is from an older file, so any level may be unique
        masks = {schema.names[index]: np.ones(count, bool) for index, count in get_hashable_columns(schema).items()}
        return replace(metric, encoder=encoder.hash_levels(masks))
    masks = dict(metric.unique_levels)
    for name, levels in zip(schema.names, schema.levels):
        if saved_values is not None and levels is not None and name in masks:
            saved_levels = set(saved_values[name].tolist())
            masks[name] = masks[name] & [level not in saved_levels for level in levels]
    return replace(metric, encoder=encoder.omit_levels(masks), unique_levels={})
