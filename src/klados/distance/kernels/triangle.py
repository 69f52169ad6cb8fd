"""Visit every pair of points once, a tile at a time, on all cores.

The points are split into blocks, and a *tile* is the pairs across two blocks, or within one. The tiles have a fixed
order, and each waits for the previous tile of either of its blocks. So a task may update the state of both its blocks
without a lock, and in an order that does not depend on the threads. Tiles near the diagonal run first, since sorted
points have their neighbours there.
"""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement

from klados.runtime.blas import limit_blas_threads
from klados.runtime.jobs import Job

_NEAR_DIAGONAL_COUNT = 4


def for_each_tile(
    stage: str,
    operation_count: float,
    blocks: Sequence[slice],
    task: Callable[[slice, slice], None],
    updates_blocks: bool = True,
) -> None:
    """Call `task` on each block with itself, and with each later block. `operation_count` is the size of the `Job`.

    If not `updates_blocks`, no tile waits for another.
    """
    tiles = _order_tiles(len(blocks))
    prerequisites = _list_prerequisites(tiles) if updates_blocks else None
    with limit_blas_threads(operation_count):
        Job(stage, operation_count).map(lambda tile: task(blocks[tile[0]], blocks[tile[1]]), tiles, prerequisites)


def _list_prerequisites(tiles: list[tuple[int, int]]) -> list[tuple[int, ...]]:
    prerequisites = []
    last_tile: dict[int, int] = {}  # by block
    for index, (first, second) in enumerate(tiles):
        prerequisites.append((last_tile[first], last_tile[second]) if first != second else ())
        last_tile[first] = last_tile[second] = index
    return prerequisites


def _order_tiles(block_count: int) -> list[tuple[int, int]]:
    """Return the tiles in rounds in which no two share a block, so that workers seldom wait. The diagonal is first."""

    def get_round(tile: tuple[int, int]) -> tuple[int, int]:
        first, second = tile
        if (offset := second - first) < _NEAR_DIAGONAL_COUNT:
            return offset, first // max(offset, 1) % 2
        return _NEAR_DIAGONAL_COUNT, (first + second) % block_count  # as in a round-robin tournament

    return sorted(combinations_with_replacement(range(block_count), 2), key=get_round)
