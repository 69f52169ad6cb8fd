"""The decorators through which all of Klados is compiled.

A kernel is ordinary Python, and gives the same result to the last bit whether it is compiled or not. Compiling one
takes seconds, so a small call is interpreted until compiled code is available, or until the total interpreted time
exceeds the compile time. `NUMBA_DISABLE_JIT=1` never compiles, and `KLADOS_COMPILE=1` always does.
"""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Literal, cast

import numpy as np

from klados.runtime import cache
from klados.runtime.jobs import MAX_SMALL_JOB_SIZE, get_current_job_size
lazy from klados.runtime.compiler import create_dispatcher

Role = Literal["step", "inline", "method"]

IS_JIT_DISABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")
IS_JIT_FORCED = os.environ.get("KLADOS_COMPILE", "0") not in ("", "0")
_SECONDS_TO_IMPORT = 0.2  # for Numba, which cached code needs too
_SECONDS_TO_COMPILE = 1.5  # for a typical kernel

# The functions that kernels may call, and that are not yet registered with Numba.
pending_registrations: list[tuple[Role, Callable[..., object]]] = []


class NotCompiledError(Exception):
    """A call has no compiled code in memory or on disk, and is too small to justify compiling."""


class Kernel[**P, R]:
    """A function that is compiled when that is faster overall, and interpreted otherwise."""

    def __init__(self, function: Callable[P, R], allocates: bool) -> None:
        update_wrapper(self, function)
        self.function, self.allocates = function, allocates
        self.compiled: Callable[P, R] | None = None
        self.interpreted_seconds: dict[tuple[type, ...], float] = defaultdict(float)  # by argument types

    def __reduce__(self) -> str:
        return self.function.__qualname__

    def __call__(self, *arguments: P.args, **options: P.kwargs) -> R:
        if self.compiled is None and not IS_JIT_DISABLED and self._is_numba_needed(arguments):
            self.compiled = create_dispatcher(self.function, self.allocates, self._is_worth_compiling)
        if self.compiled is not None:
            try:
                return self.compiled(*arguments, **options)
            except NotCompiledError:
                pass
        start = time.perf_counter()
        with np.errstate(all="ignore"):  # compiled code overflows and divides by zero without warnings
            result = self.function(*arguments, **options)
        self.interpreted_seconds[_get_argument_types(arguments)] += time.perf_counter() - start
        return result

    def _is_numba_needed(self, arguments: tuple[object, ...]) -> bool:
        """Return True if the call should be compiled, or looked up in the disk cache."""
        durations = self.interpreted_seconds.copy()  # another thread may add a key during iteration
        is_numba_cheap = "numba" in sys.modules or sum(durations.values()) > _SECONDS_TO_IMPORT
        return self._is_worth_compiling(arguments) or (is_numba_cheap and self._is_cached)

    @cached_property
    def _is_cached(self) -> bool:
        return cache.has_entries(self.function)

    def _is_worth_compiling(self, arguments: tuple[object, ...]) -> bool:
        size = get_current_job_size() or _count_elements(arguments)
        return (
            IS_JIT_FORCED
            or size > MAX_SMALL_JOB_SIZE
            or self.interpreted_seconds[_get_argument_types(arguments)] > _SECONDS_TO_COMPILE
        )


def _get_argument_types(arguments: tuple[object, ...]) -> tuple[type, ...]:
    return tuple(map(type, arguments))


def _count_elements(value: object) -> int:
    if isinstance(value, tuple):
        return sum(map(_count_elements, value))
    return value.size if isinstance(value, np.ndarray) else 0


def kernel[F: Callable[..., object]](function: F) -> F:
    """Mark a function that Python calls. Once compiled, it releases the GIL and is cached on disk.

    Its size is that of the `Job` that runs it or, outside any, the number of array elements in its arguments.
    """
    return cast(F, Kernel(function, allocates=True))


def lean_kernel[F: Callable[..., object]](function: F) -> F:
    """Mark a kernel that does not allocate, which makes it compile faster."""
    return cast(F, Kernel(function, allocates=False))


def step[F: Callable[..., object]](function: F) -> F:
    """Mark a function that kernels call. It must not allocate."""
    pending_registrations.append(("step", function))
    return function


def inline[F: Callable[..., object]](function: F) -> F:
    """Mark a step that is small or hot enough to be inlined into its callers."""
    pending_registrations.append(("inline", function))
    return function


def method[F: Callable[..., object]](default: F) -> F:
    """Make `default(value, ...)` dispatch to the method of that name on the named tuple `value`, if it has one.

    Numba cannot call methods. This way one kernel serves every metric or linkage, and each pairing is cached on disk.
    """
    name = default.__name__

    def dispatch_call(value: object, *arguments: object) -> object:
        return getattr(type(value), name, default)(value, *arguments)

    pending_registrations.append(("method", update_wrapper(dispatch_call, default)))
    return cast(F, dispatch_call)
