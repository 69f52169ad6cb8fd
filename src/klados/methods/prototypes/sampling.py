"""Subsets of points: a weighted sample, and a Euclidean embedding for the separation test."""

import numpy as np

from klados.data.embedding import NUMERIC, Embedding
from klados.data.one_hot import expand_one_hot, find_most_frequent
from klados.data.schema import Schema
from klados.distance.kernels.tiles import to_panels
from klados.methods.prototypes.kernels.lloyd import find_nearest_centers
from klados.methods.prototypes.kernels.points import PANEL_SIZE, Centers, Points, pad_weights
from klados.model_selection.separation_test import has_separated_clusters
from klados.runtime.arrays import Array

_MAX_INDICATORS_PER_COLUMN = 32  # rarer levels get none


def gather_rows(points: Points, rows: Array) -> tuple[Array, Array]:
    """Return the codes and the numbers of the points at `rows`, in row-major layout."""
    panels, lanes = np.divmod(rows, PANEL_SIZE)
    return points.codes[panels, :, lanes], points.numbers[panels, :, lanes]


def gather_values(points: Points, is_categorical: Array, rows: Array) -> Array:
    """Return the points at `rows` as a matrix in the table's column order, with NaN for a missing value."""
    codes, numbers = gather_rows(points, rows)
    values = np.empty((len(rows), len(is_categorical)))
    values[:, is_categorical], values[:, ~is_categorical] = np.where(codes == 0, np.nan, codes), numbers
    return values


def build_points(template: Points, codes: Array, numbers: Array, weights: Array) -> Points:
    """Return points with the cost parameters of `template`, from row-major codes and numbers."""
    return template._replace(
        codes=to_panels(codes, PANEL_SIZE), numbers=to_panels(numbers, PANEL_SIZE), row_weights=pad_weights(weights)
    )


def draw_sample(weights: Array, max_count: int, rng: np.random.Generator | None) -> tuple[Array, Array]:
    """Return at most `max_count` rows of positive weight, and adjusted weights that also represent the other rows.

    Without `rng` they are the first rows. With it they are a priority sample (Duffield, Lund and Thorup, 2007).
    """
    rows, threshold = np.flatnonzero(weights), 0.0
    if len(rows) > max_count and rng is not None:
        priorities = weights[rows] / (1 - rng.random(len(rows)))
        order = np.argpartition(-priorities, max_count)
        rows, threshold = np.sort(rows[order[:max_count]]), priorities[order[max_count]]
    return rows[:max_count], np.maximum(weights[rows[:max_count]], threshold)


def assign_labels(points: Points, centers: Centers) -> Array:
    """Return the nearest centre of each point of positive weight."""
    labels: Array = find_nearest_centers(points, centers)[0][points.row_weights > 0].astype(np.int64)
    return labels


def embed_points(points: Points, schema: Schema) -> Embedding:
    """Embed the points of positive weight so that squared distances equal costs. Missing values get the mean."""
    rows = np.flatnonzero(points.row_weights)
    codes, numbers = gather_rows(points, rows)
    numeric_count = numbers.shape[1]
    columns, levels, scales = list(range(numeric_count)), [np.nan] * numeric_count, [1.0] * numeric_count
    for index, column in enumerate(codes.T):
        frequent_codes = 1 + find_most_frequent(np.bincount(column)[1:], _MAX_INDICATORS_PER_COLUMN)
        weight = points.gamma * float(points.column_weights[index]) / 2  # a mismatch changes two indicators
        columns += [numeric_count + index] * len(frequent_codes)
        levels += frequent_codes.tolist()
        scales += [weight**0.5] * len(frequent_codes)
    sources = np.hstack([numbers, np.where(codes == 0, np.nan, codes)])
    values = expand_one_hot(sources, np.array(columns, int), np.array(levels))
    values *= scales
    if (is_missing := np.isnan(values)).any():
        means = np.nansum(values, axis=0) / np.maximum((~is_missing).sum(axis=0), 1)
        values = np.where(is_missing, means, values)
    source_columns = np.array([NUMERIC if column < numeric_count else column - numeric_count for column in columns])
    return schema.add_jitter(Embedding(values, points.row_weights[rows], source_columns))


def embed_and_assign(points: Points, schema: Schema, centers: Centers) -> tuple[Embedding, Array]:
    """Return the embedding of the points of positive weight, and the nearest of `centers` to each."""
    return embed_points(points, schema), assign_labels(points, centers)


def is_separated(points: Points, schema: Schema, centers: Centers) -> bool:
    """Return True if the clusters that `centers` induce on `points` pass the separation test."""
    return has_separated_clusters(*embed_and_assign(points, schema, centers))
