"""The result of `fit_mixture`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np
lazy from matplotlib.axes import Axes

from klados.core.disclosure import require_saved
from klados.core.partition import CurveCaptions, Partition, Predictor, ReportFigure
from klados.core.partition_summary import (
    MAX_CLUSTER_COLUMNS,
    build_size_columns,
    list_coverage_notes,
    list_separation_notes,
)
from klados.core.summary import Summary, SummaryColumn, SummaryTable, format_percentages, format_value, round_mean_times
from klados.data.adapters.sources import Data
from klados.data.column import restore_from_floats
from klados.data.partitioned.lazy_labels import map_labels, map_rows
from klados.data.partitioned.partitions import is_dask
from klados.data.rows import Frame, make_names_unique
from klados.data.schema import Schema
from klados.errors import check_invariant, format_count
from klados.methods.mixture import profiles
from klados.methods.mixture.kernels import DensityTerms, RowPosteriors
from klados.methods.mixture.parameters import Covariance, Parameters
from klados.methods.mixture.passes import compute_posteriors
from klados.methods.prototypes.cost import PrototypeCost
from klados.methods.prototypes.redaction import redact_levels
from klados.runtime.arrays import Array, has_shape
lazy from klados.plot.profiles import plot_center_profiles

_MAX_DISPLAYED_LEVELS = 5
_MIN_DISPLAYED_KNOWN_SHARE = 0.05


class FitStatistics(NamedTuple):
    """The scalar results of a fit.

    Attributes:
        sample_size: The n of the BIC: the total of frequency weights, or else the number of rows.
        mean_entropy: The weighted mean of the entropies of the rows' probabilities.
        start_count: The number of starts.
        continued_count: How many of them were continued to convergence.
        replication_count: How many of those reached the highest likelihood.
        iteration_count: The number of iterations of the best one.
    """

    covariance: Covariance
    log_likelihood: float
    parameter_count: int
    sample_size: float
    mean_entropy: float
    start_count: int
    continued_count: int
    replication_count: int
    iteration_count: int
    converged: bool

    @property
    def bic(self) -> float:
        return -2 * self.log_likelihood + self.parameter_count * math.log(self.sample_size)

    @property
    def icl(self) -> float:
        return self.bic + 2 * self.mean_entropy * self.sample_size


def _score_rows(encoding: PrototypeCost, terms: DensityTerms, new: Data) -> RowPosteriors:
    """Return the posteriors of an in-memory table, with NaN for a row that has no known value."""
    table = encoding.encoder.conform_table(new)
    points = encoding.encode_points(table)
    points.codes[points.codes >= np.diff(encoding.offsets)[:, None]] = 0  # an unseen level is a missing value
    posteriors = RowPosteriors(*(array[: table.rows.count] for array in compute_posteriors(points, terms)))
    is_unknown = encoding.find_unknown_rows(table.columns)
    posteriors.probabilities[is_unknown] = posteriors.log_likelihoods[is_unknown] = np.nan
    for scale, numbers in zip(encoding.encoder.statistics["scale"], points.numbers.swapaxes(0, 1)):
        posteriors.log_likelihoods[~np.isnan(numbers).ravel()[: table.rows.count]] += math.log(scale)
    return posteriors


def _compute_probabilities(encoding: PrototypeCost, terms: DensityTerms, new: Data) -> Array:
    return _score_rows(encoding, terms, new).probabilities


def _compute_log_likelihoods(encoding: PrototypeCost, terms: DensityTerms, new: Data) -> Array:
    return _score_rows(encoding, terms, new).log_likelihoods


def _label_rows(encoding: PrototypeCost, terms: DensityTerms, new: Data) -> Array:
    probabilities = _compute_probabilities(encoding, terms, new)
    return np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(axis=1))


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Partition):
    """A mixture of classes, numbered by descending weight. A row's label is its most probable class.

    Attributes:
        statistics: The counts of starts (`start_count`, `continued_count`, `replication_count`), the
            `iteration_count`, whether the fit `converged`, and the `sample_size` of the BIC.
        cluster_weights: The weight of the rows that have each label.
    """

    kind: ClassVar[str] = "mixture"
    curve_captions: ClassVar[CurveCaptions] = CurveCaptions(
        "BIC", "By number of classes", "The BIC of each number of classes. Lower is better."
    )
    schema: Schema
    encoding: PrototypeCost
    encoded_parameters: Parameters  # a batch of one run
    statistics: FitStatistics
    cluster_weights: Array
    known_shares: Array  # by class and categorical column, the share of the class that has a value
    stored_probabilities: Array | None  # None in a default file

    @property
    def probabilities(self) -> Array:
        """Each row's probability of each class, or NaN if it has no usable value. It is lazy for a Dask table."""
        return require_saved(self.stored_probabilities, "probabilities")

    @property
    def shares(self) -> Array:
        """Each class's probability before a row's values are seen."""
        shares: Array = self.encoded_parameters.shares[0].copy()
        return shares

    @property
    def covariance(self) -> str | None:
        """`"diagonal"`, `"tied"` or `"full"`, or None if no column is numeric."""
        return None if self.encoding.is_categorical.all() else self.statistics.covariance

    @property
    def covariances(self) -> Array:
        """Each class's covariance matrix of the numeric columns, after any `transforms`."""
        return profiles.unscale_covariances(self.encoding, self.encoded_parameters)

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood of the columns in their own units, after any `transforms`. It excludes the prior."""
        return self.statistics.log_likelihood

    @property
    def parameter_count(self) -> int:
        """The number of free parameters."""
        return self.statistics.parameter_count

    @property
    def bic(self) -> float:
        """−2 × `log_likelihood` + `parameter_count` × log n. Lower is better."""
        return self.statistics.bic

    @property
    def icl(self) -> float:
        """`bic` plus twice the total entropy of `probabilities`, which penalizes classes that overlap."""
        return self.statistics.icl

    @property
    def entropy(self) -> float:
        """The relative entropy, as Mplus reports it: 1 if every row's class is certain, and 0 if all are equal."""
        return 1 - self.statistics.mean_entropy / math.log(self.k) if self.k > 1 else 1.0

    @property
    def parameters(self) -> Frame:
        """A table of each class's `probability` of each level, and `mean` and `deviation` of each numeric column."""
        columns = profiles.build_parameter_columns(self._list_profiles(), self.k)
        clusters = self.map_labels_to_names(np.array(columns["cluster"], np.int64))
        return self.rows.build_frame(columns | {"cluster": clusters})

    @property
    def column_ranking(self) -> Frame:
        """A table of the columns, by the descending share of their variance that the classes have `explained`."""
        ranked = self._rank_profiles()
        return self.rows.build_frame(
            {"column": [profile.name for profile in ranked], "explained": [profile.explained for profile in ranked]}
        )

    def _list_profiles(self) -> list[profiles.ColumnProfile]:
        return list(profiles.iterate_profiles(self.encoding, self.encoded_parameters, self.known_shares))

    def _rank_profiles(self) -> list[profiles.ColumnProfile]:
        return sorted(self._list_profiles(), key=lambda profile: -profile.explained)

    def _build_predictor(self) -> Predictor:
        return partial(_label_rows, self.encoding, self.encoded_parameters.build_terms())

    def build_probability_function(self) -> Predictor:
        """Return `predict_proba` for one in-memory table. It does not hold `self`, so Dask can send it to workers."""
        return partial(_compute_probabilities, self.encoding, self.encoded_parameters.build_terms())

    def predict_proba(self, new: Data) -> Array:
        """Compute each new row's probability of each class. An unseen level counts as a missing value.

        Args:
            new: A table with the fitted columns, in memory or in Dask.

        Returns:
            The probabilities, with shape (rows, k). They are NaN for a row with no known value, and lazy for Dask.

        Examples:
            >>> kl.fit_mixture([1, 2, 3, 4, 21, 22, 23], 2).predict_proba([22]).round(2)
            array([[0., 1.]])
        """
        compute = self.build_probability_function()
        probabilities: Array = map_rows(compute, new, self.k) if is_dask(new) else compute(new)
        return probabilities

    def score_rows(self, new: Data) -> Array:
        """Compute each new row's log-likelihood. A low value marks a row that fits no class.

        Args:
            new: A table with the fitted columns, in memory or in Dask.

        Returns:
            A value for each row, or NaN if it has no known value.

        Examples:
            >>> int(kl.fit_mixture([1, 2, 3, 4, 21, 22, 23], 2).score_rows([2, 12, 22]).argmin())
            1
        """
        compute = partial(_compute_log_likelihoods, self.encoding, self.encoded_parameters.build_terms())
        log_likelihoods: Array = map_labels(compute, new, dtype=np.float64)
        return log_likelihoods

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the most discriminating level probabilities and means, beside the overall ones.

        Args:
            ax: The axes to draw on. By default, those of a new figure.

        Returns:
            The axes.

        Examples:
            >>> ax = kl.fit_mixture(kl.read("examples/students.csv"), 2).plot()
        """
        statistics = profiles.compute_expected_statistics(
            self.encoded_parameters, self.known_shares, self.encoding.offsets
        )
        return plot_center_profiles(self, self.encoding, statistics, self.encoded_parameters.means[0], ax)

    @property
    def skips_missing(self) -> bool:
        return True

    def _list_method_figures(self) -> Sequence[ReportFigure]:
        return [("The levels and means that tell the classes apart best.", self.plot)]

    def summary(self) -> Summary:
        notes = [*self.encoding.encoder.format_notes(), *self._list_fit_notes(), *list_coverage_notes(self)]
        notes += list_separation_notes(self, None) + self._list_selection_notes()
        has_weights = self.fit_parameters.is_weighted and not np.array_equal(self.cluster_weights, self.sizes)
        size_columns = build_size_columns(self, self.cluster_weights if has_weights else None)
        tables = [SummaryTable("", size_columns), self._summarize_profiles()]
        if self.k_selection is not None:
            curve = self.get_k_selection().curve
            columns = {name: values.round(1) if values.dtype == float else values for name, values in curve.items()}
            tables.append(SummaryTable(self.curve_captions.table, columns))
        method = "Latent classes" if self.covariance is None else f"Mixture with {self.covariance} covariance"
        row_count = format_count(int(self.sizes.sum()), "row")
        return Summary(f"{method}: {row_count} in {self.k} {'class' if self.k == 1 else 'classes'}", notes, tables)

    def _list_fit_notes(self) -> list[str]:
        statistics = self.statistics
        lines = [
            f"Log-likelihood {self.log_likelihood:,.2f} with {format_count(self.parameter_count, 'parameter')}; "
            f"BIC {self.bic:,.1f}, ICL {self.icl:,.1f}, entropy {self.entropy:.2f}"
        ]
        if statistics.start_count > 1:
            hint = "; raise n_init to confirm it" if statistics.replication_count == 1 else ""
            lines.append(
                f"{statistics.replication_count} of the best {statistics.continued_count} of "
                f"{statistics.start_count} starts reached this likelihood{hint}"
            )
        if not statistics.converged:
            lines.append("NOT converged, so raise max_iter")
        if (filled_count := np.count_nonzero(self.sizes)) < self.k:
            lines.append(f"Only {filled_count} of the classes are the most probable one of any row, so lower k")
        return lines

    def _list_selection_notes(self) -> list[str]:
        if self.k_selection is None:
            return []
        bic_k = 1 + int(self.get_k_selection().costs.argmin())
        if bic_k == self.k:
            return [f"Suggested k: {self.k}, which has the lowest BIC in the scan below"]
        if bic_k == 1:
            return [f"Suggested k: {self.k}, for convenience, since a single class has the lowest BIC"]
        return [f"Suggested k: {self.k}. BIC is lowest at {bic_k}, but it also adds classes for skew, ties and copies"]

    def _summarize_profiles(self) -> SummaryTable:
        """Return a row for each numeric column, and for the levels of each other column that vary most by class."""
        dtypes, rows = dict(zip(self.schema.names, self.schema.dtypes)), []
        for name, levels, values, known_shares, explained in self._rank_profiles():
            labels = [self.schema.roles.format_heading(name), *format_percentages([explained])]
            if levels is None:
                means = round_mean_times(restore_from_floats(values[:, 0], str(dtypes[name])))
                is_transformed = self.encoding.encoder.has_nonlinear_transform(name)
                rows.append(
                    [*labels, "(typical)" if is_transformed else "(mean)", *(format_value(mean, 4) for mean in means)]
                )
                continue
            ranked = np.argsort(-np.ptp(values, axis=0), kind="stable")
            # If nearly all of a class skips a column, a few rows or the prior decide its probabilities.
            values = np.where(known_shares[:, None] < _MIN_DISPLAYED_KNOWN_SHARE, np.nan, values)
            for index in [1] if len(levels) == 2 else sorted(ranked[:_MAX_DISPLAYED_LEVELS]):
                rows.append([*labels, format_value(levels[index]), *format_percentages(values[:, index])])
                labels = ["", ""]
        names = make_names_unique(["column", "explained", "level", *self.cluster_names[:MAX_CLUSTER_COLUMNS]])
        columns: dict[str, SummaryColumn] = dict(zip(names, zip(*rows)))
        return SummaryTable("Profiles, by class", columns)

    def _prepare_for_saving(self, rows: bool) -> Self:
        probabilities = None if is_dask(self.stored_probabilities) else self.stored_probabilities
        return replace(super()._prepare_for_saving(rows), stored_probabilities=probabilities)

    def _redact_fields(self) -> Self:
        statistics = profiles.compute_expected_statistics(
            self.encoded_parameters, self.known_shares, self.encoding.offsets
        )
        no_modes = np.zeros((self.k, len(self.encoding.levels)), np.int64)
        encoding, _ = redact_levels(self.encoding, statistics, no_modes, self.sizes, self.fit_parameters.is_weighted)
        return replace(super()._redact_fields(), schema=encoding.schema, encoding=encoding, stored_probabilities=None)

    def validate_fields(self) -> None:
        super().validate_fields()
        k, parameters, probabilities = self.k, self.encoded_parameters, self.stored_probabilities
        numeric_count = len(self.schema.names) - len(self.encoding.levels)
        width = 1 if self.statistics.covariance == "diagonal" else numeric_count
        shapes = (), (self.encoding.offsets[-1],), (numeric_count,), (numeric_count, width)
        check_invariant(self.statistics.sample_size > 0)
        check_invariant(np.all(self.encoding.encoder.statistics["scale"] > 0))
        check_invariant(isinstance(parameters, Parameters) and isinstance(self.statistics, FitStatistics))
        check_invariant(all(has_shape(array, np.float64, 1, k, *shape) for array, shape in zip(parameters, shapes)))
        check_invariant(all(np.isfinite(array).all() for array in parameters.build_terms()))
        check_invariant(has_shape(self.cluster_weights, np.float64, k))
        check_invariant(has_shape(self.known_shares, np.float64, k, len(self.encoding.levels)))
        check_invariant(probabilities is None or has_shape(probabilities, np.float64, len(self.labels), k))
