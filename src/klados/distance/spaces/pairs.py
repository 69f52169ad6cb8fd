"""Dissimilarities of single pairs inside a kernel.

A kernel cannot take a `Space`, so `Space.get_pair_rows` returns a named tuple of arrays that implements `PairRows`.
Numba compiles the kernel once for each such class. `Vectors` and `SparseRows` implement the protocol too.
"""

from typing import NamedTuple, Protocol

from klados.distance.kernels.formulas import Formula
from klados.distance.kernels.tiles import compute_pair_distance
from klados.runtime.arrays import Array
from klados.runtime.jit import method


class PairRows(Protocol):
    """A named tuple from which a kernel can compute the dissimilarity of any pair of points."""

    def compute_distance(self, a: int, b: int, /) -> float: ...


@method
def compute_distance(rows: PairRows, a: int, b: int) -> float:
    """Return the dissimilarity between points `a` and `b`."""
    raise NotImplementedError


class FormulaRows(NamedTuple):
    """The `PairRows` that evaluate a formula on two rows."""

    formula: Formula
    rows: Array  # one for each point, read-only

    def compute_distance(self, a: int, b: int) -> float:
        return compute_pair_distance(self.formula, self.rows, a, b)


class MatrixRows(NamedTuple):
    """The `PairRows` that read an entry of a condensed matrix."""

    matrix: Array
    origins: Array  # see `condensed.compute_origins`
    points: Array  # the row of `matrix` for each point

    def compute_distance(self, a: int, b: int) -> float:
        i, j = self.points[a], self.points[b]
        return float(self.matrix[self.origins[min(i, j)] + max(i, j)]) if i != j else 0.0
