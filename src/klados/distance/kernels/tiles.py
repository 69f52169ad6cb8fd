"""The one kernel for distances: any formula, from some rows (the queries) to many others.

It is blocked like a matrix product (Goto and van de Geijn, 2008), with the formula in place of multiply-and-add:

- A *panel* holds `LANES` rows column by column, so that one instruction takes a column of many pairs.
- A *tile* is four queries against one panel. Its totals stay in registers, and each load serves four queries.
- A *band* is as many panels as stay in the cache. Every query is compared with it before the next band is read.

Each pair still adds up its columns in order, so a distance does not depend on the indices of its rows.
"""

from klados.distance.kernels.formulas import Formula, add_column, finish_distance, start_totals
from klados.runtime.arrays import Array, allocate_aligned, as_readonly, unsigned
from klados.runtime.jit import inline, kernel
from klados.runtime.simd import Lanes, broadcast_scalar, extract_lane, load, multiply_add, pack_mask, store

LANES = 16
_ALL_LANES = (1 << LANES) - 1
_QUERIES_PER_TILE = 4
_VALUES_PER_BAND = 1 << 15  # 256 kB


def to_panels(points: Array, lanes: int = LANES) -> Array:
    """Lay out rows as an array of (panel, column, lane). Copies of the last row pad the last panel."""
    panels = allocate_aligned((-(-len(points) // lanes), points.shape[1], lanes), points.dtype)
    copy_to_panels(points, panels)
    return panels


def copy_to_panels(points: Array, panels: Array) -> None:
    """Fill `panels` as `to_panels` does."""
    _, width, lanes = panels.shape
    full_panels, remainder = divmod(len(points), lanes)
    by_row = panels.transpose(0, 2, 1)
    if full_panels:
        by_row[:full_panels] = points[: full_panels * lanes].reshape(full_panels, lanes, width)
    if remainder:
        by_row[full_panels, :remainder] = points[-remainder:]
        by_row[full_panels, remainder:] = points[-1]


def fill_distances(
    formula: Formula, queries: Array, panels: Array, origins: Array, starts: Array, stop: int, out: Array
) -> bool:
    """Set `out[origins[q] + j]` to the distance from query q to row j of `panels`, for `starts[q] <= j < stop`.

    `starts` must be non-decreasing. Return True if any distance may be NaN or infinite.
    """
    return _fill_distances(
        formula, as_readonly(queries), as_readonly(panels), as_readonly(origins), as_readonly(starts), stop, out
    )


@kernel
def _fill_distances(
    formula: Formula, queries: Array, panels: Array, origins: Array, starts: Array, stop: int, out: Array
) -> bool:
    query_count, width = queries.shape
    panels_per_band = max(1, _VALUES_PER_BAND // (LANES * width))
    panel_stop = (stop + LANES - 1) // LANES
    non_finite = broadcast_scalar(0.0, LANES)  # a lane becomes NaN, permanently, at a distance that is not finite
    for band in range(starts[0] // LANES, panel_stop, panels_per_band):
        band_stop = min(band + panels_per_band, panel_stop)
        for a in range(0, query_count, _QUERIES_PER_TILE):
            # The last tile is padded by repeating the last query.
            b = min(a + 1, query_count - 1)
            c = min(a + 2, query_count - 1)
            d = min(a + 3, query_count - 1)
            for panel in range(max(band, starts[a] // LANES), band_stop):
                totals_a = totals_b = totals_c = totals_d = start_totals(formula, broadcast_scalar(0.0, LANES))
                for column in range(width):
                    values = load(panels, (panel, column, 0), LANES)
                    totals_a = add_column(formula, totals_a, _broadcast_value(queries, a, column), values, column)
                    totals_b = add_column(formula, totals_b, _broadcast_value(queries, b, column), values, column)
                    totals_c = add_column(formula, totals_c, _broadcast_value(queries, c, column), values, column)
                    totals_d = add_column(formula, totals_d, _broadcast_value(queries, d, column), values, column)
                row = panel * LANES
                non_finite = _store_distances(
                    finish_distance(formula, totals_a), row, origins[a], starts[a], stop, out, non_finite
                )
                non_finite = _store_distances(
                    finish_distance(formula, totals_b), row, origins[b], starts[b], stop, out, non_finite
                )
                non_finite = _store_distances(
                    finish_distance(formula, totals_c), row, origins[c], starts[c], stop, out, non_finite
                )
                non_finite = _store_distances(
                    finish_distance(formula, totals_d), row, origins[d], starts[d], stop, out, non_finite
                )
    return pack_mask(non_finite == 0) != _ALL_LANES


@inline
def _broadcast_value(queries: Array, query: int, column: int) -> Lanes:
    return broadcast_scalar(queries[unsigned(query), unsigned(column)], LANES)


@inline
def _store_distances(
    distances: Lanes, row: int, origin: int, start: int, stop: int, out: Array, non_finite: Lanes
) -> Lanes:
    """Store the distances to the rows in [start, stop) of the panel at `row`. Return the updated `non_finite`."""
    if start <= row and row + LANES <= stop:
        store(out, origin + row, distances)
    else:
        for j in range(max(start, row), min(stop, row + LANES)):
            out[origin + j] = extract_lane(distances, j - row)
    return multiply_add(distances, 0.0, non_finite)


@inline
def compute_panel_distances(formula: Formula, queries: Array, row: int, panels: Array, panel: int) -> Lanes:
    """Return the distances from one query to the rows of one panel, for algorithms that process one row at a time."""
    totals = start_totals(formula, broadcast_scalar(0.0, LANES))
    for column in range(queries.shape[1]):
        values = load(panels, (panel, column, 0), LANES)
        totals = add_column(formula, totals, _broadcast_value(queries, row, column), values, column)
    return finish_distance(formula, totals)


@inline
def compute_pair_distance(formula: Formula, points: Array, a: int, b: int) -> float:
    """Return the distance between rows `a` and `b`, bit for bit as `fill_distances` computes it."""
    totals = start_totals(formula, broadcast_scalar(0.0, 1))
    for column in range(points.shape[1]):
        totals = add_column(formula, totals, load(points, (a, column), 1), load(points, (b, column), 1), column)
    return extract_lane(finish_distance(formula, totals), 0)
