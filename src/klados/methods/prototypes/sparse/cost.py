"""The fitted cost function of k-means on sparse rows. A row with no value in any fitted column is unknown."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse import csr_array

from klados.data.adapters.sparse import (
    Sparse,
    compute_squared_norms,
    replace_values,
    scale_to_unit_length,
    to_sparse_matrix,
)
from klados.data.columns import Columns
from klados.data.encoder import Encoder
from klados.data.numeric_matrix import MAX_MAGNITUDE, extract_sparse_matrix
from klados.data.table import Table
from klados.errors import InputError, check_invariant
from klados.methods.prototypes.cost import CostOptions, PrototypeCost
from klados.methods.prototypes.kernels.points import Centers, SufficientStatistics
from klados.methods.prototypes.sparse.points import find_nearest_centers, map_distance_blocks
from klados.runtime.arrays import Array, has_shape

_UNIT_LENGTH_TOLERANCE = 1e-4  # allows for float32


def resolve_spherical(spherical: bool | None, table: Table) -> bool:
    """Return `spherical` or, if it is None, whether the sparse `table` holds counts or rows of length 1."""
    if spherical not in (None, True, False):
        raise InputError(f"spherical must be True, False or None, not {spherical!r}.")
    if spherical is not None:
        return bool(spherical)
    matrix = extract_sparse_matrix(table)
    squared_norms = compute_squared_norms(matrix)[table.columns.find_nonzero_rows()]
    has_unit_rows = np.all(abs(squared_norms - 1) < _UNIT_LENGTH_TOLERANCE)
    return bool(has_unit_rows or np.all((matrix.data > 0) & (matrix.data == np.rint(matrix.data))))


@dataclass(frozen=True, eq=False)
class SparseCost(PrototypeCost):
    """The squared distance from a sparse row to a dense centre. With `normalize_rows`, both have length 1.

    The encoder's statistic `is_fitted` marks the columns of positive weight in which a fitted row has a value.
    """

    @classmethod
    def from_table(cls, table: Table, options: CostOptions) -> SparseCost:
        if options.transforms not in ("auto", None):
            raise InputError(
                f"transforms={options.transforms!r} does not apply to a sparse matrix. Transform it first."
            )
        encoder, matrix = Encoder.from_table(table, options.column_weights), extract_sparse_matrix(table)
        if table.weights is not None:
            matrix = matrix[table.weights > 0]
        entry_counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
        # Shift the columns without zeros, which costs no memory: a large offset would cancel in |x|² − 2 x·c + |c|².
        is_shifted = (entry_counts == np.count_nonzero(np.diff(matrix.indptr))) & (entry_counts > 0)
        shift = np.zeros(matrix.shape[1])
        if is_shifted.any() and not options.normalize_rows:
            columns = matrix[:, is_shifted].data.reshape(-1, is_shifted.sum()).T
            shift[is_shifted] = [np.median(np.unique(column)) for column in columns]  # the same for copies and weights
        scale = np.maximum(np.sqrt(encoder.weights), 1 / MAX_MAGNITUDE)
        encoder = encoder.add_statistics(shift=shift, scale=scale, is_fitted=entry_counts * encoder.weights > 0)
        return cls(encoder, options.missing_is_level, 1.0, options.normalize_rows)

    def encode_rows(self, table: Table) -> Sparse:
        """Return the rows of `table`, shifted and scaled."""
        matrix, shift = extract_sparse_matrix(table), self.encoder.statistics["shift"]
        if shift.any():
            matrix = matrix - csr_array(np.ones((matrix.shape[0], 1))) @ csr_array(shift[None])
            matrix.sort_indices()
        if self.encoder.column_weights is not None:
            matrix = replace_values(matrix, matrix.data * self.encoder.statistics["scale"][matrix.indices])
        return scale_to_unit_length(matrix) if self.normalize_rows else matrix

    def encode_centers(self, table: Table) -> Centers:
        return self.wrap_centers(self.encode_rows(table).toarray())

    def wrap_centers(self, means: Array) -> Centers:
        return Centers(np.empty((len(means), 0), self.code_dtype), means)

    def find_unknown_rows(self, columns: Columns) -> Array:
        return np.asarray(abs(to_sparse_matrix(columns)) @ self.encoder.statistics["is_fitted"].astype(float) == 0)

    def find_nearest(self, table: Table, centers: Centers) -> tuple[Array, Array]:
        labels, costs = find_nearest_centers(self.encode_rows(table), centers.means)
        return labels, np.where(self.find_unknown_rows(table.columns), 0, costs)

    def compute_costs(self, table: Table, centers: Centers) -> Array:
        costs = np.concatenate(map_distance_blocks(self.encode_rows(table), centers.means, np.asarray))
        costs[self.find_unknown_rows(table.columns)] = 0
        return costs

    def order_clusters(self, centers: Centers, sizes: Array) -> Array:
        """Break ties by each centre's largest column, since a sort key for every column would be slow."""
        return np.lexsort([centers.means.max(axis=1), centers.means.argmax(axis=1), -sizes])

    def decode_centers(self, centers: Centers, statistics: SufficientStatistics) -> dict[Hashable, Array]:
        return dict(zip(self.schema.names, self.encoder.unscale_numbers(centers.means).T))

    def validate_fields(self) -> None:
        super().validate_fields()
        check_invariant(has_shape(self.encoder.statistics["is_fitted"], bool, len(self.schema.names)))
