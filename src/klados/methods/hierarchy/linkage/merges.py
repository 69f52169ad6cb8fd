"""`Merges`: the result type of every algorithm."""

from typing import NamedTuple

import numpy as np

from klados.runtime.arrays import Array
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.sorting import argsort_floats


class Merges(NamedTuple):
    """A list of merges. A cluster is identified by any of its points, or by its slot before `map_indices`."""

    pairs: Array  # for each merge, a point from either side
    heights: Array  # for each merge, its criterion; `dispatch` converts these to output heights

    @classmethod
    def from_capacity(cls, count: int) -> Merges:
        """Allocate `count` merges, for `record_merge` to fill."""
        return cls(np.zeros((count, 2), np.int64), np.empty(count))

    @classmethod
    def from_batches(cls, batches: list[Merges]) -> Merges:
        """Concatenate `batches`."""
        return cls(
            np.concatenate([batch.pairs for batch in batches]), np.concatenate([batch.heights for batch in batches])
        )

    def take_first(self, count: int) -> Merges:
        """Return a view of the first `count` merges."""
        return Merges(self.pairs[:count], self.heights[:count])

    def map_indices(self, mapping: Array) -> Merges:
        """Return the merges with each index p in `pairs` replaced by `mapping[p]`."""
        return Merges(mapping.take(self.pairs), self.heights)

    def sort_by_height(self) -> Merges:
        """Return the merges of a reducible linkage, sorted by height.

        Each merge must be listed after those that created its children, and a union must be identified by one of the
        two indices in its pair.
        """
        heights = self.heights.copy()
        _clamp_to_child_heights(self.pairs, heights, np.zeros(int(self.pairs.max(initial=0)) + 1))
        order = argsort_floats(heights)
        return Merges(self.pairs.take(order, axis=0), heights.take(order))

    def sort_by_depth(self) -> Merges:
        """Return the merges, children first, in an order that depends only on the tree. It breaks height ties.

        A union must be identified by the first index of its pair.
        """
        index_count, keys = int(self.pairs.max(initial=0)) + 1, np.empty(len(self.heights), np.int64)
        _compute_depth_keys(self.pairs, np.zeros(index_count, np.int64), keys)
        order = np.argsort(keys)
        return Merges(self.pairs.take(order, axis=0), self.heights.take(order))


@inline
def record_merge(merges: Merges, index: int, a: int, b: int, height: float) -> None:
    """Write one merge at `index`."""
    merges.pairs[index, 0] = a
    merges.pairs[index, 1] = b
    merges.heights[index] = height


@lean_kernel
def _clamp_to_child_heights(pairs: Array, heights: Array, cluster_heights: Array) -> None:
    """Raise any height that rounding left below a child's height, so that sorting keeps parents after children."""
    for merge in range(len(pairs)):
        a, b = pairs[merge, 0], pairs[merge, 1]
        if not np.isnan(heights[merge]):
            heights[merge] = max(heights[merge], cluster_heights[a], cluster_heights[b])
            cluster_heights[a] = cluster_heights[b] = heights[merge]


@lean_kernel
def _compute_depth_keys(pairs: Array, depths: Array, keys: Array) -> None:
    for merge in range(len(pairs)):
        a, b = pairs[merge, 0], pairs[merge, 1]
        depths[a] = max(depths[a], depths[b]) + 1
        keys[merge] = depths[a] * len(depths) + a
