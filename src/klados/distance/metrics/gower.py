"""The metrics for categories and mixed tables, which skip missing values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from klados.distance.kernels import formulas
from klados.distance.kernels.tiles import fill_distances
from klados.distance.metrics.definition import MetricFitContext, MetricKernel, metric
from klados.distance.spaces.base import FormulaSpace
from klados.runtime.arrays import Array, as_contiguous


@metric("anything", obeys_triangle=True)
def gower(context: MetricFitContext) -> MetricKernel:
    if set(context.kinds) == {"nominal"}:
        return matching(context)

    def compute_ranges() -> Array:
        ranges: Array = np.fmax.reduce(context.values, axis=0) - np.fmin.reduce(context.values, axis=0)
        return np.nan_to_num(ranges)

    kinds, ranges = np.array(context.kinds), context.fit_statistic("ranges", compute_ranges)
    has_range = (kinds == "numeric") | (kinds == "ordinal")
    scales = np.divide(1, ranges, out=np.ones(len(kinds)), where=has_range & (ranges > 1e-300))
    absences = np.where(kinds == "asymmetric_binary", 0.0, np.nan)
    return MetricKernel(formulas.Gower(as_contiguous(context.weights), as_contiguous(scales), as_contiguous(absences)))


@dataclass(frozen=True, eq=False)
class GowerSpace(FormulaSpace):
    """A space under `Gower` that uses the faster `CompleteGower` when no column can be skipped."""

    formula: formulas.Gower

    @cached_property
    def _is_complete(self) -> bool:
        return bool(np.isnan(self.formula.absences).all()) and not np.isnan(self.points).any()

    def _fill_distances(self, queries: Array, origins: Array, starts: Array, stop: int, out: Array) -> bool:
        if not self._is_complete or np.isnan(queries).any():
            return super()._fill_distances(queries, origins, starts, stop, out)
        weights, scales, _ = self.formula
        complete = formulas.CompleteGower(weights, scales, float(np.cumsum(weights)[-1]))
        return fill_distances(complete, queries, self.panels, origins, starts, stop, out)


@metric("categories", "hamming", obeys_triangle=True)
def matching(context: MetricFitContext) -> MetricKernel:
    return MetricKernel(formulas.Matching(as_contiguous(context.weights)))
