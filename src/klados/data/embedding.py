"""Rows as points in Euclidean space, which is the only form of the data that the selection of k reads."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from klados.runtime.arrays import Array

MAX_EMBEDDED_ROWS = 20_000
NUMERIC = -1

# Relative to the largest eigenvalue. A smaller one is mostly rounding error, which projection would magnify.
_MIN_EIGENVALUE_RATIO = 1e-9
_GRID_TIE_THRESHOLD = 3


class Embedding(NamedTuple):
    """A Euclidean embedding of at most `MAX_EMBEDDED_ROWS` observations, as `data.observations` samples them.

    Attributes:
        values: The coordinates of each row, without NaN. Equal rows are separate observations.
        weights: The weight of each row, in any unit.
        source_columns: For each coordinate, `NUMERIC`, or the index of the categorical column of which it is a scaled
            0/1 indicator.
    """

    values: Array
    weights: Array
    source_columns: Array


def embed_from_landmarks(
    landmark_distances: Array, landmarks: Array, weights: Array, adds_jitter: bool = True
) -> Embedding:
    """Embed rows that are known only by their dissimilarities, by landmark MDS (de Silva and Tenenbaum, 2004).

    Classical scaling embeds the landmarks, and every row is then triangulated from its distances to them.

    Args:
        landmark_distances: The dissimilarity from each row to each landmark.
        landmarks: The row indices of the landmarks.
        weights: The weight of each row.
        adds_jitter: Whether to add noise to gridded data, as the separation test requires.
    """
    squares = np.square(scale_to_unit(landmark_distances))
    offsets = squares - squares[landmarks].mean(axis=0)
    offsets -= offsets.mean(axis=1, keepdims=True)
    eigenvalues, axes = np.linalg.eigh(-offsets[landmarks] / 2)
    # Negative eigenvalues measure how far from Euclidean the dissimilarity is, and so how much of the rest is noise.
    is_kept = eigenvalues > max(_MIN_EIGENVALUE_RATIO * eigenvalues[-1], -eigenvalues[0] / 2, 0)
    if not is_kept.any():
        return Embedding(np.zeros((len(squares), 1)), weights, np.array([NUMERIC]))
    values = offsets @ (axes[:, is_kept] / (-2 * np.sqrt(eigenvalues[is_kept])))
    # The embedding loses the axes of gridded data, so later code cannot correct for the step. Add jitter here.
    step = detect_grid_step(np.sqrt(squares[landmarks]))
    if step and adds_jitter:
        values += np.random.default_rng(0).normal(scale=step / 2, size=values.shape)
    return Embedding(values, weights, np.full(values.shape[1], NUMERIC))


def detect_grid_step(distances: Array) -> float:
    """Return the smallest dissimilarity if many distinct landmarks have a neighbour at exactly that, or else 0."""
    distinct = np.unique(distances, axis=0)
    nearest = np.where(distinct > 0, distinct, np.inf).min(axis=1)
    tie_count = np.count_nonzero(np.isclose(nearest, nearest.min(), atol=0))
    return float(nearest.min()) if tie_count > _GRID_TIE_THRESHOLD else 0.0


def scale_to_unit(values: Array) -> Array:
    """Scale by a power of two to magnitudes below 1, which is exact and keeps fourth powers in range."""
    max_magnitude = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    scaled: Array = np.ldexp(np.asarray(values, np.float64), -np.frexp(max_magnitude)[1])
    return scaled


def normalize_embedding(embedding: Embedding) -> Embedding:
    """Return the embedding near the origin at unit scale, with nonzero weights that average 1."""
    values = np.asarray(embedding.values, np.float64)
    origin = values[np.argmax(embedding.weights)]
    return Embedding(scale_to_unit(values - origin), normalize_weights(embedding.weights), embedding.source_columns)


def normalize_weights(weights: Array) -> Array:
    """Scale `weights` so that the nonzero ones average 1, and their sums are comparable to row counts."""
    scaled = scale_to_unit(weights)
    return scaled / scaled[scaled > 0].mean() if scaled.any() else scaled


def compute_effective_size(weights: Array) -> float:
    """Return the number of equally weighted rows that would hold as much information (Kish, 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def sample_rows(rows: Array, max_count: int) -> Array:
    """Return a reproducible random sample of at most `max_count` rows. Even spacing would alias a periodic table."""
    if len(rows) <= max_count:
        return rows
    sample: Array = rows[_draw_indices(len(rows), max_count)]
    return sample


@lru_cache  # seeding a generator costs more than the sample, and the partitions for nearby k share many clusters
def _draw_indices(row_count: int, count: int) -> Array:
    return np.random.default_rng(0).choice(row_count, count, replace=False)


def sum_by_label(embedding: Embedding, labels: Array, k: int) -> tuple[Array, Array]:
    """Return the weight of each of k clusters, and the weighted sum of its rows."""
    width = embedding.values.shape[1]
    flat_indices = labels[:, None] * width + np.arange(width)
    weighted = embedding.values * embedding.weights[:, None]
    sums = np.bincount(flat_indices.ravel(), weighted.ravel(), k * width)
    return np.bincount(labels, embedding.weights, k), sums.reshape(k, width)
