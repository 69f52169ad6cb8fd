"""The exceptions and warnings for invalid input, and the validators and formatters that their messages share."""

import math
import os
import warnings
from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
lazy from difflib import get_close_matches


class InputError(ValueError):
    """Input that Klados cannot use. The message names the row or column and the remedy."""


class TooLargeError(InputError):
    """The estimated memory of a job exceeds the available memory. It is raised before the job allocates."""


class TooFewRowsError(InputError):
    """The requested k exceeds the number of distinct rows."""

    def __init__(self, k: int, distinct_count: int, noun: str = "distinct row") -> None:
        super().__init__(k, distinct_count, noun)
        self.distinct_count = distinct_count

    def __str__(self) -> str:
        k, distinct_count, noun = self.args
        return (
            f"Cannot make {k:,} clusters from {format_count(distinct_count, noun)}. Ask for at most {distinct_count:,}."
        )


class UnseenLevelsWarning(UserWarning):
    """New rows contain levels that were absent from the training data. They match no cluster's level.

    Attributes:
        counts: The number of cells with an unseen level, by column.
    """

    def __init__(self, counts: Mapping[Hashable, int]) -> None:
        super().__init__(counts)
        self.counts = counts

    def __str__(self) -> str:
        return (
            f"Levels that the model has never seen: {format_list(f'{name} ({n:,})' for name, n in self.counts.items())}"
        )


class ReadWarning(UserWarning):
    """`read` made a decision that the user should check, such as a detected encoding, or ignored an option."""


def warn_caller(warning: Warning) -> None:
    """Issue `warning` at the first caller outside Klados."""
    warnings.warn(warning, skip_file_prefixes=(f"{Path(__file__).parent}{os.sep}",))


def warn_unseen_levels(counts: Mapping[Hashable, int]) -> None:
    warn_caller(UnseenLevelsWarning(counts))


def check_invariant(condition: object) -> None:
    """Raise ValueError unless `condition` holds for a loaded model. `load` reports that as a damaged file."""
    if not condition:
        raise ValueError("inconsistent model")


def create_unknown_name_error(noun: str, name: object, valid_names: Iterable[object]) -> InputError:
    """Return the error for an unknown `name`. It suggests the first valid name with that prefix, or the closest."""
    name_by_lowercase = {str(candidate).lower(): str(candidate) for candidate in valid_names}
    lowercase = str(name).lower()
    completions = [
        candidate for candidate in name_by_lowercase if len(lowercase) > 2 and candidate.startswith(lowercase)
    ]
    if suggestions := completions or get_close_matches(lowercase, name_by_lowercase, n=1):
        return InputError(f"There is no {noun} {name!r}. Did you mean {name_by_lowercase[suggestions[0]]!r}?")
    return InputError(
        f"There is no {noun} {name!r}. Choose from: {format_list(name_by_lowercase.values(), max_count=40)}."
    )


def resolve_option[T](noun: str, name: object, options: Mapping[str, T]) -> T:
    """Return `options[name]`, ignoring case, underscores, hyphens and spaces. `noun` names the option in the error."""
    if isinstance(name, str) and name in options:
        return options[name]
    for candidate, option in options.items():
        if _normalize_name(candidate) == _normalize_name(name):
            return option
    raise create_unknown_name_error(noun, name, options)


def _normalize_name(name: object) -> str:
    return str(name).lower().replace("_", "").replace("-", "").replace(" ", "")


def is_real(value: object) -> bool:
    """Whether `value` is a real number. mypy skips all code after an inline `isinstance(a_float, Real)`."""
    return isinstance(value, Real)


def validate_integer(name: str, value: object, minimum: int = 1, maximum: float = math.inf) -> int:
    """Return `value` as an int. Raise InputError unless it is an integer in [minimum, maximum]."""
    # `int` comes first, because a check against the abstract `Integral` is slow.
    if isinstance(value, bool) or not isinstance(value, (int, Integral)) or not minimum <= int(value) <= maximum:
        bounds = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum:,}"
        raise InputError(f"{name} must be an integer {bounds}, not {value!r}.")
    return int(value)


def format_list(items: Iterable[object], max_count: int = 8) -> str:
    """Join the first `max_count` of `items` with commas, and append the number of omitted items."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:max_count]) + (f" and {len(texts) - max_count:,} more" if len(texts) > max_count else "")


def format_count(number: int, noun: str) -> str:
    """Return `number` followed by `noun` in the singular or plural."""
    plural = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"
