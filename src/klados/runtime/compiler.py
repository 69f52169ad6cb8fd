"""The interface to Numba. This module imports Numba, so it is imported only when a kernel needs compiled code."""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from typing import cast

import numba
from numba.extending import overload, register_jitable

from klados.runtime import jit, lowering, numba_private  # noqa: F401 (importing `lowering` registers the intrinsics)

# Both are always set, since a callee would inherit them from whichever caller compiled first.
_ARITHMETIC_OPTIONS = {"fastmath": False, "error_model": "numpy"}
# Steps neither allocate nor return arrays, so they can do without reference counts.
_STEP_OPTIONS = {**_ARITHMETIC_OPTIONS, **numba_private.get_reference_counting_option(False), "no_cfunc_wrapper": True}
_INLINE_OPTIONS = {**_STEP_OPTIONS, "forceinline": True}
_registration_lock = threading.Lock()


def create_dispatcher[F: Callable[..., object]](
    function: F, allocates: bool, is_worth_compiling: Callable[[tuple[object, ...]], bool]
) -> F:
    """Return Numba's dispatcher for a kernel. An uncached call raises NotCompiledError unless `is_worth_compiling`."""
    dispatcher = numba.njit(nogil=True, **_STEP_OPTIONS | numba_private.get_reference_counting_option(allocates))(
        function
    )
    numba_private.attach_cache(dispatcher, is_worth_compiling, register_pending_functions)
    return cast(F, dispatcher)


def register_pending_functions() -> None:
    """Register the steps and methods that kernels may call. Modules that are imported later add more."""
    with _registration_lock:
        while jit.pending_registrations:
            role, function = jit.pending_registrations.pop()
            if role == "method":
                overload(function, jit_options=_INLINE_OPTIONS, strict=False)(_create_method_resolver(function))
            else:
                register_jitable(**_STEP_OPTIONS if role == "step" else _INLINE_OPTIONS)(function)


def _create_method_resolver(function: Callable[..., object]) -> Callable[..., object]:
    def resolve_method(value: numba.types.BaseNamedTuple, *_: numba.types.Type) -> object:
        return getattr(value.instance_class, function.__name__, vars(function)["__wrapped__"])

    return resolve_method


def compile_callback(function: Callable[..., float], arity: int) -> tuple[int, object] | None:
    """Compile a user's function of `arity` floats. Return its address and the owner of its code, or None on failure."""
    if jit.IS_JIT_DISABLED:
        return None
    try:
        float_signature = numba.float64(*[numba.float64] * arity)
        options = {"boundscheck": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_ARITHMETIC_OPTIONS}
        dispatcher = numba.njit(float_signature, **options)(getattr(function, "py_func", function))
        return numba_private.get_function_address(dispatcher), dispatcher
    except Exception:  # Numba rejects unsupported code with errors of many types
        return None


def compile_user_loop(
    loop: Callable[..., bool],
    function: Callable[..., float],
    parameters: Mapping[str, object],
    example_arguments: tuple[object, ...],
) -> Callable[..., bool] | None:
    """Compile `loop(function, extra_arguments, ...)` for a user's function of two rows. Return None on failure."""
    if jit.IS_JIT_DISABLED:
        return None
    try:
        python_function = getattr(function, "py_func", function)
        bound_arguments = signature(python_function).bind(None, None, **parameters)
        bound_arguments.apply_defaults()
        bounds_checked = numba.njit(boundscheck=True, **_ARITHMETIC_OPTIONS)(python_function)
        compiled = partial(
            numba.njit(nogil=True, **_ARITHMETIC_OPTIONS)(loop), bounds_checked, bound_arguments.args[2:]
        )
        compiled(*example_arguments)
    except Exception:  # as above
        return None
    return None if bound_arguments.kwargs else compiled
