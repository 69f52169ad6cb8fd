"""Momentum for batch passes: put each mean ahead of its rows, in the direction in which it last moved.

Where clusters overlap, the means drift the same way for hundreds of passes. Extrapolating that drift (Nesterov, 1983)
covers it in a fraction of the passes. The extrapolation is dropped as soon as the rows pull against it (O'Donoghue and
Candès, 2015), and it is 0 once no row moves. So a descent ends at a fixed point of plain batch passes.
"""

from typing import NamedTuple

import numpy as np

from klados.methods.prototypes.kernels.points import Centers
from klados.runtime.arrays import Array
from klados.runtime.jit import step


class Drift(NamedTuple):
    """The last step of the means, by cluster and numeric column.

    Attributes:
        previous_means: The means of the rows after the last pass, or NaN if the centres have been replaced since.
        offsets: The extrapolation that was added to them.
    """

    previous_means: Array
    offsets: Array

    @classmethod
    def create_empty(cls, centers: Centers) -> Drift:
        return cls(np.full(centers.means.shape, np.nan), np.zeros(centers.means.shape))


@step
def extrapolate_means(means: Array, cluster_weights: Array, drift: Drift, momentum: float) -> None:
    """Add `momentum` times their last step to `means`, unless the rows pulled against that step."""
    previous_means, offsets = drift
    alignment = 0.0
    for cluster in range(len(means)):
        for column in range(means.shape[1]):
            velocity = means[cluster, column] - previous_means[cluster, column]
            alignment += cluster_weights[cluster] * velocity * (velocity - offsets[cluster, column])
    for cluster in range(len(means)):
        for column in range(means.shape[1]):
            mean = means[cluster, column]
            offsets[cluster, column] = momentum * (mean - previous_means[cluster, column]) if alignment > 0 else 0.0
            previous_means[cluster, column] = mean
            means[cluster, column] = mean + offsets[cluster, column]


@step
def reset_drift(drift: Drift) -> None:
    """Discard the last step, so that the next one is not extrapolated."""
    if drift.previous_means.size:
        drift.previous_means[0, 0] = np.nan  # which makes the alignment NaN
