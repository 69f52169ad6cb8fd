"""`Description`: the columns and levels that distinguish each cluster."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes

from klados.core.result import Result
from klados.core.summary import Summary, SummaryTable, TextSection, format_p_value
from klados.data.column import to_object_array
from klados.data.moments import Moments
from klados.data.roles import WEIGHTS
from klados.data.rows import Frame, make_frame
from klados.data.schema import Schema
from klados.errors import InputError, format_count, format_list, validate_integer
from klados.evaluation import significance
from klados.evaluation.abundances import Abundances
from klados.evaluation.banner import Banner, SizeTotals
from klados.evaluation.crosstab import Crosstab, CrosstabRow
from klados.evaluation.sums import ClusterSums, NumericStatistics
from klados.evaluation.synoptic import SynopticTable
from klados.evaluation.typical import TypicalRow
from klados.runtime.arrays import Array
from klados.runtime.files import PathLike, write_atomically
lazy from klados.evaluation.workbook import write_banner
lazy from klados.plot.profiles import plot_profiles

_LEVEL_TABLE_COLUMNS = (
    "cluster",
    "column",
    "level",
    "count",
    "share_of_level",
    "share_of_cluster",
    "overall_share",
    "v_test",
    "p_value",
)
_NUMBER_TABLE_COLUMNS = ("cluster", "column", "mean", "overall_mean", "sd", "overall_sd", "v_test", "p_value")
_MAX_SUMMARY_CLUSTERS = 40

type _Columns = dict[str, list[Any]]  # by name; one holds the user's column names, the others statistics


class ClusterAggregates(NamedTuple):
    """The aggregates of the rows, which are the first fields of a `Description`."""

    clusters: Sequence[object]
    schema: Schema
    sums: ClusterSums
    typical_rows: Sequence[TypicalRow]
    library: str


@dataclass(frozen=True, eq=False, repr=False)
class Description(Result):
    """The columns and levels that distinguish each cluster. Tables are sorted by cluster, then by descending v-test.

    Attributes:
        clusters: The labels that were described.
        illustrative: The described columns that were not used in clustering.
    """

    clusters: Sequence[object]
    schema: Schema
    sums: ClusterSums
    typical_rows: Sequence[TypicalRow]
    library: str
    is_survey: bool  # False for frequency weights
    skip_missing: bool
    is_weighted: bool
    illustrative: tuple[Hashable, ...] = ()
    has_cluster_names: bool = False  # set by `Partition.named`; such names get no "Cluster" prefix
    abundances: Abundances | None = field(default=None, kw_only=True)  # only for a table of species
    size_totals: SizeTotals | None = field(default=None, kw_only=True)  # only for a cut with size_weights

    @property
    def levels(self) -> Frame:
        """A table of each level in each cluster: its count, its shares, and whether it is over-represented.

        `share_of_level` is the part of the level's rows that the cluster holds, and `share_of_cluster` the reverse.
        """
        return self._build_frame(self._levels)

    @property
    def numbers(self) -> Frame:
        """A table of each numeric column's mean in each cluster, against the overall mean. Times are in seconds."""
        return self._build_frame(self._numbers)

    @property
    def chi_square(self) -> Frame:
        """A table of the categorical columns, by descending association with the clusters."""
        return make_frame(self._chi_square, self.library)

    @property
    def eta_squared(self) -> Frame:
        """A table of the numeric columns, by descending association with the clusters."""
        return make_frame(self._eta_squared, self.library)

    @property
    def typical(self) -> Frame:
        """A table of the five rows nearest to each cluster's centre."""
        cluster, distance, name = zip(*self.typical_rows)
        return self._build_frame({"cluster": np.array(cluster), "name": list(name), "distance": np.array(distance)})

    @property
    def top_terms(self) -> Frame:
        """For sparse rows, a table of each cluster's most over-represented columns.

        It has each `term` with its `rank` and `keyness`, which is Dunning's log-likelihood ratio. `share_of_cluster`
        and `overall_share` are the shares of the rows that have the term, and `mean` and `overall_mean` its values.
        """
        raise InputError("top_terms needs a sparse matrix. Pass scipy.sparse.csr_array(data) to describe.")

    @property
    def crosstab(self) -> Frame:
        """The banner table: each question's percentages or mean and its bases, by cluster and in total.

        `statistic` is `"%"`, `"top-2 box"`, `"bottom-2 box"`, `"mean"`, `"base"` or `"effective base"`. After `total`
        come a battery's `stem` and `item`, and each cluster's indices and column letters.
        """
        return make_frame(self.banner.build_frame_columns(), self.library)

    @cached_property
    def banner(self) -> Banner:
        banner = Banner.from_crosstab(self.crosstab_data, self.schema, self.sums, self.skip_missing)
        return banner._replace(size_totals=self.size_totals)

    @cached_property
    def crosstab_data(self) -> Crosstab:
        return Crosstab.from_sums(self.clusters, self.schema, self.sums, self.skip_missing, self.illustrative)

    @property
    def has_species(self) -> bool:
        """Whether there is a `synoptic` table."""
        return self.abundances is not None and len(self.abundances.clusters) > 1

    @property
    def has_only_species(self) -> bool:
        return self.has_species and len(self.synoptic.species_labels) == len(self.schema.names)

    @cached_property
    def synoptic(self) -> SynopticTable:
        """The synoptic table of the cover columns, or of those clustered under `bray_curtis` or `hellinger`."""
        if self.abundances is None:
            raise InputError(
                "A synoptic table needs species columns without missing values, in a dense table in memory. "
                "Pass types='cover' to describe, which also takes a blank as absent."
            )
        self.abundances.check_cluster_count()
        labels = [self.schema.roles.titles.get(name, str(name)) for name in self.abundances.species]
        return SynopticTable(self.abundances, labels, self.is_survey, self.library)

    def to_xlsx(self, path: PathLike, *, title: str = "Cluster profiles") -> None:
        """Write the `crosstab` as a workbook, laid out for print, with its cells shaded by effect size.

        For a table of species, the `synoptic` table, the indicator species and the mean covers replace their rows.

        Args:
            path: Where to write it.
            title: The heading of its sheets.

        Examples:
            >>> kl.describe(kl.read("examples/students.csv"), "cable").to_xlsx("cable.xlsx")
        """
        with write_atomically(path) as temporary_path:
            write_banner(self.banner, temporary_path, title, self.synoptic if self.has_species else None)

    def plot(self, ax: Axes | None = None, *, most: int = 30) -> Axes:
        """Draw the shares and the means that tell the clusters apart best, beside the overall ones.

        Args:
            ax: The axes to draw on. By default, those of a new figure.
            most: The maximum number of levels and numeric columns to show.

        Returns:
            The axes.

        Examples:
            >>> ax = kl.describe(kl.read("examples/students.csv"), "cable").plot()
        """
        return plot_profiles(self.crosstab_data, ax, validate_integer("most", most))

    def _build_frame(self, table: Mapping[str, Array | list[object]]) -> Frame:
        return make_frame(
            {**table, "cluster": to_object_array(self.clusters)[np.asarray(table["cluster"])]}, self.library
        )

    def _iterate_categorical_columns(self) -> Iterator[tuple[Hashable, Array, Array, Array]]:
        """Yield each categorical column's name, its observed levels, and their weights and variance weights."""
        for column_index, counts in self.sums.counts.items():
            levels = to_object_array([None, *(self.schema.levels[column_index] or ())])
            is_observed = counts.any(axis=0) & (np.arange(len(levels)) >= self.skip_missing)
            variance_counts = self.sums.variance_counts[column_index][:, is_observed]
            yield self.schema.names[column_index], levels[is_observed], counts[:, is_observed], variance_counts

    def _iterate_numeric_columns(self) -> Iterator[tuple[Hashable, NumericStatistics]]:
        """Yield each numeric column's name and statistics."""
        for column_index, statistics in self.sums.numbers.items():
            yield self.schema.names[column_index], statistics

    @cached_property
    def _levels(self) -> dict[str, Array]:
        parts = []
        rows_per_weight = self.sums.weighted_row_count / self.sums.weights.sum() if self.is_survey else 1.0
        for name, levels, counts, variance_counts in self._iterate_categorical_columns():
            with np.errstate(invalid="ignore"):
                shares = (
                    counts / counts.sum(axis=0),
                    counts / counts.sum(axis=1)[:, None],
                    counts.sum(axis=0) / counts.sum(),
                )
            clusters = np.arange(len(counts))[:, None]
            parts.append(
                [
                    clusters,
                    to_object_array([name]),
                    levels,
                    counts * rows_per_weight,
                    *shares,
                    *significance.compute_level_v_tests(counts, variance_counts),
                ]
            )
        return _stack_parts(_LEVEL_TABLE_COLUMNS, parts)

    @cached_property
    def _numbers(self) -> dict[str, Array]:
        parts, v_tests = [], significance.compute_mean_v_tests(self.sums.numbers)
        for (name, statistics), column_tests in zip(self._iterate_numeric_columns(), v_tests.values()):
            moments = statistics.moments
            means, sds = zip(_get_mean_and_sd(moments), _get_mean_and_sd(statistics.overall))
            parts.append([np.arange(len(moments.weight)), to_object_array([name]), *means, *sds, *column_tests])
        return _stack_parts(_NUMBER_TABLE_COLUMNS, parts)

    @cached_property
    def _chi_square(self) -> _Columns:
        rows = [
            (name, *significance.compute_chi_square(counts, variance_counts))
            for name, _, counts, variance_counts in self._iterate_categorical_columns()
        ]
        return _transpose_rows(
            ("column", "statistic", "df", "p_value", "cramers_v"), sorted(rows, key=lambda row: (row[3], -row[1]))
        )

    @cached_property
    def _eta_squared(self) -> _Columns:
        rows = [
            (name, *significance.compute_eta_squared(statistics, self.is_survey))
            for name, statistics in self._iterate_numeric_columns()
        ]
        return _transpose_rows(("column", "eta_squared", "p_value"), sorted(rows, key=lambda row: -row[1]))

    def marks(self, cluster: int) -> list[str]:
        """Describe in words what most distinguishes a cluster.

        Args:
            cluster: Its index in `clusters`.

        Returns:
            Up to six lines, the strongest first; none if no difference is significant.

        Examples:
            >>> kl.describe({"age": [20, 22, 24, 60, 62, 64]}, [0, 0, 0, 1, 1, 1]).marks(1)
            ['age is higher: mean 62, against 42 overall (v +2.2)']
        """
        return [_format_mark(row, cluster, True) for row in self.crosstab_data.find_distinctive_rows(cluster)]

    def _list_marks_by_stem(self, cluster: int) -> list[str]:
        """Return `marks` with each stem once, above its indented items."""
        lines = []
        for stem, rows in Crosstab.group_by_stem(self.crosstab_data.find_distinctive_rows(cluster)).items():
            marks = [_format_mark(row, cluster, False) for row in rows]
            lines += [stem, *(f"  {mark}" for mark in marks)] if stem else marks
        return lines

    def summary(self) -> Summary:
        shares, sections = self.sums.weights / self.sums.weights.sum(), []
        for index, (cluster, size) in enumerate(zip(self.clusters[:_MAX_SUMMARY_CLUSTERS], self.sums.sizes.tolist())):
            typical = format_list(row.name for row in self.typical_rows if row.cluster == index)
            lines = [*(self._list_marks_by_stem(index) or ["Nothing sets it apart."]), f"Typical rows: {typical}"]
            heading = cluster if self.has_cluster_names else f"Cluster {cluster}"
            sections.append(TextSection(f"{heading}: {format_count(size, 'row')}, {shares[index]:.1%}", lines))
        levels, numbers = self._chi_square, self._eta_squared
        rankings = [
            SummaryTable(
                "Categorical columns, by chi-square", _format_ranking(self.schema, levels, "Cramér's V", "cramers_v")
            ),
            SummaryTable(
                "Numeric columns, by eta squared", _format_ranking(self.schema, numbers, "eta squared", "eta_squared")
            ),
        ]
        row_count = int(self.sums.sizes.sum())
        title = f"What marks {format_count(len(self.clusters), 'cluster')} of {format_count(row_count, 'row')}"
        notes = ["A v-test beyond ±2 stands out. Columns that made the clusters are bound to: read those as a ranking."]
        notes += [note.replace("not clustered on", "not described") for note in self.schema.roles.format_notes()]
        notes.append(f"Columns: {format_list(self.schema.get_input_kinds(), 20)}")
        if self.is_weighted and WEIGHTS not in self.schema.roles.exclusion_reasons.values():
            notes.append("Weighted")
        if len(self.clusters) > _MAX_SUMMARY_CLUSTERS:
            notes.append(f"Only the first {_MAX_SUMMARY_CLUSTERS} are shown; the tables have all.")
        return Summary(title, notes, [*sections, *(ranking for ranking in rankings if ranking.columns["column"])])


def _format_mark(row: CrosstabRow, cluster: int, has_stem: bool) -> str:
    return f"{row.format_sentence(cluster, has_stem)} (v {row.v_tests[cluster]:+.1f})"


def _get_mean_and_sd(moments: Moments) -> tuple[Array, Array]:
    has_values = moments.weight > 0
    return np.where(has_values, moments.mean, np.nan), np.where(has_values, moments.deviation, np.nan)


def _stack_parts(names: Sequence[str], parts: list[list[Array]]) -> dict[str, Array]:
    """Broadcast and concatenate `parts` into columns called `names`, sorted by cluster and descending v-test."""
    if not parts:
        dtypes = {"cluster": int, "column": object, "level": object}
        return {name: np.empty(0, dtypes.get(name, float)) for name in names}
    columns = zip(*(np.broadcast_arrays(*part) for part in parts))
    table = {name: np.concatenate([piece.ravel() for piece in pieces]) for name, pieces in zip(names, columns)}
    order = np.lexsort([-table["v_test"], table["cluster"]])
    return {name: values[order] for name, values in table.items()}


def _transpose_rows(names: Sequence[str], rows: Sequence[Sequence[object]]) -> _Columns:
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}


def _format_ranking(schema: Schema, table: _Columns, title: str, statistic_name: str) -> _Columns:
    """Return the first rows of an association `table`, formatted for the summary."""
    return {
        "column": list(map(schema.roles.format_heading, table["column"][:8])),
        title: np.round(table[statistic_name][:8], 3).tolist(),
        "p": list(map(format_p_value, table["p_value"][:8])),
    }
