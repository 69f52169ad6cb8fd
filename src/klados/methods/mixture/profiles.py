"""The parameters of a mixture in the data's own columns, levels and units."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from klados.data.columns import Levels
from klados.methods.mixture.parameters import Parameters, get_diagonals, is_diagonal
from klados.methods.prototypes.cost import PrototypeCost
from klados.methods.prototypes.kernels.points import SufficientStatistics
from klados.runtime.arrays import Array


class ColumnProfile(NamedTuple):
    """One column's distribution in each class.

    Attributes:
        levels: None for a numeric column.
        values: By class, the probability of each level, or the mean and the standard deviation.
        known_shares: By class, the share of its rows that `values` describes: those with a category, or else all.
        explained: The share of the column's variance that lies between the classes. For categories, the variances of
            the levels' indicators are added, which gives Goodman and Kruskal's tau.
    """

    name: Hashable
    levels: Levels | None
    values: Array
    known_shares: Array
    explained: float


def iterate_profiles(encoding: PrototypeCost, parameters: Parameters, known_shares: Array) -> Iterator[ColumnProfile]:
    """Yield the profile of each column. That of a transformed column has the inverse of its mean."""
    shares, probabilities, means, covariances = (array[0] for array in parameters)
    encoder, variances = encoding.encoder, get_diagonals(covariances)
    centers, below, above = (
        encoder.invert_transforms(encoder.unscale_numbers(means + sign * np.sqrt(variances))) for sign in (0, -1, 1)
    )
    numeric_indices, categorical_columns = iter(range(means.shape[1])), zip(encoding.offsets + 1, known_shares.T)
    for name, levels in zip(encoding.schema.names, encoding.schema.levels):
        if levels is None:
            j, known = next(numeric_indices), np.ones(len(shares))
            values = np.column_stack([centers[:, j], (above[:, j] - below[:, j]) / 2])
            explained = _compute_explained_share(shares, means[:, [j]], variances[:, [j]])
        else:
            first_slot, known = next(categorical_columns)
            values = probabilities[:, first_slot : first_slot + len(levels)]
            explained = _compute_explained_share(shares * known, values, values * (1 - values))
        yield ColumnProfile(name, levels, values, known, explained)


def _compute_explained_share(weights: Array, means: Array, variances: Array) -> float:
    shares = weights / (weights.sum() or 1)
    between = shares @ np.square(means - shares @ means).sum(axis=1)
    return float(between / (between + shares @ variances.sum(axis=1))) if between > 1e-24 else 0.0


def build_parameter_columns(profiles: list[ColumnProfile], k: int) -> dict[str, list[object]]:
    """Return the columns of a table with a row for each class and each level or numeric column."""
    rows: list[tuple[object, ...]] = []
    for cluster in range(k):
        for name, levels, values, *_ in profiles:
            if levels is None:
                rows.append((cluster, name, None, np.nan, *values[cluster].tolist()))
            else:
                rows += [(cluster, name, *pair, np.nan, np.nan) for pair in zip(levels, values[cluster].tolist())]
    return dict(zip(("cluster", "column", "level", "probability", "mean", "deviation"), map(list, zip(*rows))))


def unscale_covariances(encoding: PrototypeCost, parameters: Parameters) -> Array:
    """Return a square matrix for each class, for the numeric columns as transformed but not scaled."""
    covariances, scale = parameters.covariances[0], encoding.encoder.statistics["scale"]
    matrices = covariances * np.eye(len(scale)) if is_diagonal(covariances) else covariances
    unscaled: Array = matrices / np.outer(scale, scale)
    return unscaled


def compute_expected_statistics(
    parameters: Parameters, known_shares: Array, level_offsets: Array
) -> SufficientStatistics:
    """Return the statistics of k-prototypes that the mixture expects of rows of total weight 1."""
    shares, probabilities, means, covariances = (array[0] for array in parameters)
    level_weights = shares[:, None] * probabilities * known_shares.repeat(np.diff(level_offsets), axis=1)
    level_weights[:, level_offsets[:-1]] = 0
    moments = np.stack([np.ones_like(means), means, get_diagonals(covariances)], axis=2) * shares[:, None, None]
    return SufficientStatistics(shares, level_weights, moments)
