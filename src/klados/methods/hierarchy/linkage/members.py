"""`MemberLists`: clusters as linked lists of their members, each with its fraction of the cluster's weight."""

from typing import NamedTuple

import numpy as np

from klados.runtime.arrays import Array
from klados.runtime.jit import inline

END = -1  # of a list


class MemberLists(NamedTuple):
    """A cluster is identified by its first member."""

    cluster: Array  # of each member
    next_member: Array  # the next member of the same cluster, or `END`
    fraction: Array  # of its cluster's weight; the fractions of a cluster sum to 1

    @classmethod
    def from_singletons(cls, size: int) -> MemberLists:
        """Create `size` clusters of one member each."""
        return cls(np.arange(size), np.full(size, END), np.ones(size))

    def list_clusters(self) -> Array:
        """Return the first member of each cluster, in ascending order."""
        return np.flatnonzero(self.cluster == np.arange(len(self.cluster)))


@inline
def join_members(members: MemberLists, a: int, b: int, fraction_a: float, fraction_b: float) -> None:
    """Append the members of cluster `b` to `a`, and scale each side's fractions by `fraction_a` or `fraction_b`."""
    last_of_a = _reassign_members(members, a, a, fraction_a)
    _reassign_members(members, b, a, fraction_b)
    members.next_member[last_of_a] = b


@inline
def _reassign_members(members: MemberLists, child: int, union: int, child_fraction: float) -> int:
    """Assign the members of `child` to `union`, and return the last member."""
    member = child
    while True:
        members.cluster[member] = union
        members.fraction[member] *= child_fraction
        if members.next_member[member] == END:
            return member
        member = members.next_member[member]
