"""A user-defined recurrence as a linkage: compiled by Numba if possible, otherwise a Python callback from the kernel.

An exception cannot propagate through a kernel. So a failed call returns NaN, which stops the kernel, and the exception
is raised on exit from the context that `open_callback` returns.
"""

import ctypes
import math
from collections.abc import Callable, Iterator, MutableSequence
from contextlib import AbstractContextManager, contextmanager
from inspect import signature
from typing import NamedTuple

import numpy as np

from klados.errors import InputError
from klados.methods.hierarchy.linkage.linkages import Linkage, MergePair
from klados.runtime.arrays import Array
from klados.runtime.bits import call_address, create_callback_type
from klados.runtime.jobs import is_stopped
lazy from klados.runtime.compiler import compile_callback

_PARAMETERS = ("ca", "cb", "cc", "dab", "dac", "dbc", "fa", "fb", "fc")
_MIN_ROWS_TO_COMPILE = 300


class CallbackRecurrence(NamedTuple):
    """A recurrence that calls a function pointer, so that all user functions share the same compiled kernels."""

    address: int  # valid only inside the context that created it
    failed_arguments: Array  # the arguments of a call that gave NaN, or else zeros

    @classmethod
    def from_address(cls, address: int) -> CallbackRecurrence:
        return cls(address, np.zeros(len(_PARAMETERS)))

    def update_distance(self, pair: MergePair, dac: float, dbc: float, c: float, fc: float) -> float:
        arguments = pair.a, pair.b, c, pair.dab, dac, dbc, pair.fa, pair.fb, fc
        distance = call_address(self.address, arguments)
        if math.isnan(distance):
            for index, argument in enumerate(arguments):
                self.failed_arguments[index] = argument
        return distance

    def is_arithmetic(self) -> bool:
        return False


def define_linkage(function: Callable[..., float]) -> Linkage:
    """Return the `Linkage` of `function`, with no properties assumed. Its address is 0 until `open_callback`."""
    try:
        signature(getattr(function, "py_func", function)).bind(*_PARAMETERS)
    except TypeError:
        raise InputError(f"linkage={function!r} must accept nine numbers: {', '.join(_PARAMETERS)}.") from None
    name = getattr(function, "__name__", "own")
    return Linkage(
        name,
        CallbackRecurrence.from_address(0),
        "recurrence",
        is_reducible=False,
        is_monotonic=False,
        allows_deduplication=False,
    )


def open_callback(function: Callable[..., float], row_count: int) -> AbstractContextManager[CallbackRecurrence]:
    """Return a context manager inside which kernels can call `function`. It is compiled if `row_count` is large."""
    if row_count < _MIN_ROWS_TO_COMPILE:
        return _open_python_callback(function)
    compiled = compile_callback(function, len(_PARAMETERS))
    return _open_python_callback(function) if compiled is None else _open_compiled_callback(function, *compiled)


@contextmanager
def _open_compiled_callback(
    function: Callable[..., float], address: int, owner: object
) -> Iterator[CallbackRecurrence]:
    """Yield a recurrence for the machine code at `address`. The reference to `owner` keeps that code alive."""
    recurrence = CallbackRecurrence.from_address(address)
    try:
        yield recurrence
    finally:
        if recurrence.failed_arguments.any():
            function(*recurrence.failed_arguments.tolist())  # repeat the call in Python, to raise with a traceback


@contextmanager
def _open_python_callback(function: Callable[..., float]) -> Iterator[CallbackRecurrence]:
    failures: list[BaseException] = []

    def call_guarded(result: MutableSequence[float], _error: object, *numbers: float) -> bool:
        try:
            # One merge makes thousands of calls, so check for Ctrl-C here as well as in the kernel.
            result[0] = math.nan if failures or is_stopped() else float(function(*numbers))
        except BaseException as failure:
            failures.append(failure)
        return bool(failures)

    pointer = create_callback_type(len(_PARAMETERS))(call_guarded)
    try:
        yield CallbackRecurrence.from_address(ctypes.cast(pointer, ctypes.c_void_p).value or 0)
    finally:
        if failures:
            raise failures[0] from None
