"""The sufficient statistics of a description: sums by cluster, which are additive across partitions of a table."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from klados.data.moments import Moments
from klados.data.ratings import RatingScale
from klados.data.table import Table
from klados.distance.metrics.checks import check_cells
from klados.runtime.arrays import Array
from klados.runtime.jobs import Job, split_into_slices
from klados.runtime.resources import check_memory

_MAX_MAGNITUDE = 1e100
_BYTES_PER_TEST = 100
_BATCH_CELL_COUNT = 1 << 15  # short columns are summed several at a time


class NumericStatistics(NamedTuple):
    """A numeric column's moments by cluster.

    Attributes:
        variance_moments: The moments by variance weight, which `significance` defines.
        row_count: The number of rows with a value and a positive weight.
        overall: The moments of all clusters together.
    """

    moments: Moments
    variance_moments: Moments
    row_count: int
    overall: Moments

    @classmethod
    def from_moments(cls, moments: Moments, variance_moments: Moments, row_count: int) -> NumericStatistics:
        return cls(moments, variance_moments, row_count, moments.combine_groups())


class LevelCounts(NamedTuple):
    """The weights and the variance weights, by (cluster, level)."""

    weights: Array
    variance_weights: Array


def split_columns(moments: Moments) -> Iterator[Moments]:
    return map(Moments, *(np.ascontiguousarray(field.T) for field in moments))


def stack_columns(columns: Sequence[Moments]) -> Moments:
    """Invert `split_columns`."""
    return Moments(*(np.array(field).T for field in zip(*columns)))


class ClusterSums(NamedTuple):
    """The sums over each cluster's rows.

    Attributes:
        sizes: The number of rows in each cluster.
        weights: The total weight of each cluster.
        weighted_row_count: The number of rows that have a cluster and a positive weight.
        counts: By index of a categorical column, the weights by (cluster, code).
        variance_counts: Likewise, the variance weights.
        numbers: By index of a numeric column, its statistics.
        rating_counts: By index of a rating column, the counts of the points of its scale.
        survey_sizes: Under survey weights, the number of rows of positive weight in each cluster.
        missing_counts: Under survey weights, by index of a column, how many of those rows lack a value.
    """

    sizes: Array
    weights: Array
    weighted_row_count: int
    counts: dict[int, Array]
    variance_counts: dict[int, Array]
    numbers: dict[int, NumericStatistics]
    rating_counts: Mapping[int, LevelCounts] = frozendict()
    survey_sizes: Array | None = None
    missing_counts: Mapping[int, Array] = frozendict()

    @classmethod
    def from_table(cls, table: Table, clusters: Array, k: int, is_survey: bool) -> ClusterSums:
        """Sum `table` by `clusters`, which are numbered from 1 to `k`. Rows with cluster 0 are excluded."""
        clusters, weights, levels = clusters.astype(np.intp), table.weights, table.columns.levels
        level_count = sum(len(column_levels or ()) for column_levels in levels)
        purpose = f"Describing {k:,} clusters by {level_count:,} levels"
        check_memory(_BYTES_PER_TEST * k * level_count, purpose, "Leave out columns of names.")
        is_counted = clusters > 0 if weights is None else (clusters > 0) & (weights > 0)
        squared_weights = np.square(weights) if is_survey and weights is not None else None

        def count_codes(codes: Array, width: int, weights: Array | None) -> Array:
            cells = np.bincount(clusters * width + codes, weights, (k + 1) * width)
            return cells.reshape(-1, width)[1:].astype(np.float64)

        def count_levels(j: int, weights: Array | None) -> Array:
            return count_codes(table.columns[j].values, len(levels[j] or ()) + 1, weights)

        def count_points(j: int) -> LevelCounts:
            scale = scales[table.names[j]]
            codes, width = scale.to_levels(table.columns[j]).values, len(scale.scores) + 1
            counts = count_codes(codes, width, weights)[:, 1:]
            return LevelCounts(
                counts, counts if squared_weights is None else count_codes(codes, width, squared_weights)[:, 1:]
            )

        def count_missing(j: int) -> Array:
            return np.bincount(clusters[is_counted & table.columns[j].is_missing()], None, k + 1)[1:]

        def compute_moments(values: Array, weights: Array | None) -> Moments:
            return Moments(*(field[1:] for field in Moments.from_matrix(values, weights, clusters, k + 1)))

        def compute_statistics(batch: slice) -> list[NumericStatistics]:
            columns = [table.columns[j] for j in numeric[batch]]
            values = np.array([column.to_floats() for column in columns]).T
            for index in np.flatnonzero((is_extreme := abs(values) > _MAX_MAGNITUDE).any(axis=0)).tolist():
                problem = f"is beyond ±{_MAX_MAGNITUDE:g}. Mark it as missing."
                check_cells(is_extreme[:, [index]], table.with_columns([columns[index]]), problem)
            moments = compute_moments(values, weights)
            variance_moments = moments if squared_weights is None else compute_moments(values, squared_weights)
            row_counts = np.count_nonzero(is_counted & ~np.isnan(values.T), axis=1).tolist()
            by_cluster, by_variance, overall = map(split_columns, (moments, variance_moments, moments.combine_groups()))
            return list(map(NumericStatistics, by_cluster, by_variance, row_counts, overall))

        job = Job("Counting by cluster", len(clusters) * len(levels))
        categorical = [j for j, column_levels in enumerate(levels) if column_levels is not None]
        numeric = [j for j, column_levels in enumerate(levels) if column_levels is None]
        scales = table.roles.select_derivations(RatingScale)
        ratings = [j for j in numeric if table.names[j] in scales] if scales else []
        batches = split_into_slices(len(numeric), _BATCH_CELL_COUNT // max(len(clusters), 1) + 1)
        counts = variance_counts = job.map(partial(count_levels, weights=weights), categorical)
        if squared_weights is not None:
            variance_counts = job.map(partial(count_levels, weights=squared_weights), categorical)
        return cls(
            np.bincount(clusters, None, k + 1)[1:],
            np.bincount(clusters, weights, k + 1)[1:].astype(np.float64),
            int(np.count_nonzero(is_counted)),
            dict(zip(categorical, counts)),
            dict(zip(categorical, variance_counts)),
            dict(zip(numeric, chain.from_iterable(job.map(compute_statistics, batches)))),
            dict(zip(ratings, job.map(count_points, ratings))),
            None if squared_weights is None else np.bincount(clusters[is_counted], None, k + 1)[1:],
            {} if squared_weights is None else dict(enumerate(job.map(count_missing, range(len(levels))))),
        )

    @classmethod
    def from_parts(cls, parts: Sequence[ClusterSums]) -> ClusterSums:
        """Combine the statistics of the `parts` of a table."""
        (
            sizes,
            cluster_weights,
            weighted_row_counts,
            counts,
            variance_counts,
            numbers,
            ratings,
            survey_sizes,
            missing,
        ) = zip(*parts)
        by_column = {j: [part[j] for part in numbers] for j in numbers[0]}
        return cls(
            np.sum(sizes, axis=0),
            np.sum(cluster_weights, axis=0),
            sum(weighted_row_counts),
            {j: np.sum([part[j] for part in counts], axis=0) for j in counts[0]},
            {j: np.sum([part[j] for part in variance_counts], axis=0) for j in counts[0]},
            {
                j: NumericStatistics.from_moments(
                    Moments.from_partitions([part.moments for part in column_parts]),
                    Moments.from_partitions([part.variance_moments for part in column_parts]),
                    sum(part.row_count for part in column_parts),
                )
                for j, column_parts in by_column.items()
            },
            {j: LevelCounts(*np.sum([part[j] for part in ratings], axis=0)) for j in ratings[0]},
            None if survey_sizes[0] is None else np.sum(survey_sizes, axis=0),
            {j: np.sum([part[j] for part in missing], axis=0) for j in missing[0]},
        )

    def compute_bases(self, column_index: int, skip_missing: bool) -> tuple[Array, Array]:
        """Return the number of rows behind a column's figures and Kish's effective size, by cluster and in total.

        A frequency weight counts as that many rows.
        """
        if column_index in self.counts:
            codes = slice(int(skip_missing), None)
            weights, variance_weights = (
                counts[column_index][:, codes].sum(axis=1) for counts in (self.counts, self.variance_counts)
            )
        else:
            statistics = self.numbers[column_index]
            weights, variance_weights = statistics.moments.weight, statistics.variance_moments.weight
        excluded_counts = (
            self.missing_counts.get(column_index, 0) if skip_missing or column_index in self.numbers else 0
        )
        row_counts = weights if self.survey_sizes is None else self.survey_sizes - excluded_counts
        row_counts, weights, variance_weights = (
            np.append(sums, sums.sum()) for sums in (row_counts, weights, variance_weights)
        )
        return row_counts, weights * (weights / np.where(variance_weights > 0, variance_weights, 1))
