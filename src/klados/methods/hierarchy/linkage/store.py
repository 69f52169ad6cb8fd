"""`Store`: the interface through which the generic algorithm accesses the distances between clusters."""

from typing import NamedTuple, Protocol

from klados.distance.kernels.tiles import LANES
from klados.methods.hierarchy.linkage.clusters import Clusters
from klados.methods.hierarchy.linkage.linkages import Recurrence
from klados.runtime.arrays import Array
from klados.runtime.jit import method

SCRATCH_SHAPE = (16, LANES + 1)  # a search's stack: one SIMD vector and one bitmask for each of 16 tree levels


class Workload(NamedTuple):
    """Estimated operation counts of a store's searches and merges, and the size of a thread task."""

    operations_per_slot: int  # for one round of reciprocal merges
    operations_per_search: int  # for an initial search
    operations_per_merge: int  # for one merge and the searches that it triggers
    chunk_size: int  # consecutive slots searched in one thread task


class Store(Protocol):
    """A named tuple of arrays. It defines these methods, and may override `search_batch` and `refit_bounds`."""

    def find_nearest(
        self, recurrence: Recurrence, clusters: Clusters, slot: int, scratch: Array, /
    ) -> tuple[float, int]: ...

    def merge_slots(self, recurrence: Recurrence, clusters: Clusters, a: int, b: int, height: float, /) -> bool: ...


@method
def find_nearest(
    store: Store, recurrence: Recurrence, clusters: Clusters, slot: int, scratch: Array
) -> tuple[float, int]:
    """Return the minimum criterion from `slot` to another cluster, and that cluster. Newer clusters may be skipped."""
    raise NotImplementedError


@method
def merge_slots(store: Store, recurrence: Recurrence, clusters: Clusters, a: int, b: int, height: float) -> bool:
    """Store the union of A and B in slot `a`, and return whether its distances are finite.

    `clusters` still describes A and B. The caller updates it afterwards, so a store may overwrite their creation steps.
    """
    raise NotImplementedError


@method
def search_batch(store: Store, recurrence: Recurrence, slots: Array, min_criteria: Array, neighbor: Array) -> bool:
    """Set `min_criteria` and `neighbor` for all `slots`, or return False if the store has no faster batched search."""
    return False


@method
def refit_bounds(store: Store) -> None:
    """Recompute the store's pruning bounds after a round of merges."""
