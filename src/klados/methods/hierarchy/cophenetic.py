"""Cophenetic distances, and their correlation (Sokal and Rohlf, 1962).

The cophenetic distance of two rows is the height at which they first share a cluster. Between each two neighbouring
leaves lies the split of exactly one merge, and any two leaves join at the latest of the merges between them. So a
running maximum gives the distances from one leaf to all the others, and no matrix is kept.
"""

from dataclasses import dataclass

import numpy as np

from klados.distance.spaces.base import Space
from klados.methods.hierarchy.structure import TreeLayout, compute_merges_by_position
from klados.runtime.arrays import Array, as_readonly, unsigned
from klados.runtime.jit import inline, kernel


@dataclass(frozen=True, eq=False)
class CopheneticSpace(Space):
    """The rows of a tree at their cophenetic distances. Its points are the rows' positions among the leaves."""

    merge_before: Array  # for each position but the first, the merge whose split lies just before it
    heights: Array  # for each merge

    @classmethod
    def from_layout(cls, layout: TreeLayout, heights: Array) -> CopheneticSpace:
        """Return the space of the tree with this layout and these heights."""
        leaf_count = len(layout.order)
        return cls(layout.start[:leaf_count], np.arange(leaf_count), str, compute_merges_by_position(layout), heights)

    def _fill_distances(self, queries: Array, origins: Array, firsts: Array, stop: int, out: Array) -> bool:
        _fill_distances(
            self.merge_before,
            as_readonly(self.heights),
            as_readonly(queries),
            as_readonly(self.points),
            origins,
            firsts,
            stop,
            out,
        )
        return False


@kernel
def _fill_distances(
    merge_before: Array,
    heights: Array,
    queries: Array,
    positions: Array,
    origins: Array,
    firsts: Array,
    stop: int,
    out: Array,
) -> None:
    """Write the distances from the leaves at `queries` to those at `positions`, in the layout of `fill_distances`."""
    by_position = np.empty(len(merge_before))
    for query in range(len(queries)):
        _fill_distances_from_leaf(queries[query], merge_before, heights, by_position)
        for row in range(firsts[query], stop):
            out[unsigned(origins[query] + row)] = by_position[unsigned(positions[unsigned(row)])]


@inline
def _fill_distances_from_leaf(query_position: int, merge_before: Array, heights: Array, out: Array) -> None:
    """Scan outward in both directions from `query_position`, with a running maximum of the merge index."""
    out[query_position] = 0.0
    latest_merge = 0
    for position in range(query_position - 1, -1, -1):
        latest_merge = max(latest_merge, merge_before[unsigned(position + 1)])
        out[unsigned(position)] = heights[unsigned(latest_merge)]
    latest_merge = 0
    for position in range(query_position + 1, len(out)):
        latest_merge = max(latest_merge, merge_before[unsigned(position)])
        out[unsigned(position)] = heights[unsigned(latest_merge)]


def compute_correlation(first: Space, second: Space) -> float:
    """Return Pearson's correlation between two spaces' distances over all pairs, or NaN if either's are constant."""
    first_origin, first_unit = _estimate_origin_and_unit(first)
    second_origin, second_unit = _estimate_origin_and_unit(second)

    def sum_block(rows: slice, block: Array) -> list[float]:
        x = _rescale_block(block, rows, first_origin, first_unit)
        y = _rescale_block(second.compute_block(second, rows), rows, second_origin, second_unit)
        # Unlike BLAS, einsum starts no threads of its own.
        return [x.sum(), y.sum(), np.einsum("i,i", x, x), np.einsum("i,i", y, y), np.einsum("i,i", x, y)]

    sums = np.sum(first.map_blocks("Comparing distances", first, sum_block), axis=0)
    mean_x, mean_y, mean_xx, mean_yy, mean_xy = sums / len(first) / (len(first) - 1)
    product_of_variances = (mean_xx - mean_x * mean_x) * (mean_yy - mean_y * mean_y)
    if not product_of_variances > 0:
        return np.nan
    covariance = mean_xy - mean_x * mean_y
    return float(np.clip(covariance / product_of_variances**0.5, -1, 1))


def _estimate_origin_and_unit(space: Space) -> tuple[float, float]:
    """Return a typical and a large distance. Taken relative to these, sums of squares neither cancel nor overflow."""
    from_first_point = space.compute_block(space, slice(0, 1))[0, 1:]
    return float(np.median(from_first_point)), from_first_point.max() or 1.0


def _rescale_block(block: Array, rows: slice, origin: float, unit: float) -> Array:
    """Rescale `block` in place, and return it flat. Self-distances become 0, so that they add nothing to sums."""
    block -= origin
    block /= unit
    np.fill_diagonal(block[:, rows], 0)
    return block.ravel()
