"""Natural breaks of a Dask collection, without loading or sorting all of its values.

Blocks between common edges can be merged across partitions. A first pass samples the values, to select those edges.
Further passes subdivide the open blocks, until their values are few enough to gather in memory. The in-memory search
of `bracket` then finishes. A *valid* value is one that is not missing and has a positive weight.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from klados.data.adapters.sources import Data
from klados.data.column import Column
from klados.data.column_selection import ColumnSelection
from klados.data.inference.missing_codes import FILL_VALUES, check_undeclared_codes
from klados.data.partitioned.dask_partitions import DaskPartitions, create_row_index
from klados.data.partitioned.lazy_labels import map_labels
from klados.data.partitioned.tables import build_aligned_tables, merge_schemas
from klados.data.schema import Schema
from klados.data.table import Table
from klados.data.weights import has_integer_weights
from klados.methods.breaks.blocks import (
    BLOCK,
    COUNT,
    HIGH,
    IS_OPEN,
    LOW,
    LOW_TO_MEAN,
    MAX_EVALUATION_VALUES,
    MEAN_TO_HIGH,
    SUM_OF_SQUARES,
    WEIGHT,
    compute_bin_edges,
    compute_units,
    get_piece_count,
)
from klados.methods.breaks.bracket import UNKNOWN_PENALTY, prune_blocks
from klados.methods.breaks.classify import classify_values
from klados.methods.breaks.result import classify_new_values
from klados.methods.breaks.sample_sort import sort_valid_values
from klados.methods.breaks.sorted_values import SortedValues
from klados.methods.breaks.value_codec import ValueCodec
from klados.methods.breaks.variable import Variable, check_range, prepare_variable
from klados.runtime.arrays import Array, select_evenly_spaced
from klados.runtime.jobs import Job

_MIN_PIECE_COUNT = 4096  # minimum blocks per pass: a pass is expensive, so it creates many more than a round in memory
_TOTAL_SAMPLE_SIZE = 4 * _MIN_PIECE_COUNT
_MIN_PARTITION_SAMPLE_SIZE = 8
_MAX_GATHERED_VALUES = 4_000_000  # maximum number of values to load into memory


class _PartitionStatistics(NamedTuple):
    """The result of the first pass for one partition. All statistics but `row_count` cover only the valid values."""

    schema: Schema
    row_count: int
    valid_count: int
    sample: Array  # includes the minimum and the maximum
    weighted_sample: tuple[Array, Array]
    total_weight: float
    max_weight: float
    has_integer_weights: bool


class PartitionedValues:
    """A Dask array, series or frame's column as a `BlockSource`.

    Attributes:
        partitions: A lazy `Variable` for each partition.
        sample: The partitions' samples as floats, in ascending order. It includes the minimum and the maximum.
        weighted_sample: Evenly spaced values in ascending order, and their weights, for the separation test.
    """

    def __init__(self, data: Data, selection: ColumnSelection) -> None:
        self.data = data
        self.is_weighted = selection.weights is not None
        is_table = hasattr(data, "map_partitions")  # a frame or a series
        groups = (
            build_aligned_tables(data, selection)[0]
            if is_table
            else DaskPartitions.from_collection(data, selection.weights, elementwise=True)
        )
        self.partitions = groups.map(_prepare_partition, selection.types is not None)

        sample_size = _TOTAL_SAMPLE_SIZE // len(groups.delayed_values) + _MIN_PARTITION_SAMPLE_SIZE
        statistics = self.partitions.collect(
            _compute_statistics, sample_size, MAX_EVALUATION_VALUES // len(groups.delayed_values) + 1
        )
        schemas, row_counts, valid_counts, samples, weighted_samples, total_weights, max_weights, are_integers = zip(
            *statistics
        )
        self.schema = merge_schemas(schemas)
        self.rows = create_row_index(data, sum(row_counts))
        self.count: int = sum(valid_counts)
        self._observation_count: float = sum(total_weights) if all(are_integers) else self.count

        sample = np.concatenate(samples)
        self.value_codec = ValueCodec.from_values(sample) if len(sample) else ValueCodec()
        self.sample = np.sort(self.value_codec.encode(sample))
        values, weights = map(np.concatenate, zip(*weighted_samples))
        order = np.argsort(values)
        self.weighted_sample = self.value_codec.encode(values[order]), weights[order]
        if selection.types is None and not is_table and len(sample):
            check_undeclared_codes([Column(None, "numeric", sample)], FILL_VALUES, lambda _: "One value")
        check_range(self.sample, lambda _: "One value")

        self.units = compute_units(self.sample[-1] - self.sample[0], max(max_weights) if self.is_weighted else None)
        self.scale, self.weight_unit = self.units
        self._blocks = np.empty(0, BLOCK)  # covers all values, at the finest subdivision so far

    def count_observations(self) -> float:
        return self._observation_count

    def create_initial_blocks(self, ks: Sequence[int]) -> Array:
        """Return blocks that cover all values, and gather the values that `split_blocks` needs for each k in `ks`."""
        piece_count = max(_MIN_PIECE_COUNT, 4 * get_piece_count(max(ks)))
        if not len(self._blocks):
            self._blocks = self._summarize_intervals(self._create_initial_edges(piece_count))
        is_open = self._find_open_blocks(ks)
        while self._blocks[COUNT][is_open].sum() > _MAX_GATHERED_VALUES:
            self._refine_blocks(is_open, piece_count)
            is_open = self._find_open_blocks(ks)
        if is_open.any():
            self._gathered_values = self._gather_values(self._blocks[is_open])
        return self._blocks

    def split_blocks(self, blocks: Array, piece_count: int) -> Array:
        return self._gathered_values.split_blocks(blocks, piece_count) if blocks[IS_OPEN].any() else blocks

    def compute_histogram(self, bin_count: int) -> tuple[Array, Array]:
        edges = compute_bin_edges(self.sample[0], self.sample[-1], bin_count)
        histograms = self.partitions.collect(_compute_partition_histogram, self.value_codec, edges)
        return np.sum(histograms, axis=0, dtype=float), edges

    def classify_lazily(self, cuts: Array) -> Data:
        """Return each value's class, as a lazy Dask collection."""
        return map_labels(
            partial(classify_new_values, self.schema, self.value_codec, cuts), self.data, elementwise=True
        )

    def _create_initial_edges(self, count: int) -> Array:
        """Return `count` edges, half of them evenly spaced in rank and half in value."""
        ranks = np.linspace(0, len(self.sample) - 1, count // 2).astype(int)
        return np.append(self.sample[ranks], np.linspace(self.sample[0], self.sample[-1], count // 2))

    def _find_open_blocks(self, ks: Sequence[int]) -> Array:
        """Return a mask of the blocks that one round of bracketing leaves open for any k in `ks`."""
        job = Job("Finding the breaks", len(self._blocks) * sum(ks))

        def find_open_lows(k: int) -> Array:
            blocks, _, _ = prune_blocks(self._blocks, min(k, self.count), self.scale, UNKNOWN_PENALTY, job.progress)
            lows: Array = blocks[LOW][blocks[IS_OPEN] > 0]
            return lows

        return np.isin(self._blocks[LOW], np.concatenate(job.map(find_open_lows, ks)))

    def _refine_blocks(self, is_open: Array, piece_count: int) -> None:
        """Replace the open blocks by about `piece_count` smaller blocks in total, in one pass."""
        open_blocks = self._blocks[is_open]
        edge_count = piece_count // len(open_blocks) + 2
        edges = [_create_subdivision_edges(block[LOW], block[HIGH], edge_count) for block in open_blocks]
        blocks = np.append(self._blocks[~is_open], self._summarize_intervals(np.concatenate(edges), open_blocks))
        self._blocks = blocks[np.argsort(blocks[LOW])]

    def _gather_values(self, open_blocks: Array) -> SortedValues:
        """Load the values inside `open_blocks` into memory, in one pass."""
        values, weights = zip(*self.partitions.collect(_select_values, self.value_codec, open_blocks))
        all_weights = np.concatenate(weights) if self.is_weighted else None
        return SortedValues(*sort_valid_values(np.concatenate(values), all_weights), self.units)

    def _summarize_intervals(self, edges: Array, open_blocks: Array | None = None) -> Array:
        """Return the blocks between `edges`, of the values inside `open_blocks` or of all values, in one pass."""
        blocks = self.partitions.collect(
            _summarize_partition, self.value_codec, open_blocks, np.unique(edges), self.units
        )
        return _merge_partition_blocks(np.array(blocks), self.scale)


def _prepare_partition(group: tuple[Data, ...], is_declared: bool) -> Variable:
    """Return one partition as a `Variable`. `types` skips the missing-code check, which needs all partitions."""
    partition, weights = (*group, None)[:2]
    variable = prepare_variable(partition, ColumnSelection(types="numeric", weights=weights))
    return variable if isinstance(partition, Table) else variable._replace(is_declared=is_declared)


def _compute_statistics(variable: Variable, sample_size: int, evaluation_size: int) -> _PartitionStatistics:
    values = variable.values.ravel()
    weights = variable.weights
    if weights is not None:
        is_valid = ~np.isnan(values) & (weights > 0)
        values, weights = values[is_valid], weights[is_valid]
    elif np.isnan(values.min()):
        values = values[~np.isnan(values)]
    sample = values
    if len(values):
        stride = len(values) // sample_size + 1
        sample = np.append(values[::stride], [values.min(), values.max()])
    if np.isinf(sample).any():
        variable.check_no_infinities()
    selected = select_evenly_spaced(len(values), evaluation_size)
    return _PartitionStatistics(
        variable.fit_schema().resolve_limits(),
        variable.rows.count,
        len(values),
        sample,
        (values[selected], np.ones(len(selected)) if weights is None else weights[selected]),
        total_weight=len(values) if weights is None else weights.sum(),
        max_weight=1.0 if weights is None else weights.max(initial=0),
        has_integer_weights=weights is None or has_integer_weights(weights),
    )


def _select_values(
    variable: Variable, value_codec: ValueCodec, open_blocks: Array | None
) -> tuple[Array, Array | None]:
    """Return the values inside `open_blocks` (all values if it is None) as floats, and their weights."""
    floats = value_codec.encode(variable.values).ravel()
    weights = variable.weights
    if open_blocks is None:
        return floats, weights
    # A value inside a block is above an odd number of these bounds. NaN is labelled −1, which is the last entry.
    bounds = np.column_stack([np.nextafter(open_blocks[LOW], -np.inf), open_blocks[HIGH]]).ravel()
    is_inside_by_label = np.append(np.arange(len(bounds) + 1) % 2 == 1, False)
    indices = np.flatnonzero(is_inside_by_label[classify_values(floats, bounds)])
    return floats[indices], None if weights is None else weights[indices]


def _summarize_partition(
    variable: Variable, value_codec: ValueCodec, open_blocks: Array | None, edges: Array, units: tuple[float, float]
) -> Array:
    values, weights = sort_valid_values(*_select_values(variable, value_codec, open_blocks))
    return SortedValues(values, weights, units).summarize_intervals(edges)


def _compute_partition_histogram(variable: Variable, value_codec: ValueCodec, edges: Array) -> Array:
    floats, weights = _select_values(variable, value_codec, None)
    return np.histogram(floats, len(edges) - 1, (edges[0], edges[-1]), weights=weights)[0]


def _create_subdivision_edges(low: float, high: float, count: int) -> Array:
    """Return linearly and logarithmically spaced edges in [low, high], which subdivide values of any skew."""
    # arcsinh(x / tiny) is a signed logarithm for magnitudes above `tiny`.
    tiny = max(abs(low), abs(high)) * 1e-300 + np.finfo(np.float64).smallest_subnormal
    logarithmic_edges = np.sinh(np.linspace(np.arcsinh(low / tiny), np.arcsinh(high / tiny), count // 2)) * tiny
    return np.concatenate([[low, high], np.linspace(low, high, count), logarithmic_edges])


def _merge_partition_blocks(blocks: Array, scale: float) -> Array:
    """Merge an array of blocks by (partition, interval) into one block for each interval that has values.

    Unlike those of `merge_blocks`, these blocks overlap. Every term is still positive.
    """
    blocks = blocks[:, blocks[COUNT].any(axis=0)]
    has_values = blocks[COUNT] > 0
    merged = np.zeros(blocks.shape[1], BLOCK)
    merged[LOW] = blocks[LOW].min(axis=0, where=has_values, initial=np.inf)
    merged[HIGH] = blocks[HIGH].max(axis=0, where=has_values, initial=-np.inf)
    merged[WEIGHT] = blocks[WEIGHT].sum(axis=0)
    merged[COUNT] = blocks[COUNT].sum(axis=0)
    # Each partition's mean, as its distances from the endpoints of the merged block.
    low_to_mean = np.where(has_values, blocks[LOW] - merged[LOW], 0) * scale + blocks[LOW_TO_MEAN]
    mean_to_high = np.where(has_values, merged[HIGH] - blocks[HIGH], 0) * scale + blocks[MEAN_TO_HIGH]
    weight_fractions = blocks[WEIGHT] / merged[WEIGHT]
    merged[LOW_TO_MEAN] = (weight_fractions * low_to_mean).sum(axis=0)
    merged[MEAN_TO_HIGH] = (weight_fractions * mean_to_high).sum(axis=0)
    # Subtracting the distances from the endpoint that is nearer to the mean loses less precision.
    mean_offsets = np.where(
        merged[LOW_TO_MEAN] <= merged[MEAN_TO_HIGH],
        low_to_mean - merged[LOW_TO_MEAN],
        mean_to_high - merged[MEAN_TO_HIGH],
    )
    merged[SUM_OF_SQUARES] = (blocks[SUM_OF_SQUARES] + blocks[WEIGHT] * mean_offsets * mean_offsets).sum(axis=0)
    merged[IS_OPEN] = (merged[LOW_TO_MEAN] > 0) & (merged[MEAN_TO_HIGH] > 0)
    return merged
