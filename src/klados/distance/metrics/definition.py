"""The types and the decorator that define a metric. Look metrics up in `registry.METRICS`."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from inspect import signature
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

import numpy as np

from klados.data.column import Kind
from klados.data.moments import Moments
from klados.data.table import Table
from klados.distance.metrics.checks import check_no_constant_rows, check_no_zero_rows
from klados.runtime.arrays import Array, take_rows
from klados.runtime.reductions import compute_column_magnitudes, map_row_chunks

HAS_MISSING_VALUES = "has_gaps"  # the saved name of a statistic of the metrics that skip missing values

InputKind = Literal["numbers", "binary", "categories", "anything"]
type Check = Callable[[Array, Table, str], None]  # takes the values, their table and the metric's name


class MetricKernel(NamedTuple):
    """A fitted metric: transform the rows once, then apply a formula to each pair."""

    formula: Any  # a `Formula`, or the wrapper of a user's function
    transform: Callable[[Array], Array] = lambda values: values


@dataclass
class MetricFitContext:
    """The data that a metric is fitted on. Only `statistics` is kept after fitting.

    Attributes:
        column_weights: The column weights, or None if all are 1.
        matrix: The table's rows. It is empty when a fitted metric's formula is rebuilt.
        row_indices: The rows of `matrix` to fit on, in order, or None for all.
        sample_weights: The frequency weight of each of those rows.
    """

    names: Sequence[Hashable]
    kinds: Sequence[Kind]
    column_weights: Array | None
    matrix: Array
    row_indices: Array | None = None
    sample_weights: Array | None = None
    statistics: dict[str, Array] = field(default_factory=dict)

    @property
    def row_count(self) -> int:
        return int(self.matrix.shape[0]) if self.row_indices is None else len(self.row_indices)

    @cached_property
    def values(self) -> Array:
        """The rows to fit on. This may copy the table, which `map_chunks` avoids."""
        return self.matrix if self.row_indices is None else self.matrix[self.row_indices]

    def map_chunks[R](self, task: Callable[[Array], R]) -> list[R]:
        """Return `task(values)` for each chunk of the rows, for a reduction that does not depend on their order."""
        if self.row_count == len(self.matrix):
            return map_row_chunks(lambda rows: task(self.matrix[rows]), *self.matrix.shape)
        return map_row_chunks(lambda rows: task(self._read_chunk(rows)), self.row_count, len(self.names))

    def _read_chunk(self, rows: slice) -> Array:
        return take_rows(self.matrix, rows if self.row_indices is None else self.row_indices[rows])

    @cached_property
    def units(self) -> Array:
        """Each column's unit: a power of two near its maximum magnitude. It is saved with the metric."""

        def compute_units() -> Array:
            magnitudes = self.map_chunks(compute_column_magnitudes)
            powers: Array = np.ldexp(1.0, np.frexp(np.max(magnitudes, axis=0))[1])
            return powers

        return self.fit_statistic("units", compute_units)

    @cached_property
    def moments(self) -> Moments:
        """The column moments in `units`, so that no difference overflows."""
        units, weights = self.units, self.sample_weights

        def compute_chunk(rows: slice) -> Moments:
            return Moments.from_matrix(self._read_chunk(rows) / units, None if weights is None else weights[rows])

        parts = map_row_chunks(compute_chunk, self.row_count, len(units), cost=10)
        return parts[0] if len(parts) == 1 else Moments.from_partitions(parts)

    @property
    def weights(self) -> Array:
        """The weight of each column."""
        return np.ones(len(self.names)) if self.column_weights is None else self.column_weights

    def fit_statistic(self, name: str, compute_statistic: Callable[[], Array | float]) -> Array:
        """Return the statistic `name`, which is computed when fitting and saved with the metric."""
        if name not in self.statistics:
            self.statistics[name] = np.asarray(compute_statistic())
        return self.statistics[name]


@dataclass(frozen=True)
class MetricDefinition:
    """An entry in the metric registry.

    Attributes:
        fit: Builds the `MetricKernel` from a `MetricFitContext` and the metric's parameters.
        input_kind: The kind of columns that the metric accepts.
        checks: Functions that raise for a table on which the metric is undefined.
        equal_rows_at_zero: Whether equal rows have dissimilarity 0, and so can be deduplicated.
        obeys_triangle: Whether it satisfies the triangle inequality.
        skips_missing: Whether it accepts missing numbers, provided that the training data had some.
        needs_nonzero_rows: Whether two rows of zeros give 0 / 0, although no check rejects such a row.
    """

    name: str
    fit: Callable[..., MetricKernel]
    input_kind: InputKind
    aliases: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    equal_rows_at_zero: bool = True
    obeys_triangle: bool = False
    skips_missing: bool = False
    needs_nonzero_rows: bool = False

    @property
    def rejects_zero_rows(self) -> bool:
        return check_no_zero_rows in self.checks

    @property
    def has_undefined_rows(self) -> bool:
        """Whether a row of zeros, or any constant row, has no meaningful dissimilarity to other rows."""
        return self.needs_nonzero_rows or self.rejects_zero_rows or check_no_constant_rows in self.checks

    @cached_property
    def parameters(self) -> list[str]:
        names = list(signature(self.fit).parameters)[1:]
        return [*names, "present"] if self.input_kind in ("binary", "anything") else names


class Traits(TypedDict, total=False):
    """The fields of `MetricDefinition` that `metric` accepts as keywords."""

    checks: tuple[Check, ...]
    equal_rows_at_zero: bool
    obeys_triangle: bool
    skips_missing: bool
    needs_nonzero_rows: bool


REGISTERED_DEFINITIONS: list[MetricDefinition] = []  # incomplete until `registry` is imported


def register_metric(definition: MetricDefinition) -> None:
    REGISTERED_DEFINITIONS.append(definition)


def metric[F: Callable[..., MetricKernel]](
    input_kind: InputKind, *aliases: str, **traits: Unpack[Traits]
) -> Callable[[F], F]:
    """Register a function from a `MetricFitContext` and keyword parameters to a `MetricKernel`, under its name."""

    def decorate(fit: F) -> F:
        register_metric(MetricDefinition(fit.__name__, fit, input_kind, aliases, **traits))
        return fit

    return decorate
