"""Remove what the levels in a fitted cost and its sufficient statistics reveal about single rows."""

from dataclasses import replace

import numpy as np

from klados.core.disclosure import MIN_GROUP_SIZE, get_omitted_level_share, get_unique_level_share
from klados.data.hashed_levels import get_hashable_columns
from klados.methods.prototypes.cost import PrototypeCost
from klados.methods.prototypes.kernels.points import SufficientStatistics
from klados.runtime.arrays import Array


def redact_levels(
    cost: PrototypeCost, statistics: SufficientStatistics, modes: Array, sizes: Array, is_weighted: bool
) -> tuple[PrototypeCost, SufficientStatistics]:
    """Hide each level that only one row has, unless it is a mode of a tiny cluster, and hide that row's weight."""
    row_count = int(sizes.sum())
    level_shares = statistics.level_weights.sum(axis=0) / statistics.cluster_weights.sum()
    is_unique = level_shares < get_unique_level_share(row_count, is_weighted)
    is_unique[cost.offsets[:-1] + modes[sizes < MIN_GROUP_SIZE].astype(np.int64)] = False
    is_omitted = is_unique & (level_shares < get_omitted_level_share(row_count, is_weighted))
    first_slots = dict(zip(np.flatnonzero(cost.is_categorical).tolist(), cost.offsets + 1))
    masks, omitted_masks, level_weights = {}, {}, statistics.level_weights.copy()
    for index, level_count in get_hashable_columns(cost.schema).items():
        name, column_slots = cost.schema.names[index], first_slots[index] + np.arange(level_count)
        masks[name], omitted_masks[name] = is_unique[column_slots], is_omitted[column_slots]
        slots = column_slots[masks[name]]
        level_weights[:, slots] = _equalize_weights(level_weights[:, slots])
    encoder = cost.encoder.hash_levels(masks).omit_levels(omitted_masks).redact_transforms(row_count)
    return replace(cost, encoder=encoder), statistics._replace(level_weights=level_weights)


def _equalize_weights(weights: Array) -> Array:
    """Return `weights`, by cluster and level, with each positive entry replaced by its cluster's mean of those."""
    is_present = weights > 0
    means = weights.sum(axis=1) / np.maximum(is_present.sum(axis=1), 1)
    equalized: Array = is_present * means[:, None]
    return equalized
