"""One pass over all tiles, which builds the neighbour lists."""

from klados.distance.kernels.components import Components
from klados.distance.kernels.neighbors import NeighborLists
from klados.distance.kernels.triangle import for_each_tile
from klados.methods.hierarchy.linkage.tilings import Tiling
from klados.runtime.arrays import Array
from klados.runtime.jobs import Job, split_into_slices
from klados.runtime.resources import check_memory

_BYTES_PER_ENTRY = 12
_LISTS_PER_PART = 4096


def list_neighbors(
    tiling: Tiling, divisor: Array, neighbor_count: int, components: Components | None = None
) -> NeighborLists:
    """Build lists with capacity for twice `neighbor_count` entries each.

    With `components`, only the pairs that may be the closest across two of them are listed.
    """
    purpose = f"Listing {neighbor_count:,} neighbours of {len(divisor):,} rows"
    check_memory(2 * neighbor_count * len(divisor) * _BYTES_PER_ENTRY, purpose, "Use fewer rows, or lower min_samples.")
    lists, shift = NeighborLists.create_empty(len(divisor), neighbor_count), tiling.shift / tiling.unit

    def offer_tile(rows: slice, columns: slice) -> None:
        if components and components.is_internal(rows, columns):
            return
        tile = tiling.compute_tile(rows, columns)
        if components:
            components.filter_tile(tile, rows, columns)
        lists.offer_tile(tile, rows, columns, shift, divisor)

    for_each_tile("Finding neighbours", tiling.operation_count, tiling.blocks, offer_tile)
    unit, parts = tiling.unit * (1 - tiling.tolerance), split_into_slices(len(divisor), _LISTS_PER_PART)
    Job("Finding neighbours", lists.distance.size).map(lambda part: lists.scale_lists(part, unit), parts)
    return lists
