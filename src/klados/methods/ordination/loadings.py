"""`Loadings`: the linear map from a row's features to its coordinates.

A level adds the same to every row that has it, so a categorical column costs one look-up. Each row is summed in the
order of its columns, and so equal rows get equal coordinates at any row index.
"""

from typing import NamedTuple

import numpy as np

from klados.data.adapters.sparse import Sparse, SparseBlock, replace_values
from klados.data.numeric_matrix import check_numeric_range, extract_sparse_matrix
from klados.data.table import Table
from klados.distance.kernels.products import compute_squared_norm
from klados.errors import check_invariant
from klados.methods.ordination.design import DesignBlock, split_rows
from klados.runtime.arrays import Array, has_shape, unsigned
from klados.runtime.jit import lean_kernel
from klados.runtime.jobs import Job
from klados.runtime.simd import broadcast_scalar, load, multiply_add, store

_AXES_PER_VECTOR = 8
_ROW_GROUP_SIZE = 4


class RowCoordinates(NamedTuple):
    """The coordinates of rows.

    Attributes:
        coordinates: Indexed by row and kept axis.
        inertias: Each row's squared distance from the centre, over all axes, kept or not.
    """

    coordinates: Array
    inertias: Array


class Loadings(NamedTuple):
    """A number x adds (x − origin) × scale × its row of `vectors`. A missing number adds nothing.

    Attributes:
        offsets: As `DesignBlock.offsets`.
        slot_coordinates: What each slot adds to the coordinates.
        inertias: What each slot adds to the squared distance from the centre.
    """

    origin: Array
    scale: Array
    vectors: Array
    offsets: Array
    slot_coordinates: Array
    inertias: Array

    @classmethod
    def from_eigenvectors(cls, mean: Array, scale: Array, vectors: Array, offsets: Array) -> Loadings:
        """Return the map F = ZV, where Z is (feature − mean) × scale. A slot that no training row had adds nothing."""
        numeric_count = len(mean) - offsets[-1]
        frequencies, scales = mean[numeric_count:], scale[numeric_count:]

        def sum_by_column(terms: Array) -> Array:
            return np.add.reduceat(terms, offsets[:-1]).repeat(np.diff(offsets), axis=0)

        scaled_vectors = scales[:, None] * vectors[numeric_count:]
        lookups = scaled_vectors - sum_by_column(frequencies[:, None] * scaled_vectors)
        inertias = scales**2 * (1 - 2 * frequencies) + sum_by_column((scales * frequencies) ** 2)
        is_seen = frequencies > 0
        return cls(
            mean[:numeric_count],
            scale[:numeric_count],
            vectors[:numeric_count],
            offsets,
            lookups * is_seen[:, None],
            inertias * is_seen,
        )

    @property
    def n_axes(self) -> int:
        return int(self.vectors.shape[1])

    def validate_fields(self) -> None:
        width, slot_count = len(self.origin), len(self.inertias)
        shapes = (width,), (width,), (width, self.n_axes), (slot_count, self.n_axes), (slot_count,)
        arrays = self.origin, self.scale, self.vectors, self.slot_coordinates, self.inertias
        check_invariant(all(has_shape(array, np.float64, *shape) for array, shape in zip(arrays, shapes)))
        check_invariant(
            has_shape(self.offsets, np.int64, len(self.offsets)) and self.offsets[-1] == slot_count and self.n_axes
        )

    def project_table(self, table: Table) -> RowCoordinates:
        """Project the rows of a table that has the fitted columns and codes."""
        if isinstance(table.columns, SparseBlock):
            return self._project_sparse_rows(extract_sparse_matrix(table))
        result = RowCoordinates(np.empty((table.rows.count, self.n_axes)), np.empty(table.rows.count))

        def project_chunk(rows: slice) -> None:
            block = DesignBlock.from_columns(table.columns, self.offsets, rows)
            result.coordinates[rows], result.inertias[rows] = self.project_block(block)

        Job("Placing the rows", table.rows.count * len(table.names)).map(project_chunk, split_rows(table))
        if not np.isfinite(result.inertias).all():
            check_numeric_range(table)
        return result

    def _project_sparse_rows(self, matrix: Sparse) -> RowCoordinates:
        vectors, origin = self.vectors * self.scale[:, None], self.origin * self.scale
        values = matrix.data * self.scale[matrix.indices]
        squares = replace_values(matrix, values * (values - 2 * origin[matrix.indices])) @ np.ones(len(origin))
        coordinates = matrix @ vectors - np.einsum("i,ij->j", self.origin, vectors)
        return RowCoordinates(coordinates, np.maximum(squares + np.square(origin).sum(), 0))

    def project_block(self, block: DesignBlock) -> RowCoordinates:
        """Project one chunk of rows."""
        vectors, lookups = _pad_axes(self.vectors), _pad_axes(self.slot_coordinates)
        padded = self._replace(vectors=vectors, slot_coordinates=lookups)
        row_count = len(block.numbers)
        out = RowCoordinates(
            np.empty((row_count + _ROW_GROUP_SIZE, vectors.shape[1])), np.empty(row_count + _ROW_GROUP_SIZE)
        )
        _add_numbers(block.numbers, padded, np.empty((_ROW_GROUP_SIZE, len(self.origin))), out)
        if len(block.codes):
            _add_levels(block.codes, padded, out)
        return RowCoordinates(out.coordinates[:row_count, : self.n_axes], out.inertias[:row_count])


def _pad_axes(matrix: Array) -> Array:
    """Append zeros to each row, up to a whole number of vectors. `np.pad` would hold the GIL ten times as long."""
    padded = np.zeros((len(matrix), matrix.shape[1] + -matrix.shape[1] % _AXES_PER_VECTOR))
    padded[:, : matrix.shape[1]] = matrix
    return padded


@lean_kernel
def _add_numbers(numbers: Array, loadings: Loadings, scaled: Array, out: RowCoordinates) -> None:
    """Initialize the sums, four rows at a time to hide latency. `out` has padding rows for the last group."""
    origin, scale, vectors = loadings.origin, loadings.scale, loadings.vectors
    for start in range(0, len(numbers), _ROW_GROUP_SIZE):
        for block_row in range(_ROW_GROUP_SIZE):
            row = numbers[unsigned(min(start + block_row, len(numbers) - 1))]
            for column in range(len(origin)):
                z = (row[column] - origin[column]) * scale[column]
                scaled[block_row, column] = z if z == z else 0.0
        for axis in range(0, vectors.shape[1], _AXES_PER_VECTOR):
            a = b = c = d = broadcast_scalar(0.0, _AXES_PER_VECTOR)
            for column in range(len(origin)):
                vector = load(vectors, (column, axis), _AXES_PER_VECTOR)
                a = multiply_add(vector, scaled[0, column], a)
                b = multiply_add(vector, scaled[1, column], b)
                c = multiply_add(vector, scaled[2, column], c)
                d = multiply_add(vector, scaled[3, column], d)
            store(out.coordinates, (start, axis), a)
            store(out.coordinates, (start + 1, axis), b)
            store(out.coordinates, (start + 2, axis), c)
            store(out.coordinates, (start + 3, axis), d)
        for block_row in range(_ROW_GROUP_SIZE):
            out.inertias[start + block_row] = compute_squared_norm(scaled[block_row])


@lean_kernel
def _add_levels(codes: Array, loadings: Loadings, out: RowCoordinates) -> None:
    offsets = loadings.offsets
    for row in range(codes.shape[1]):
        for axis in range(0, loadings.slot_coordinates.shape[1], _AXES_PER_VECTOR):
            sums, inertia = load(out.coordinates, (row, axis), _AXES_PER_VECTOR), 0.0
            for column in range(len(codes)):
                slot = min(
                    offsets[column] + codes[column, row], offsets[column + 1] - 1
                )  # all unseen levels share one slot
                sums += load(loadings.slot_coordinates, (slot, axis), _AXES_PER_VECTOR)
                inertia += loadings.inertias[unsigned(slot)]
            store(out.coordinates, (row, axis), sums)
        out.inertias[row] += inertia
