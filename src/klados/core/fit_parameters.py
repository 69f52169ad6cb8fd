"""`FitParameters`: the method and arguments of a fit, with which later calls evaluate or repeat it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from klados.data.roles import WEIGHTS, Roles
from klados.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class FitParameters:
    """The call that produced a clustering.

    Attributes:
        method: The name of the function.
        options: Its arguments, other than the data, k, the weights and the column selection.
        metric_arguments: The arguments of `dissimilarity` that reproduce its distances, such as `metric`.
        is_weighted: Whether the rows had weights.
        weights: The row weights, unless they came from a column. They are saved only with `rows=True`.
        low_coverage_count: The number of rows that got weight 0 for having few known values.
    """

    method: str
    options: Mapping[str, Any] = field(default_factory=dict)
    metric_arguments: Mapping[str, Any] = field(default_factory=dict)
    is_weighted: bool = False
    weights: Array | None = None
    low_coverage_count: int = 0


def copy_weights_to_store(weights: Array | None, roles: Roles) -> Array | None:
    """Return a copy of `weights`, or None if there are none or they came from an input column."""
    return None if weights is None or WEIGHTS in roles.exclusion_reasons.values() else weights.copy()
