"""A user-defined function of two rows as a metric."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from klados.distance.metrics.definition import MetricDefinition, MetricFitContext, MetricKernel
from klados.distance.spaces.base import Space
from klados.runtime.arrays import Array, as_readonly
lazy from klados.runtime.compiler import compile_user_loop

_MIN_ROWS_TO_COMPILE = 200


def define_metric(function: Callable[..., float]) -> MetricDefinition:
    """Return the metric that calls `function(x, y, **parameters)` on each pair of rows."""

    def fit(context: MetricFitContext, **parameters: object) -> MetricKernel:
        return MetricKernel(CustomFunction(function, parameters, context.row_count >= _MIN_ROWS_TO_COMPILE))

    return MetricDefinition(getattr(function, "__name__", "function"), fit, "anything", equal_rows_at_zero=False)


def _fill_distances(
    function: Callable[..., float],
    parameters: tuple[object, ...],
    queries: Array,
    points: Array,
    origins: Array,
    starts: Array,
    stop: int,
    out: Array,
) -> bool:
    """Fill `out` as `tiles.fill_distances` does. Stop and return True at a negative or non-finite distance."""
    for query in range(len(queries)):
        for row in range(starts[query], stop):
            distance = function(queries[query], points[row], *parameters)
            out[origins[query] + row] = distance
            if not 0 <= distance < np.inf:
                return True
    return False


def _compile_fill_loop(function: Callable[..., float], parameters: Mapping[str, object]) -> Callable[..., bool] | None:
    """Return `_fill_distances` compiled for `function` and `parameters`, or None if Numba cannot compile it."""
    no_rows = as_readonly(np.empty((0, 1)))
    no_indices = as_readonly(np.empty(0, np.int64))
    return compile_user_loop(
        _fill_distances, function, parameters, (no_rows, no_rows, no_indices, no_indices, 0, np.empty(0))
    )


class CustomFunction:
    """A user's function with its parameters, which is used instead of a formula.

    Attributes:
        fill_distances: The loop `_fill_distances`, with its first two arguments bound.
        is_compiled: Whether that loop is compiled.
    """

    def __init__(self, function: Callable[..., float], parameters: Mapping[str, object], should_compile: bool) -> None:
        compiled = _compile_fill_loop(function, parameters) if should_compile else None
        self.is_compiled = compiled is not None
        self.fill_distances = compiled or partial(_fill_distances, partial(function, **parameters), ())


@dataclass(frozen=True, eq=False)
class FunctionSpace(Space):
    """A space whose distances come from a user's function."""

    function: CustomFunction

    @property
    def operations_per_pair(self) -> int:
        return 20 if self.function.is_compiled else 1_000_000

    def _fill_distances(self, queries: Array, origins: Array, starts: Array, stop: int, out: Array) -> bool:
        return bool(self.function.fill_distances(*map(as_readonly, (queries, self.points, origins, starts)), stop, out))

    def _describe_invalid_distance(self, distance: float) -> str:
        return f"have dissimilarity {distance} under the metric function. Make it return a finite number >= 0."
