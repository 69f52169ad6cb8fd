"""Compare the fields of a loaded object with their annotations, so that `validate_fields` need only check values."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints, is_protocol, is_typeddict

import numpy as np

from klados.data.adapters.sparse import is_sparse
from klados.errors import check_invariant

_get_annotations = cache(get_type_hints)


def validate_field_types(instance: object, attributes: Iterable[str]) -> None:
    """Raise ValueError unless each of `attributes` has its annotated type. The items of a container are not checked."""
    annotations = _get_annotations(type(instance))  # type: ignore[arg-type]
    check_invariant(all(_has_type(getattr(instance, name), annotations[name]) for name in attributes))


def _has_type(value: object, annotation: object) -> bool:
    origin = get_origin(annotation) or annotation
    if isinstance(origin, TypeAliasType):
        return _has_type(value, origin.__value__)
    if origin is Union:
        return any(_has_type(value, member) for member in get_args(annotation))
    if origin is Literal:
        return isinstance(value, str) and value in get_args(annotation)
    if origin in (bool, int, float):
        return isinstance(value, int | float)
    if origin in (list, tuple, Sequence):
        return isinstance(value, list | tuple | range | np.ndarray)
    if origin is np.ndarray:
        return isinstance(value, np.ndarray) or is_sparse(value)
    if origin is dict or is_typeddict(origin):
        return isinstance(value, Mapping)
    return origin is Any or not isinstance(origin, type) or is_protocol(origin) or isinstance(value, origin)
