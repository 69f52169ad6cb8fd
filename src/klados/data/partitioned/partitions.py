"""A table as a list of partitions, so that one algorithm serves a table in memory and one in Dask."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from klados.data.adapters.cells import get_library


def is_dask(data: object) -> bool:
    return get_library(data) == "dask"


class Partitions[T](Protocol):
    """A value for each partition. With Dask the values are lazy, and each `task` must be picklable."""

    def map[*Arguments, R](self, task: Callable[[T, *Arguments], R], *arguments: *Arguments) -> Partitions[R]:
        """Return the result of `task` for each partition, as the input of a later task."""

    def collect[*Arguments, R](self, task: Callable[[T, *Arguments], R], *arguments: *Arguments) -> list[R]:
        """Compute the result of `task` for each partition, in order, in one pass."""

    def zip_with[R](self, other: Partitions[R]) -> Partitions[tuple[T, R]]:
        """Pair each value with the value of the same partition in `other`."""


class SinglePartition[T](NamedTuple):
    """The `Partitions` of a table in memory, which run each task immediately."""

    value: T

    def map[*Arguments, R](self, task: Callable[[T, *Arguments], R], *arguments: *Arguments) -> SinglePartition[R]:
        return SinglePartition(task(self.value, *arguments))

    def collect[*Arguments, R](self, task: Callable[[T, *Arguments], R], *arguments: *Arguments) -> list[R]:
        return [task(self.value, *arguments)]

    def zip_with[R](self, other: Partitions[R]) -> SinglePartition[tuple[T, R]]:
        return SinglePartition((self.value, other.collect(lambda value: value)[0]))
