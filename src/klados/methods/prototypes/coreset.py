"""A weighted sample whose cost approximates a large table's, on which initial centres are searched.

A uniform sample would miss small distant clusters, which k-means++ finds. So rows are also drawn in proportion to their
cost at k rough centres (Bachem, Lucic and Krause, 2017). Only the initial centres depend on the sample.
"""

import numpy as np

from klados.methods.prototypes.initialization import initialize_kmeans_plus_plus
from klados.methods.prototypes.kernels.lloyd import find_nearest_centers
from klados.methods.prototypes.kernels.points import Centers, Points, quantize_weights
from klados.methods.prototypes.kernels.subsets import take_points
from klados.runtime.arrays import Array, select_evenly_spaced
from klados.runtime.jobs import Job, split_into_slices

_CHUNK_ROW_COUNT = 1 << 15
_OPERATIONS_PER_ROW = 8


def draw_coreset(points: Points, k: int, size: int, rng: np.random.Generator, job: Job) -> Points:
    """Return from about `size` / 3 to `size` distinct points. At least `size` points must have positive weight."""
    weights = points.row_weights
    positive_rows = np.flatnonzero(weights > 0)
    rows = positive_rows[select_evenly_spaced(len(positive_rows), size // 4)]
    uniform_sample = take_points(points, rows, weights[rows])
    rough_rows = job.run(initialize_kmeans_plus_plus, uniform_sample, k, rng, job.progress)
    _, costs = find_nearest_centers(points, Centers.from_rows(uniform_sample, rough_rows))
    # A third of the draws each go by weight × cost, by weight, and uniformly, which keeps enough distinct rows.
    total_cost, total_weight, draw_count = np.einsum("i,i", costs, weights) or 1, weights.sum(), size / 3
    chunks = split_into_slices(len(weights), _CHUNK_ROW_COUNT)
    offsets = rng.random(len(chunks))

    def sample_chunk(index: int) -> tuple[Array, Array]:
        chunk = chunks[index]
        shares = weights[chunk] * costs[chunk] / total_cost + weights[chunk] / total_weight
        shares += (weights[chunk] > 0) / len(positive_rows)
        rows = _sample_systematically(shares, draw_count, offsets[index])
        return chunk.start + rows, np.minimum(shares[rows] * draw_count, 1)

    samples = Job("Sampling rows", _OPERATIONS_PER_ROW * len(weights)).map(sample_chunk, range(len(chunks)))
    rows, probabilities = map(np.concatenate, zip(*samples))
    sample_weights = weights[rows] / probabilities
    return take_points(points, rows, quantize_weights(sample_weights, sample_weights.sum()))


def _sample_systematically(shares: Array, draw_count: float, offset: float) -> Array:
    """Return the distinct rows at which the cumulative `shares` pass (`offset` + an integer) / `draw_count`."""
    cumulative = np.cumsum(shares)
    rows = np.searchsorted(cumulative, np.arange(offset, cumulative[-1] * draw_count) / draw_count, "right")
    return rows[(np.diff(rows, prepend=-1) > 0) & (rows < len(shares))]
