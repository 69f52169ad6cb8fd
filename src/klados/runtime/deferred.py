"""`Deferred`: a value that is computed on first use."""

from collections.abc import Callable


class Deferred[T]:
    """A value that is computed when it is first read, saved or pickled."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute: Callable[[], T] | None = compute

    @classmethod
    def from_value(cls, value: T) -> Deferred[T]:
        deferred = cls(lambda: value)
        deferred.get()
        return deferred

    @property
    def is_computed(self) -> bool:
        return self._compute is None

    def get(self) -> T:
        if (compute := self._compute) is not None:
            self._value = compute()
            self._compute = None  # releases any rows that the function references
        return self._value

    def __reduce__(self) -> tuple[object, ...]:
        return Deferred.from_value, (self.get(),)
