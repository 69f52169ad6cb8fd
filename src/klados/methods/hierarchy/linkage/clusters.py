"""`Clusters`: the weight, height and creation step of each cluster."""

from typing import NamedTuple

import numpy as np

from klados.runtime.arrays import Array
from klados.runtime.jit import inline

INACTIVE = np.inf  # the creation step of a slot that holds no cluster


class Clusters(NamedTuple):
    """The clusters, indexed by slot.

    `creation_step` orders the clusters from older to newer. It is m for the union created by the m-th merge, and minus
    the slot for a leaf (an input cluster). So a leaf is newer than the leaves in higher slots, which are exactly those
    in its row of a condensed matrix.
    """

    weight: Array  # the total weight of its points
    height: Array  # of the merge that created it; 0 for a single point
    creation_step: Array  # floats, so that SIMD code can combine them with distances

    @classmethod
    def from_weights(cls, weights: Array, heights: Array | None = None) -> Clusters:
        """Create one leaf for each of `weights`."""
        size = len(weights)
        return cls(np.array(weights, float), np.zeros(size) if heights is None else heights, np.arange(0.0, -size, -1))

    def pad_slots(self, slot_count: int) -> Clusters:
        """Return a copy extended with inactive slots to a total of `slot_count`."""
        padding = slot_count - len(self.weight)
        return Clusters(
            np.append(self.weight, np.ones(padding)),
            np.append(self.height, np.zeros(padding)),
            np.append(self.creation_step, np.full(padding, INACTIVE)),
        )


@inline
def order_by_weight(weight: Array, a: int, b: int) -> tuple[int, int]:
    """Return slots `a` and `b`, heavier first. An update that starts from the heavier child has less rounding error."""
    return (b, a) if weight[b] > weight[a] else (a, b)
