"""A tournament tree: a priority queue of slots, in which any slot's key can change.

It is a complete binary tree in an array. Node 1 is the root, the children of node i are 2i and 2i + 1, and slot s is at
node `len(keys) + s`. Each node holds the slot with the minimum key in its subtree, and the lower slot wins a tie.
"""

from typing import NamedTuple

import numpy as np

from klados.runtime.arrays import Array, allocate_filled, unsigned
from klados.runtime.jit import inline

ROOT = 1


class TournamentTree(NamedTuple):
    """The slot with the minimum key is `winners[ROOT]`."""

    keys: Array  # by slot, padded with infinity to a power of two
    winners: Array  # by node

    @classmethod
    def from_size(cls, slot_count: int) -> TournamentTree:
        """Create a queue whose keys are all infinite. Set the keys, and then call `build_winners`."""
        leaf_count = 1 << slot_count.bit_length()
        return cls(allocate_filled(leaf_count, np.inf), np.empty(2 * leaf_count, np.int64))


@inline
def build_winners(queue: TournamentTree) -> None:
    """Find the winner of every node."""
    leaf_count = len(queue.keys)
    for node in range(2 * leaf_count - 1, 0, -1):
        queue.winners[node] = node - leaf_count if node >= leaf_count else _select_winner(queue, node)


@inline
def set_key(queue: TournamentTree, slot: int, key: float) -> None:
    """Set the key of `slot`, and recompute the winners of its ancestors."""
    queue.keys[slot] = key
    node = (len(queue.keys) + slot) >> 1
    while node >= ROOT:
        winner = _select_winner(queue, node)
        if winner == queue.winners[unsigned(node)] and winner != slot:
            break  # the same winner with the same key changes nothing further up
        queue.winners[unsigned(node)] = winner
        node >>= 1


@inline
def _select_winner(queue: TournamentTree, node: int) -> int:
    left: int = queue.winners[unsigned(2 * node)]
    right: int = queue.winners[unsigned(2 * node + 1)]
    return right if queue.keys[unsigned(right)] < queue.keys[unsigned(left)] else left
