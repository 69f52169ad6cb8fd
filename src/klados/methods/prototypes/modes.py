"""The level frequencies of clusters, and all the modes that ties allow."""

from collections.abc import Hashable, Iterator
from itertools import product

import numpy as np

from klados.data.column import to_object_array
from klados.methods.prototypes.cost import PrototypeCost
from klados.methods.prototypes.kernels.points import SufficientStatistics
from klados.runtime.arrays import Array


def _iterate_level_counts(
    cost: PrototypeCost, statistics: SufficientStatistics
) -> Iterator[tuple[Hashable, Array, Array]]:
    """Yield each categorical column's name, the levels that occur, and their weights by cluster."""
    names = (name for name, is_categorical in zip(cost.schema.names, cost.is_categorical) if is_categorical)
    for name, levels, start, stop in zip(names, cost.levels, cost.offsets, cost.offsets[1:]):
        counts = statistics.level_weights[:, start + 1 : stop]
        observed_codes = np.flatnonzero(counts.any(axis=0))
        yield name, to_object_array([*levels, None])[observed_codes], counts[:, observed_codes]


def build_frequency_table(cost: PrototypeCost, statistics: SufficientStatistics) -> dict[str, list[object]]:
    """Return the columns of a table with one row for each cluster and level."""
    table: dict[str, list[object]] = {"cluster": [], "column": [], "level": [], "count": [], "share": []}
    columns = list(_iterate_level_counts(cost, statistics))
    for cluster in range(len(statistics.cluster_weights)):
        for name, levels, counts in columns:
            table["cluster"] += [cluster] * len(levels)
            table["column"] += [name] * len(levels)
            table["level"] += list(levels)
            table["count"] += counts[cluster].tolist()
            table["share"] += (counts[cluster] / (counts[cluster].sum() or np.nan)).tolist()
    return table


def iterate_tied_modes(
    cost: PrototypeCost, statistics: SufficientStatistics, cluster: int
) -> Iterator[tuple[Hashable, ...]]:
    """Return every combination of the most frequent levels of `cluster`."""
    modes_by_column = []
    for _, levels, counts in _iterate_level_counts(cost, statistics):
        max_count = counts[cluster].max(initial=0)
        modes_by_column.append(levels[counts[cluster] >= max_count * (1 - 1e-12)].tolist() if max_count else [None])
    return product(*modes_by_column)
