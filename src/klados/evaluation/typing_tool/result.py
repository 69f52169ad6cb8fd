"""`TypingTool`, and the record of its cross-validation."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
lazy from matplotlib.axes import Axes

from klados.core.result import Result
from klados.core.saving import write_model
from klados.core.summary import Summary, SummaryColumn, SummaryTable, format_percentages
from klados.data.adapters.sources import Data
from klados.data.column import to_object_array
from klados.data.partitioned.lazy_labels import map_labels, map_rows
from klados.data.partitioned.partitions import is_dask
from klados.data.rows import Frame, make_frame, make_names_unique
from klados.data.schema import Schema
from klados.errors import check_invariant, format_count, format_list, validate_integer
from klados.evaluation.typing_tool.scorecard import Scorecard
from klados.runtime.arrays import Array, has_shape
from klados.runtime.files import PathLike, write_atomically
lazy from klados.evaluation.typing_tool.workbook import write_scoring_workbook
lazy from klados.plot.accuracy import plot_accuracy_curve

_MIN_STANDARD_ERRORS = 3  # above the baseline, for an accuracy that is not due to chance


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The held-out predictions of the selection, for each number of columns.

    Attributes:
        added_columns: The columns in the order of their selection on all rows.
        headings: Their display names.
        confusions: The total weight by number of columns − 1, true cluster and predicted cluster. The last predicted
            cluster stands for no prediction.
        sizes: The number of rows in each cluster.
        effective_row_count: Kish's effective sample size.
        excluded_count: The number of rows with no label or with weight 0.
        column_notes: The summary lines on the weight column and on the columns that were excluded by rule.
    """

    added_columns: Sequence[Hashable]
    headings: Sequence[str]
    confusions: Array
    sizes: Array
    effective_row_count: float
    fold_count: int
    candidate_count: int
    excluded_count: int
    is_weighted: bool
    column_notes: Sequence[str]

    @property
    def accuracies(self) -> Array:
        correct = self.confusions.trace(axis1=1, axis2=2)
        errors = (self.confusions * (1 - np.eye(*self.confusions.shape[1:]))).sum(axis=(1, 2))
        accuracies: Array = correct / (correct + errors)
        return accuracies

    @property
    def standard_errors(self) -> Array:
        errors: Array = np.sqrt(self.accuracies * (1 - self.accuracies) / self.effective_row_count)
        return errors

    @property
    def shares(self) -> Array:
        shares: Array = self.confusions[0].sum(axis=1) / self.confusions[0].sum()
        return shares

    def exceeds_baseline(self, column_count: int) -> bool:
        """Whether the accuracy of `column_count` columns is significantly above the largest cluster's share."""
        margin = _MIN_STANDARD_ERRORS * self.standard_errors[column_count - 1]
        return bool(self.accuracies[column_count - 1] > self.shares.max() + margin)

    def select_column_count(self, min_count: int) -> int:
        """Return the least count, from `min_count`, whose accuracy is within one standard error of the highest."""
        start = min(min_count, len(self.confusions)) - 1
        best = start + int(self.accuracies[start:].argmax())
        if not self.exceeds_baseline(best + 1):  # the highest accuracy may then be due to chance
            return start + 1
        return start + 1 + int(np.argmax(self.accuracies[start:] >= self.accuracies[best] - self.standard_errors[best]))

    def validate_fields(self) -> None:
        k = len(self.sizes)
        check_invariant(has_shape(self.confusions, np.float64, len(self.added_columns), k, k + 1))


@dataclass(frozen=True, eq=False, repr=False)
class TypingTool(Result):
    """A scorecard that assigns rows to clusters from a few columns. Every accuracy is cross-validated and weighted.

    Attributes:
        clusters: The clusters' labels or names, in the order of the tables and of `predict_proba`.
    """

    kind: ClassVar[str] = "typing_tool"
    clusters: tuple[Hashable, ...]
    scorecard: Scorecard
    validation: CrossValidation
    library: str

    @property
    def k(self) -> int:
        """The number of clusters."""
        return len(self.clusters)

    @property
    def schema(self) -> Schema:
        return self.scorecard.schema

    @property
    def cluster_names(self) -> list[str]:
        return list(map(str, self.clusters))

    @property
    def titles(self) -> tuple[str, ...] | None:
        """The clusters' names, or None if they are numbered from 0."""
        return None if self.cluster_names == list(map(str, range(self.k))) else tuple(self.cluster_names)

    @property
    def columns(self) -> list[Hashable]:
        """The columns that `predict` needs, in the table's order. `curve` has the order of their selection."""
        return list(self.schema.input_names)

    @property
    def accuracy(self) -> float:
        """The share of held-out rows that got their own cluster."""
        return float(self.validation.accuracies[len(self.columns) - 1])

    @property
    def standard_error(self) -> float:
        """The binomial standard error of `accuracy`."""
        return float(self.validation.standard_errors[len(self.columns) - 1])

    @property
    def baseline(self) -> float:
        """The accuracy of assigning every row to the largest cluster."""
        return float(self.validation.shares.max())

    @property
    def curve(self) -> Frame:
        """A table by `column_count`, with the `added_column`, the `accuracy` and its `standard_error`."""
        columns = {
            "column_count": np.arange(1, len(self.validation.added_columns) + 1),
            "added_column": list(self.validation.added_columns),
            "accuracy": self.validation.accuracies,
            "standard_error": self.validation.standard_errors,
        }
        return make_frame(columns, self.library)

    @property
    def by_cluster(self) -> Frame:
        """A table by `cluster`, with its `count`, `share`, `accuracy` and `precision`.

        `accuracy` is the share of the cluster's rows that were assigned to it, and `precision` the share of the rows
        assigned to it that belong to it.
        """
        columns = {"cluster": list(self.clusters), "count": self.validation.sizes, **self.compute_cluster_rates()}
        return make_frame(columns, self.library)

    @property
    def confusion(self) -> Frame:
        """A table by true `cluster`, with the share of its rows assigned to each cluster, and those `unassigned`."""
        names = make_names_unique(["cluster", *self.cluster_names, "unassigned"])
        return make_frame(dict(zip(names, [list(self.clusters), *self.compute_confusion_rates().T])), self.library)

    def compute_confusion_rates(self) -> Array:
        confusion = self.validation.confusions[len(self.columns) - 1]
        rates: Array = confusion / confusion.sum(axis=1, keepdims=True)
        return rates

    def compute_cluster_rates(self) -> dict[str, Array]:
        confusion = self.validation.confusions[len(self.columns) - 1]
        with np.errstate(invalid="ignore"):
            precision = confusion.diagonal() / confusion.sum(axis=0)[:-1]
        accuracy = self.compute_confusion_rates().diagonal()
        return {"share": self.validation.shares, "accuracy": accuracy, "precision": precision}

    def predict(self, new: Data) -> Array:
        """Assign rows to the cluster with the highest score, or to the first of several that tie.

        An unseen level scores 0. New rows are checked as in `Partition.predict`.

        Args:
            new: A table with the tool's `columns`, in memory or in Dask. Other columns are ignored.

        Returns:
            Each row's item of `clusters`. A row with only missing values and unseen levels gets −1 if those are
            integers, and else None.
        """
        return self.map_labels_to_names(self.predict_indices(new))

    def predict_indices(self, new: Data) -> Array:
        """Return each row's index in `clusters`, or −1."""
        indices: Array = map_labels(self.scorecard.predict_indices, new)
        return indices

    def map_labels_to_names(self, indices: Array) -> Array:
        are_integers = all(type(cluster) is int for cluster in self.clusters)
        names = np.array([*self.clusters, -1]) if are_integers else to_object_array([*self.clusters, None])
        labels: Array = map_labels(partial(np.take, names), indices, elementwise=True, dtype=names.dtype)
        return labels

    def predict_proba(self, new: Data) -> Array:
        """Compute the probability of each cluster.

        Args:
            new: A table with the tool's `columns`, in memory or in Dask.

        Returns:
            An array with a column for each of `clusters`. A row that `predict` does not assign has NaN.
        """
        predict = self.scorecard.predict_probabilities
        probabilities: Array = map_rows(predict, new, self.k) if is_dask(new) else predict(new)
        return probabilities

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the accuracy as each column is added.

        Args:
            ax: The axes to draw on. By default, those of a new figure.

        Returns:
            The axes.
        """
        return plot_accuracy_curve(self, ax)

    def save(self, path: PathLike) -> None:
        """Write a JSON file that `klados.load` opens. It holds no row's name, values or label.

        Args:
            path: Where to write it.
        """
        write_model(path, self.kind, replace(self, scorecard=self.scorecard.omit_unlisted_levels()))

    def to_xlsx(self, path: PathLike, *, title: str = "Segment typing tool", respondents: int = 1000) -> None:
        """Write a workbook whose formulas score new respondents as `predict` does, in Excel or LibreOffice.

        Args:
            path: Where to write it.
            title: The heading of the first sheet.
            respondents: The number of rows that have formulas.

        Examples:
            >>> students = kl.read("examples/students.csv")
            >>> kl.fit_typing_tool(students, kl.kprototypes(students, 2)).to_xlsx("scorer.xlsx", respondents=50)
        """
        respondent_count = validate_integer("respondents", respondents, maximum=1_000_000)
        with write_atomically(path) as temporary_path:
            write_scoring_workbook(self, temporary_path, title, respondent_count)

    def list_warnings(self) -> list[str]:
        """Return a sentence for each reason not to rely on the tool."""
        if not self.validation.exceeds_baseline(len(self.columns)):
            return ["The accuracy is not clearly above that of assigning every row to the largest cluster"]
        accuracies = self.compute_cluster_rates()["accuracy"]
        names = [name for name, accuracy in zip(self.cluster_names, accuracies) if accuracy < 0.5]
        return [f"Recovered less than half of the time: {format_list(names)}"] if names else []

    def summary(self) -> Summary:
        validation, column_count = self.validation, len(self.columns)
        notes = [
            f"Accuracy {self.accuracy:.1%} (standard error {self.standard_error:.1%}), "
            f"against {self.baseline:.1%} for always the largest cluster",
            f"Cross-validated in {validation.fold_count} folds of {format_count(int(validation.sizes.sum()), 'row')}"
            f"{', weighted' if validation.is_weighted else ''}, with the columns selected again in each fold",
        ]
        if validation.excluded_count:
            notes.append(f"{format_count(validation.excluded_count, 'row')} with no cluster or weight 0 left out")
        counts = range(1, len(validation.added_columns) + 1)
        curve: dict[str, SummaryColumn] = {
            "columns": list(counts),
            "added column": validation.headings,
            "accuracy": format_percentages(validation.accuracies),
            "used": ["yes" if count <= column_count else "no" for count in counts],
        }
        rates = {name: format_percentages(values) for name, values in self.compute_cluster_rates().items()}
        clusters: dict[str, SummaryColumn] = {"cluster": self.cluster_names, "count": validation.sizes, **rates}
        return Summary(
            f"Typing tool for {self.k} clusters, from {column_count} of "
            f"{format_count(validation.candidate_count, 'column')}",
            [*notes, *validation.column_notes, *self.list_warnings()],
            [SummaryTable("By number of columns", curve), SummaryTable("By cluster", clusters)],
        )

    def validate_fields(self) -> None:
        check_invariant(self.k == len(self.scorecard.intercepts) == len(self.validation.sizes))
        check_invariant(set(self.columns) == set(self.validation.added_columns[: len(self.columns)]))
