"""`MetricOptions`: the arguments with which a public function selects a metric."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from klados.data.transform_selection import AUTO, Transforms
from klados.data.weights import Weights

type MetricArgument = str | Callable[..., float]


@dataclass(frozen=True, eq=False)
class MetricOptions:
    """A user's metric. None leaves a field to its default.

    Attributes:
        metric: A name, or a function of two rows.
        column_weights: A weight for each column, or a mapping from column names.
        parameters: The metric-specific parameters, such as `p`.
        transforms: The transforms of numeric columns. Here None means none, and `AUTO` is the default.
        is_strict: Whether every dissimilarity must be measured, as in `dissimilarity`: zeros are known values, and
            two rows must share a column.
    """

    metric: MetricArgument | None = None
    column_weights: Weights = None
    parameters: Mapping[str, object] = frozendict()
    transforms: Transforms = AUTO
    is_strict: bool = False

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> MetricOptions:
        parameters = dict(arguments)
        transforms = parameters.pop("transforms", AUTO)
        return cls(parameters.pop("metric", None), parameters.pop("column_weights", None), parameters, transforms)

    def to_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments for a public function, without the unset options."""
        arguments = {"metric": self.metric, "column_weights": self.column_weights, **self.parameters}
        arguments = {name: value for name, value in arguments.items() if value is not None}
        return arguments if self.transforms == AUTO else arguments | {"transforms": self.transforms}
