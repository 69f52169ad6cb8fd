"""Remove from fitted axes what their levels reveal about single rows."""

from dataclasses import replace

import numpy as np

from klados.core.disclosure import MIN_GROUP_SIZE, get_omitted_level_share, get_unique_level_share
from klados.data.hashed_levels import get_hashable_columns
from klados.distance.redaction import redact_metric
lazy from klados.methods.ordination.projection import Projection


def redact_projection(projection: Projection, row_count: int) -> Projection:
    """Return `projection` without the text or the position of any level that only one of `row_count` rows has."""
    variables = projection.variables
    if projection.is_sparse:  # a vocabulary has terms of single rows
        return replace(projection, variables=variables._replace(column=np.arange(len(variables.column)).astype(object)))
    # A level lies at the mean of its rows, so a unique level has the coordinates of its row.
    is_unique = variables.is_level & (variables.share < get_unique_level_share(row_count, projection.is_weighted))
    projection = replace(projection, variables=variables.take(~is_unique))
    if (encoder := projection.encoder) is None:
        return projection
    if projection.metric is not None:
        metric = redact_metric(projection.metric, row_count)
        return replace(projection, metric=metric, encoder=replace(encoder, schema=metric.schema))
    unique_levels = set(zip(variables.column[is_unique], variables.level[is_unique]))
    is_omitted = is_unique & (variables.share < get_omitted_level_share(row_count, projection.is_weighted))
    omitted_levels = set(zip(variables.column[is_omitted], variables.level[is_omitted]))
    masks, omitted_masks = {}, {}
    slot_coordinates, inertias = projection.loadings.slot_coordinates.copy(), projection.loadings.inertias.copy()
    for index in get_hashable_columns(encoder.schema):
        name = encoder.schema.names[index]
        keys = [(name, str(level)) for level in encoder.schema.levels[index] or ()]
        masks[name] = omitted_masks[name] = np.array([key in unique_levels for key in keys])
        if np.count_nonzero(masks[name]) < MIN_GROUP_SIZE:  # otherwise the column may be an identifier
            omitted_masks[name] = np.array([key in omitted_levels for key in keys])
        # The loadings of a unique level are proportional to the coordinates of its row.
        categorical_index = sum(levels is not None for levels in encoder.schema.levels[:index])
        slots = projection.loadings.offsets[categorical_index] + 1 + np.flatnonzero(omitted_masks[name])
        slot_coordinates[slots] = inertias[slots] = 0
    loadings = projection.loadings._replace(slot_coordinates=slot_coordinates, inertias=inertias)
    return replace(projection, encoder=encoder.hash_levels(masks).omit_levels(omitted_masks), loadings=loadings)
