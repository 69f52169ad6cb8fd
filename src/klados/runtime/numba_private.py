"""Every use of Numba's private API. pyproject.toml pins Numba's minor version for this module.

Numba's cache is replaced, because it checks only the file that defines a kernel, and shares an unlocked index between
processes.
"""

import functools
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numba
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from klados.runtime import cache
from klados.runtime.fingerprint import compute_fingerprint
from klados.runtime.jit import NotCompiledError
from klados.runtime.jobs import COMPILING_STAGE, report_progress

type NumbaObject = Any  # a dispatcher, a target context, a type or a compile result; Numba has no static types
type Signature = tuple[NumbaObject, ...]


def get_reference_counting_option(is_enabled: bool) -> dict[str, bool]:
    """Return the compiler option that enables or disables reference counting of arrays."""
    return {"_nrt": is_enabled}


def get_function_address(dispatcher: NumbaObject) -> int:
    """Return the entry point of the only overload of `dispatcher`. It has Numba's calling convention."""
    (compiled,) = dispatcher.overloads.values()
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def attach_cache(
    dispatcher: NumbaObject, is_worth_compiling: Callable[[tuple[object, ...]], bool], prepare: Callable[[], None]
) -> None:
    """Make `dispatcher` load a missing overload from disk, or compile it if `is_worth_compiling(arguments)`.

    Any other call raises NotCompiledError. `prepare` is called before each compilation.
    """
    prepare()
    disk_cache, compile_for_arguments = _DispatcherCache(dispatcher.py_func), dispatcher._compile_for_args

    @functools.cache  # every interpreted call asks again, and a fingerprint takes milliseconds
    def is_on_disk(signature: Signature) -> bool:
        return disk_cache.has_overload(signature, dispatcher.targetctx)

    def handle_miss(*arguments: object) -> object:
        if not is_worth_compiling(arguments) and not is_on_disk(tuple(map(dispatcher.typeof_pyval, arguments))):
            raise NotCompiledError
        prepare()
        return compile_for_arguments(*arguments)

    dispatcher._cache, dispatcher._compile_for_args = disk_cache, handle_miss


class _DispatcherCache:
    """The interface of `numba.core.caching.Cache`, implemented on `cache.Entry`."""

    cache_path = None

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function

    def _create_entry(self, signature: Signature, context: NumbaObject) -> cache.Entry:
        classes = [tuple_class for numba_type in signature for tuple_class in _iterate_tuple_classes(numba_type)]
        configuration = signature, context.codegen().magic_tuple(), numba.__version__, numba.config.BOUNDSCHECK
        return cache.Entry(self.function, repr(configuration), compute_fingerprint(self.function, *classes))

    def has_overload(self, signature: Signature, context: NumbaObject) -> bool:
        return self._create_entry(signature, context).exists()

    def load_overload(self, signature: Signature, context: NumbaObject) -> object:
        if state := _unpickle_entry(self._create_entry(signature, context)):
            rtsys.initialize(context)  # Numba would load its whole compiler, which takes longer than most commands
            compiled = CompileResult._rebuild(context, *state)
            # A class that was pickled by value is unpickled as a new class, so its overload would never match a call.
            if tuple(compiled.signature.args) == tuple(signature):
                return compiled
        report_progress(COMPILING_STAGE)
        return None

    def save_overload(self, signature: Signature, compiled: NumbaObject) -> None:
        *state, environments = compiled._reduce()
        # Unpickling a callee's environment imports its module, and `np.empty` alone would import much of Numba.
        used_environments = tuple(environment for environment in environments if environment.consts)
        self._create_entry(signature, compiled.target_context).write(dumps((*state, used_environments)))

    def flush(self) -> None:
        """Do nothing, since writes are not buffered."""


def _unpickle_entry(entry: cache.Entry) -> tuple[object, ...] | None:
    """Return the state of a `CompileResult`, or None if the file of `entry` is absent or damaged."""
    try:
        state: tuple[object, ...] = pickle.loads(entry.read())
    except Exception:  # pickle raises errors of many types on damaged data
        return None
    return state


def _iterate_tuple_classes(numba_type: NumbaObject) -> Iterator[type]:
    """Yield the classes of the named tuples in `numba_type`, whose methods a kernel may call."""
    if isinstance(numba_type, numba.types.BaseNamedTuple):
        yield numba_type.instance_class
    if isinstance(numba_type, numba.types.BaseTuple):
        for member_type in numba_type:
            yield from _iterate_tuple_classes(member_type)
