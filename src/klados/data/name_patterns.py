"""Column names with the wildcards `*` and `?`, as in `Q2_*`, and ranges. A column that has the exact name wins."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from fnmatch import translate
from functools import lru_cache
from itertools import chain

from klados.errors import InputError, format_list

_RANGE_SEPARATOR = ".."


def is_pattern(name: object, column_names: Collection[Hashable]) -> bool:
    return isinstance(name, str) and ("*" in name or "?" in name) and name not in column_names


def matches_pattern(pattern: Hashable, name: Hashable) -> bool:
    return isinstance(pattern, str) and _compile_pattern(pattern).match(str(name)) is not None


def expand_name[T: Hashable](name: T, column_names: Collection[T], noun: str = "column") -> list[T]:
    """Return the `column_names` that the pattern `name` matches, in their order, or `[name]` if it is no pattern."""
    if not is_pattern(name, column_names):
        return [name]
    if matches := [candidate for candidate in column_names if matches_pattern(name, candidate)]:
        return matches
    raise InputError(f"No {noun} matches the pattern {name!r}. Choose from: {format_list(column_names, 40)}.")


def expand_names[T: Hashable](names: Iterable[T], column_names: Collection[T], noun: str = "column") -> list[T]:
    """Return `names` with each pattern or range replaced by its matches, and without repeats."""
    matches = (_expand_range(name, column_names) or expand_name(name, column_names, noun) for name in names)
    return list(dict.fromkeys(chain.from_iterable(matches)))


def may_expand(name: object) -> bool:
    """Whether `name` has the form of a pattern or of a range."""
    return is_pattern(name, ()) or (isinstance(name, str) and _RANGE_SEPARATOR in name)


def _expand_range[T: Hashable](name: T, column_names: Collection[T]) -> list[T]:
    """Return the columns from `first` to `last` if `name` is `first..last` and both exist, or else none."""
    if not (isinstance(name, str) and _RANGE_SEPARATOR in name) or name in column_names:
        return []
    ends = name.split(_RANGE_SEPARATOR, 1)
    indices = [index for index, candidate in enumerate(column_names) if candidate in ends]
    return list(column_names)[indices[0] : indices[-1] + 1] if len(indices) == len(set(ends)) else []


def expand_keys[K: Hashable, V](values: Mapping[K, V], column_names: Collection[K], noun: str = "column") -> dict[K, V]:
    """Return `values` by column name. An exact name overrides a pattern, and a later pattern an earlier one."""
    patterns = dict.fromkeys(key for key in values if is_pattern(key, column_names))
    matched = {name: values[pattern] for pattern in patterns for name in expand_name(pattern, column_names, noun)}
    return matched | {key: value for key, value in values.items() if key not in patterns}


def get_matching_value[K: Hashable, V](values: Mapping[K, V], name: K) -> V | None:
    """Return the value that `expand_keys` gives the column `name`, where the other columns are not known."""
    if name in values:
        return values[name]
    patterns = [key for key in values if is_pattern(key, ()) and matches_pattern(key, name)]
    return values[patterns[-1]] if patterns else None


@lru_cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(translate(pattern.replace("[", "[[]")))  # survey tools put brackets in names, as in Q2[SQ001]
