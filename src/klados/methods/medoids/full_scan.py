"""The full scan: score every point as a candidate. Each distance is computed once, and serves both of its points."""

import numpy as np

from klados.distance.kernels.triangle import for_each_tile
from klados.distance.spaces.base import Space
from klados.methods.medoids.fasterpam import (
    PANEL_SIZE,
    MedoidAssignment,
    add_panel,
    allocate_changes,
    compute_best_changes,
    pad_to_panels,
)
from klados.runtime.arrays import Array
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.jobs import split_into_slices
from klados.runtime.simd import load, store


def score_all_swaps(space: Space, assignment: MedoidAssignment) -> Array:
    """Return, for every point, the change in cost of its best swap."""
    order = pad_to_panels(np.arange(len(space)))
    compute_tile, tile_size = space.prepare_tiles(order)
    changes = allocate_changes(assignment, len(order) // PANEL_SIZE)
    blocks = split_into_slices(len(order), tile_size - tile_size % PANEL_SIZE)

    def add_tile(rows: slice, columns: slice) -> None:
        tile = compute_tile(rows, columns)
        if rows == columns:  # the first tile of its block
            np.fill_diagonal(tile, 0)
            changes[rows.start // PANEL_SIZE : rows.stop // PANEL_SIZE] = 0
        _add_tile(tile, rows.start, columns.start, assignment, changes, np.empty((2, PANEL_SIZE, PANEL_SIZE)))

    for_each_tile("Trying every swap", len(order) ** 2 / 2 * space.operations_per_pair, blocks, add_tile)
    return compute_best_changes(changes).ravel()[: len(space)]


@lean_kernel
def _add_tile(
    tile: Array, row_start: int, column_start: int, assignment: MedoidAssignment, changes: Array, scratch: Array
) -> None:
    """Add to `changes` the scores of the tile's columns as candidates over its rows as points, and the reverse."""
    square, transpose, point_count = scratch[0], scratch[1], len(assignment.weights)
    for top in range(0, tile.shape[0], PANEL_SIZE):
        for left in range(0, tile.shape[1], PANEL_SIZE):
            for row in range(PANEL_SIZE):
                store(square, (row, 0), load(tile, (top + row, left), PANEL_SIZE))
            first_row, first_column = row_start + top, column_start + left
            add_panel(square[: point_count - first_row], first_row, assignment, changes[first_column // PANEL_SIZE])
            if row_start != column_start:
                _transpose_square(square, transpose)
                distances = transpose[: point_count - first_column]
                add_panel(distances, first_column, assignment, changes[first_row // PANEL_SIZE])


@inline
def _transpose_square(square: Array, out: Array) -> None:
    for row in range(PANEL_SIZE):
        for column in range(PANEL_SIZE):
            out[row, column] = square[column, row]
