"""A hash of all the code and constants that are reachable from a kernel, as loaded in memory.

An edit or an upgrade may have changed the source files since they were imported, so they cannot be the cache key.
"""

from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np

_PACKAGE = __name__.partition(".")[0]
# These modules affect the generated code, but no kernel references them. They are imported together with this one.
_COMPILER_SOURCE = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("lowering.py", "compiler.py"))


def compute_fingerprint(*roots: object) -> str:
    """Return the hash of the functions and classes `roots`. It ignores comments, docstrings and line numbers."""
    digest, visited_ids = sha256(_COMPILER_SOURCE), set[int]()
    for root in roots:
        for token in _iterate_tokens(root, visited_ids):
            digest.update(token.encode() + b"\0")
    return digest.hexdigest()[:20]


def _iterate_tokens(value: object, visited_ids: set[int]) -> Iterator[str]:
    if isinstance(value, FunctionType | type):
        yield f"{value.__module__}.{value.__qualname__}"
        if value.__module__.startswith(_PACKAGE) and id(value) not in visited_ids:
            visited_ids.add(id(value))
            for member in _list_dependencies(value):
                yield from _iterate_tokens(member, visited_ids)
    elif isinstance(value, CodeType):
        yield repr((value.co_code, value.co_names, value.co_varnames))
        yield from _iterate_tokens([constant for constant in value.co_consts if not _is_prose(constant)], visited_ids)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _iterate_tokens(item, visited_ids)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape, value.tobytes()))
    elif isinstance(value, int | float | str | np.generic | np.dtype | None):
        yield repr(value)


def _list_dependencies(value: FunctionType | type) -> list[object]:
    """Return the fields, methods and bases of a class, or the code, defaults and referenced globals of a function."""
    if isinstance(value, type):
        attributes = [member for name, member in vars(value).items() if name == "_fields" or not name.startswith("_")]
        return [*attributes, *value.__bases__]
    function = vars(value).get("__wrapped__", value)
    names = _list_referenced_names(function.__code__)
    global_values = [function.__globals__[name] for name in names if name in function.__globals__]
    package_modules = [
        module for module in global_values if isinstance(module, ModuleType) and module.__name__.startswith(_PACKAGE)
    ]
    module_attributes = [vars(module)[name] for module in package_modules for name in names if name in vars(module)]
    return [function.__code__, function.__defaults__, *global_values, *module_attributes]


def _list_referenced_names(code: CodeType) -> list[str]:
    nested_names = (
        name
        for constant in code.co_consts
        if isinstance(constant, CodeType)
        for name in _list_referenced_names(constant)
    )
    return [*code.co_names, *nested_names]


def _is_prose(constant: object) -> bool:
    """Return True for a docstring or a message, which does not affect the results of a kernel."""
    return isinstance(constant, str) and " " in constant
