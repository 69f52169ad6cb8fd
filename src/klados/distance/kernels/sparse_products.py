"""Euclidean distances between rows in which most values equal their column's mode, as in a one-hot embedding.

With the modes as the origin, the rows are sparse, and x·y in |x|² + |y|² − 2 x·y needs one multiplication for each
nonzero of x. For a category that is one for the column, instead of one for each level. The error bound and the
recomputation of nearby pairs are those of `Vectors.prepare_squares`, and hold for any origin.
"""

from typing import NamedTuple

import numpy as np

from klados.distance.kernels.products import CANCELLATION_THRESHOLD, Vectors, compute_squared_distance
from klados.runtime.arrays import Array, allocate_aligned, as_readonly, select_evenly_spaced, unsigned
from klados.runtime.jit import inline, lean_kernel, step
from klados.runtime.simd import Lanes, broadcast_scalar, load, multiply_add, pack_mask, sqrt, store

_LANES = 32
_SAMPLE_SIZE = 63
_MAX_DENSITY = 0.5  # with a larger fraction of nonzeros, the gain over a dense product is small


class _CompressedRows(NamedTuple):
    """The nonzeros of −2x for some rows x, in CSR form, and each row's |x|²."""

    starts: Array
    columns: Array
    values: Array
    squared_norms: Array


def center_on_modes(vectors: Vectors) -> Vectors | None:
    """Return `vectors` with an origin that makes its rows sparse, or None if there is no such origin."""
    sample = vectors.points[select_evenly_spaced(len(vectors.points), _SAMPLE_SIZE)]
    medians = np.sort(sample, axis=0)[len(sample) // 2]  # a value that most rows share is also the median
    return vectors._replace(origin=medians) if np.mean(sample != medians) <= _MAX_DENSITY else None


def compute_sparse_tile(vectors: Vectors, rows: Array, columns: Array) -> Array:
    """Return the dissimilarities from the points at `rows` to those at `columns`. No point may have an offset."""
    width, capacity = len(vectors.scale), len(rows) * len(vectors.scale)
    compressed = _CompressedRows(
        np.empty(len(rows) + 1, np.int64), np.empty(capacity, np.uint32), np.empty(capacity), np.empty(len(rows))
    )
    out = np.empty((len(rows), len(columns)))
    _fill_tile(vectors, as_readonly(rows), as_readonly(columns), compressed, allocate_aligned((width + 1, _LANES)), out)
    return out


@lean_kernel
def _fill_tile(
    vectors: Vectors, rows: Array, columns: Array, compressed: _CompressedRows, panel: Array, out: Array
) -> None:
    """Fill `out`, `_LANES` columns at a time. `panel` holds their coordinates, and a last row of scratch space."""
    _compress_rows(vectors, rows, compressed)
    scratch = panel[len(panel) - 1]
    for start in range(0, len(columns), _LANES):
        lane_count = min(_LANES, len(columns) - start)
        column_norms = _fill_panel(vectors, columns[start : start + lane_count], panel)
        for row in range(len(rows)):
            norms = squares = column_norms + compressed.squared_norms[row]
            for entry in range(unsigned(compressed.starts[row]), unsigned(compressed.starts[row + 1])):
                coordinates = load(panel, (compressed.columns[entry], 0), _LANES)
                squares = multiply_add(coordinates, compressed.values[entry], squares)
            near_lanes = pack_mask(squares <= norms * CANCELLATION_THRESHOLD)
            if near_lanes != 0:
                store(scratch, 0, squares)
                for lane in range(lane_count):
                    if near_lanes >> lane & 1:
                        scratch[lane] = compute_squared_distance(vectors, rows[row], columns[start + lane])
                squares = load(scratch, 0, _LANES)
            distances = _convert_squares(vectors, squares)
            if lane_count == _LANES:
                store(out, (row, start), distances)
            else:
                store(scratch, 0, distances)
                for lane in range(lane_count):
                    out[row, start + lane] = scratch[lane]


@step
def _compress_rows(vectors: Vectors, rows: Array, compressed: _CompressedRows) -> None:
    entry = compressed.starts[0] = 0
    for row in range(len(rows)):
        point = vectors.points[rows[row]]
        for column in range(len(point)):
            value = (point[column] - vectors.origin[column]) * vectors.scale[column]
            compressed.columns[unsigned(entry)], compressed.values[unsigned(entry)] = column, -2 * value
            entry += 1 if value else 0  # a zero is overwritten, which avoids a branch
        compressed.starts[row + 1] = entry
        total = 0.0
        for value in compressed.values[compressed.starts[row] : entry]:
            total += (value / 2) * (value / 2)
        compressed.squared_norms[row] = total


@inline
def _fill_panel(vectors: Vectors, indices: Array, panel: Array) -> Lanes:
    """Write the centred and scaled points at `indices` to `panel`, repeated to fill it. Return their squared norms."""
    for lane in range(_LANES):
        point = vectors.points[indices[lane % len(indices)]]
        for column in range(len(point)):
            panel[column, lane] = point[column]
    squared_norms = broadcast_scalar(0.0, _LANES)
    for column in range(len(vectors.scale)):
        coordinates = (load(panel, (column, 0), _LANES) - vectors.origin[column]) * vectors.scale[column]
        store(panel, (column, 0), coordinates)
        squared_norms = multiply_add(coordinates, coordinates, squared_norms)
    return squared_norms


@inline
def _convert_squares(vectors: Vectors, squares: Lanes) -> Lanes:
    """`Vectors.convert_squares` for SIMD lanes."""
    unit = 1 / vectors.multiplier
    if vectors.root:
        return sqrt(squares) * unit * vectors.factor
    return squares * unit * unit * vectors.factor
