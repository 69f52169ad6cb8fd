"""The validation and scaling of row and column weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

import numpy as np

from klados.data.adapters.cells import as_array, encode_column
from klados.data.adapters.sources import Data, is_frame
from klados.errors import InputError, resolve_option
from klados.runtime.arrays import Array, find_first_true

type Weights = Any  # a user's: an array, a list or a series, a column's name, or a mapping from columns
type WeightKind = Literal["frequency", "survey"]

_WEIGHT_KINDS: dict[str, WeightKind] = {"frequency": "frequency", "survey": "survey"}
_ALLOWS_ALL_ZERO: ContextVar[bool] = ContextVar("allows_all_zero", default=False)


@contextmanager
def allow_all_zero_weights() -> Iterator[None]:
    """Allow weights that are all 0, as those of one partition of a larger table may be."""
    token = _ALLOWS_ALL_ZERO.set(True)
    try:
        yield
    finally:
        _ALLOWS_ALL_ZERO.reset(token)


def validate_weights(user_weights: Weights, expected_count: int, unit: str = "row") -> Array:
    """Return `user_weights` as floats, one for each of `expected_count` rows or columns, as `unit` names them."""
    values = user_weights if is_frame(user_weights) else as_array(user_weights).ravel()
    weights = encode_column("weights", values).as_kind("numeric").to_floats()
    if len(weights) != expected_count:
        raise InputError(f"There are {len(weights):,} weights for {expected_count:,} {unit}s. Give one for each.")
    low, high = weights.min(), weights.max()
    if not (low >= 0 and high < np.inf):
        index = find_first_true(~(np.isfinite(weights) & (weights >= 0)))
        value = "missing" if np.isnan(weights[index]) else weights[index]
        raise InputError(f"The weight of {unit} {index} is {value}. Weights must be finite and not negative.")
    if high == 0 and not _ALLOWS_ALL_ZERO.get():
        raise InputError(f"Every {unit} has weight 0. Give at least one a positive weight.")
    if high > 1e100 or (low < 1e-100 and weights.min(where=weights > 0, initial=1) < 1e-100):
        index = find_first_true((weights > 1e100) | ((weights > 0) & (weights < 1e-100)))
        raise InputError(
            f"The weight of {unit} {index} is {weights[index]}. Rescale weights to lie in 1e-100 to 1e100."
        )
    return weights


def validate_sample_weight(sample_weight: Weights, data: Data) -> Array:
    """Return a float for each row of `data`. As in scikit-learn, None means 1 and a scalar applies to every row."""
    row_count = data.shape[0] if hasattr(data, "toarray") else len(data)
    weights = np.asarray(1 if sample_weight is None else sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(row_count, weights)
    if weights.shape != (row_count,):
        raise InputError(f"sample_weight has shape {weights.shape}, not ({row_count},). Give one weight for each row.")
    if not (is_finite := np.isfinite(weights)).all():
        index = find_first_true(~is_finite)
        raise InputError(f"sample_weight[{index}] is {weights[index]}. Weights must be finite.")
    if not weights.any():
        raise InputError("Every sample_weight is zero. Give at least one row a positive weight.")
    return weights


def resolve_weight_kind(weight_kind: str | None) -> WeightKind | None:
    return None if weight_kind is None else resolve_option("weight_kind", weight_kind, _WEIGHT_KINDS)


def record_weight_kind(weight_kind: WeightKind | None) -> dict[str, object]:
    """Return the entry for `FitParameters.options`, which is empty for the default."""
    return {} if weight_kind is None else {"weight_kind": weight_kind}


def has_integer_weights(weights: Array) -> bool:
    return bool(np.all(weights == np.rint(weights)))


def compute_frequency_factor(weights: Array) -> float:
    """Return 1 for integer weights, which count copies, or else the factor that gives nonzero weights a mean of 1."""
    if has_integer_weights(weights):
        return 1.0
    return float(np.count_nonzero(weights) / np.sort(weights).sum())  # sorted, to be independent of row order


def as_frequencies(weights: Array) -> Array:
    return weights * compute_frequency_factor(weights)
