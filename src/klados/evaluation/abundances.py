"""`Abundances`: the species columns of a table by cluster, which `indval` and the synoptic table share."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from klados.core.labels import Labels, encode_labels
from klados.core.partition import Partition
from klados.data.adapters.sparse import Sparse, SparseBlock
from klados.data.cover import CoverEncoding
from klados.data.table import Table
from klados.distance.metrics.checks import check_cells
from klados.errors import InputError
from klados.runtime.arrays import Array

_ECOLOGICAL_METRICS = "bray_curtis", "hellinger"
_MAX_SPARSE_DENSITY = 0.05  # of the cells; below it, a sparse product is the faster


class Abundances(NamedTuple):
    """The rows that have a cluster and a positive weight.

    Attributes:
        values: Non-negative, by row and species. They never share memory with the caller's table.
        labels: Each row's index in `clusters`, all of which occur.
    """

    species: Sequence[Hashable]
    clusters: Sequence[object]
    values: Array | Sparse
    labels: Array
    weights: Array

    @classmethod
    def from_table(cls, table: Table, labels: Labels) -> Abundances:
        """Take every column of `table` as a species."""
        clusters = encode_labels(labels, table.rows)
        weights = np.ones(table.rows.count) if table.weights is None else table.weights
        rows = np.flatnonzero((clusters.values > 0) & (weights > 0))
        codes, cluster_indices = np.unique(clusters.values[rows], return_inverse=True)
        names = [(clusters.levels or ())[code - 1] for code in codes.tolist()]
        return cls(table.names, names, _extract_values(table)[rows], cluster_indices, weights[rows])

    def sum_by_cluster(self, values: Array | Sparse, weights: Array) -> Array:
        """Return the weighted sums, by cluster and species, of `values`, which has the shape of `self.values`."""
        sums = csr_array((weights, (self.labels, np.arange(len(self.labels))))) @ values
        dense_sums: Array = sums if isinstance(sums, np.ndarray) else sums.toarray()
        return dense_sums

    def check_cluster_count(self) -> None:
        if len(self.clusters) < 2:
            raise InputError(f"labels must have at least 2 clusters with positive weight, got {len(self.clusters)}.")


def _extract_values(table: Table) -> Array | Sparse:
    problem = (
        "is negative or missing, so it is not a valid abundance in counts. Correct it, or ignore the column. "
        "If a blank means absent, give types='cover'."
    )
    if isinstance(table.columns, SparseBlock):
        matrix: Sparse = table.columns.arrays[0]
        if not (np.isfinite(matrix.data) & (matrix.data >= 0)).all():
            raise InputError(f"A cell of the sparse matrix {problem}")
        return matrix
    values = np.column_stack(
        [column.to_floats() if column.levels is None else column.to_presence() for column in table.columns]
    )
    check_cells(~(np.isfinite(values) & (values >= 0)), table, problem)
    return csr_array(values) if np.count_nonzero(values) < _MAX_SPARSE_DENSITY * values.size else values


def find_abundances(table: Table, labels: Labels) -> Abundances | None:
    """Return the species columns of a described table, or None if it is not a table of covers or abundances."""
    if isinstance(table.columns, SparseBlock) or table.transform is not None:
        return None
    names = set(table.roles.select_derivations(CoverEncoding)) or _list_ecological_columns(labels)
    if not names or not (species := [column for column in table.columns if column.name in names]):
        return None
    try:
        return Abundances.from_table(table.with_columns(species), labels)
    except InputError:  # a metric accepts missing values, which constancy does not define
        return None


def _list_ecological_columns(labels: Labels) -> set[Hashable]:
    """Return the columns that `labels` was fitted on, if that was under a metric for abundances."""
    if not isinstance(labels, Partition) or labels.schema is None or labels.schema.source_schema is None:
        return set()
    metric = getattr(labels.schema.transform, "metric", None)  # that of a PCoA
    name = labels.fit_parameters.metric_arguments.get("metric") if metric is None else metric.name
    return set(labels.schema.source_schema.names) if name in _ECOLOGICAL_METRICS else set()
