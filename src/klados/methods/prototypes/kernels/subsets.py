"""Copy selected rows of `Points` to panels of their own."""

from klados.methods.prototypes.kernels.parts import split_into_calls
from klados.methods.prototypes.kernels.points import PANEL_SIZE, Points, locate_row, pad_weights
from klados.runtime.arrays import Array, allocate_aligned, unsigned
from klados.runtime.jit import inline, lean_kernel
from klados.runtime.jobs import Job

_VALUES_PER_PART = 1 << 15


def take_points(points: Points, rows: Array, row_weights: Array) -> Points:
    """Return the points at `rows`, with `row_weights`. Copies of the last row pad the last panel."""
    panel_count = -(-len(rows) // PANEL_SIZE)
    subset = points.drop_left_factor()._replace(
        codes=allocate_aligned((panel_count, *points.codes.shape[1:]), points.codes.dtype),
        numbers=allocate_aligned((panel_count, *points.numbers.shape[1:])),
        row_weights=pad_weights(row_weights),
    )
    parts = split_into_calls(panel_count, subset.value_count // _VALUES_PER_PART + 1)
    # A copied value takes about as long as ten operations, since it misses the cache.
    Job("Copying rows", 10 * subset.value_count).map(
        lambda panels: _copy_rows(points, rows, subset, panels.start, panels.stop), parts
    )
    return subset


@lean_kernel
def _copy_rows(points: Points, rows: Array, subset: Points, start_panel: int, stop_panel: int) -> None:
    for panel in range(start_panel, stop_panel):
        _copy_panel(points.codes, rows, subset.codes, panel)
        _copy_panel(points.numbers, rows, subset.numbers, panel)


@inline
def _copy_panel(source: Array, rows: Array, target: Array, panel: int) -> None:
    for column in range(source.shape[1]):  # by column, since the values of one row evict each other from the cache
        for lane in range(PANEL_SIZE):
            source_panel, source_lane = locate_row(rows[unsigned(min(panel * PANEL_SIZE + lane, len(rows) - 1))])
            target[unsigned(panel), column, lane] = source[source_panel, column, source_lane]
