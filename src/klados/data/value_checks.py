"""The switch that turns the checks of new rows' values off, and its propagation to Dask tasks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

OVERRIDE_HINT = "give --allow-unusual-values (in Python, make the call inside `with klados.allow_unusual_values():`)"

_allows_unusual_values: ContextVar[bool] = ContextVar("allows_unusual_values", default=False)


@contextmanager
def allow_unusual_values(enabled: bool = True) -> Iterator[None]:
    """Declare that the values of new rows are real, for every `predict` and `transform` in a `with` block.

    A probable missing code, a changed scale or a nominal column of mostly unseen levels then raises no error. Lazy
    Dask results that are created in the block can be computed after it.

    Args:
        enabled: False applies the checks in the block.

    Returns:
        A context manager.

    Examples:
        >>> breaks = kl.fisher({"visits": [1, 2, 3, 8, 9]}, 2)
        >>> with kl.allow_unusual_values():
        ...     breaks.predict({"visits": [99]})
        array([1])
    """
    token = _allows_unusual_values.set(enabled)
    try:
        yield
    finally:
        _allows_unusual_values.reset(token)


def are_unusual_values_allowed() -> bool:
    return _allows_unusual_values.get()


def bind_value_checks[T, R](task: Callable[[T], R]) -> Callable[[T], R]:
    """Return a picklable `task` that keeps the current setting when it runs later, or in another process."""
    return partial(_run_unchecked, task) if are_unusual_values_allowed() else task


def _run_unchecked[T, R](task: Callable[[T], R], argument: T) -> R:
    with allow_unusual_values():
        return task(argument)
