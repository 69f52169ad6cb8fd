"""`fit_typing_tool`: select the few columns that recover a clustering's labels, and cross-validate the selection."""

from collections.abc import Hashable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from klados.core.dataset import prepare_dataset
from klados.core.inheritance import inherit_selection
from klados.core.labels import Labels, encode_labels, resolve_label_column
from klados.core.partition import Partition
from klados.data.adapters.sources import Data
from klados.data.column_selection import ColumnSelection
from klados.data.columns import Columns
from klados.data.coverage import CoverageHistogram, count_known_cells
from klados.data.encoder import Encoder
from klados.data.inference.selection import Names, Types
from klados.data.table import Table
from klados.data.weights import Weights
from klados.errors import InputError, format_count, validate_integer
from klados.evaluation.typing_tool.candidates import Candidate, build_schema, build_scorecard, list_candidates
from klados.evaluation.typing_tool.result import CrossValidation, TypingTool
from klados.evaluation.typing_tool.scorecard import find_unknown_rows
from klados.evaluation.typing_tool.selection import SelectionStep, select_forward
from klados.runtime.arrays import Array
from klados.runtime.blas import limit_blas_threads
from klados.runtime.jobs import Job
from klados.runtime.resources import check_memory, get_cpu_count

_MAX_CLUSTERS = 100
_PROBABILITY_COPY_COUNT = 8  # the arrays of clusters × rows that one selection holds
_FEATURE_COPY_COUNT = 5  # likewise, of the selected features


class _TrainingSet(NamedTuple):
    """The rows that have a label and a positive weight. `labels` index `clusters`, and `weights` have a mean of 1."""

    table: Table
    labels: Array
    weights: Array
    clusters: tuple[Hashable, ...]
    excluded_count: int


def fit_typing_tool(
    data: Data,
    labels: Labels,
    *,
    max_columns: int = 8,
    min_columns: int = 1,
    folds: int = 5,
    seed: int = 0,
    weights: Weights = None,
    columns: Names = None,
    ignore: Names = None,
    id: Hashable | None = None,
    types: Types = None,
) -> TypingTool:
    """Find the few columns that best recover the clusters, and a scorecard that assigns new rows from them alone.

    Columns are added one at a time to a multinomial logistic regression. Each fold of the cross-validation repeats
    that selection. The tool has the fewest columns whose accuracy is within one standard error of the highest.

    Args:
        data: A table in memory.
        labels: A clustering, a label for each row, or the name of a column. Rows with −1 or no label are excluded.
            A clustering supplies the defaults for `columns`, `types` and `weights`.
        max_columns: The maximum number of columns. A multi-select column counts as one.
        min_columns: The minimum number of columns. Set it to `max_columns` for exactly that many.
        folds: The number of folds, which are stratified by cluster.
        seed: The seed that assigns rows to folds.
        weights: Survey weights for the fit and the accuracy, or the name of their column. False means no weights.
        columns: The columns to select from.
        ignore: Columns to exclude.
        id: The column of row names, or False to disable the automatic exclusion of columns.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.

    Returns:
        The tool, which predicts, plots, saves, and writes a scoring workbook.

    Examples:
        >>> table = {"age": [21, 25, 30, 62, 68, 71] * 5, "pet": ["cat", "dog"] * 15}
        >>> tool = kl.fit_typing_tool(table, (["young"] * 3 + ["old"] * 3) * 5)
        >>> tool.columns, tool.accuracy, tool.predict({"age": [28, 80]}).tolist()
        (['age'], 1.0, ['young', 'old'])
    """
    max_columns = validate_integer("max_columns", max_columns)
    min_columns = validate_integer("min_columns", min_columns, maximum=max_columns)
    training = _prepare_training_set(data, labels, ColumnSelection(columns, ignore, id, types, weights))
    folds = validate_integer("folds", folds, 2, len(training.labels))
    row_folds = _assign_folds(training.labels, folds, validate_integer("seed", seed, 0))
    candidates = list_candidates(training.table, training.weights)
    if not candidates:
        raise InputError("No column has values that vary among the labelled rows and recur. Choose other columns.")
    steps, confusions = _cross_validate(training, candidates, row_folds, max_columns)
    added_columns = [candidates[index].name for index in steps[-1].indices]
    validation = CrossValidation(
        added_columns=added_columns,
        headings=list(map(training.table.roles.format_heading, added_columns)),
        confusions=confusions,
        sizes=np.bincount(training.labels),
        effective_row_count=float(training.weights.sum() ** 2 / np.sum(training.weights**2)),
        fold_count=folds,
        candidate_count=len(candidates),
        excluded_count=training.excluded_count,
        is_weighted=training.table.weights is not None,
        column_notes=training.table.roles.format_notes(),
    )
    step = steps[validation.select_column_count(min_columns) - 1]
    ends = np.cumsum([1, *(candidates[index].feature_count for index in step.indices)])
    intercepts, *blocks = np.split(step.coefficients, ends[:-1])
    order = np.argsort(step.indices).tolist()  # the table's order, by which an array's columns are matched
    selected = [candidates[step.indices[index]] for index in order]
    scorecard = build_scorecard(training.table, selected, [intercepts, *(blocks[index] for index in order)])
    return TypingTool(training.clusters, scorecard, validation, training.table.rows.library)


def _prepare_training_set(data: Data, labels: Labels, selection: ColumnSelection) -> _TrainingSet:
    labels, selection = resolve_label_column(data, labels, selection)
    dataset = prepare_dataset(data, inherit_selection(data, labels, selection, keeps_bins=False))
    table = dataset.table
    if dataset.kind != "table":
        raise InputError("data must be a dense table of the original columns, not a sparse matrix or an ordination.")
    label_column = encode_labels(labels, table.rows)
    weights = np.ones(table.rows.count) if table.weights is None else table.weights
    if isinstance(labels, Partition) and labels.fit_parameters.low_coverage_count:  # their labels are mostly guesses
        known_counts = count_known_cells(table, Encoder.from_table(table, None))
        weights = weights * (known_counts >= CoverageHistogram.from_counts(known_counts, weights).min_known_count)
    rows = np.flatnonzero((label_column.values > 0) & (weights > 0))
    codes, indices = np.unique(label_column.values[rows], return_inverse=True)
    if not 2 <= len(codes) <= min(_MAX_CLUSTERS, len(rows) // 2):
        raise InputError(
            f"labels has {format_count(len(codes), 'cluster')} in {format_count(len(rows), 'row')} of positive weight. "
            f"A typing tool needs 2 to {_MAX_CLUSTERS} clusters, and at least twice as many rows."
        )
    clusters = tuple((label_column.levels or ())[code - 1] for code in codes)
    scaled_weights = weights[rows] / weights[rows].mean()
    return _TrainingSet(table.take(rows), indices, scaled_weights, clusters, table.rows.count - len(rows))


def _assign_folds(labels: Array, fold_count: int, seed: int) -> Array:
    """Return each row's fold. Each cluster is divided evenly among the folds."""
    order = np.lexsort((np.random.default_rng(seed).permutation(len(labels)), labels))
    return np.argsort(order) % fold_count


def _cross_validate(
    training: _TrainingSet, candidates: Sequence[Candidate], row_folds: Array, max_columns: int
) -> tuple[list[SelectionStep], Array]:
    """Return the steps of the selection on all rows, and the held-out confusion matrix for each number of columns."""
    labels, k = training.labels, len(training.clusters)
    cell_count = len(labels) * sum(candidate.feature_count for candidate in candidates)
    _check_memory(candidates, len(labels), k, max_columns, selection_count=int(row_folds.max()) + 2)
    features = [np.ascontiguousarray(candidate.compute_features().T) for candidate in candidates]

    def run_selection(fold: int) -> list[SelectionStep]:
        weights = np.where(row_folds == fold, 0, training.weights)
        return list(islice(select_forward(features, labels, weights, k), max_columns))

    job = Job("Selecting columns", cell_count * k * max_columns)
    with limit_blas_threads(job.size):
        steps, *steps_by_fold = job.map(run_selection, range(-1, row_folds.max() + 1))  # fold −1 holds out no row
    confusions = np.zeros((len(steps), k, k + 1))
    for fold, fold_steps in enumerate(steps_by_fold):
        rows = np.flatnonzero(row_folds == fold)
        for confusion, step in zip(confusions, fold_steps):
            is_unknown = _find_unknown_rows(training.table, [candidates[index] for index in step.indices])
            predictions = np.where(is_unknown[rows], k, step.predict_labels(features, rows))
            np.add.at(confusion, (labels[rows], predictions), training.weights[rows])
    return steps, confusions


def _check_memory(
    candidates: Sequence[Candidate], row_count: int, k: int, max_columns: int, selection_count: int
) -> None:
    feature_counts = sorted((candidate.feature_count for candidate in candidates), reverse=True)
    selection_width = _PROBABILITY_COPY_COUNT * k + _FEATURE_COPY_COUNT * sum(feature_counts[:max_columns])
    width = sum(feature_counts) + min(get_cpu_count(), selection_count) * selection_width
    hint = "Choose fewer columns, or a sample of the rows."
    check_memory(8 * row_count * width, f"A typing tool for {k:,} clusters", hint)


def _find_unknown_rows(table: Table, candidates: Sequence[Candidate]) -> Array:
    columns = Columns([column for candidate in candidates for column in candidate.columns])
    terms = [term for candidate in candidates for term in candidate.terms]
    return find_unknown_rows(build_schema(table.drop_value_limits(), candidates), terms, columns)
