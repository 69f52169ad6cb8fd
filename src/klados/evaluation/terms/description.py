"""The `Description` of sparse rows, whose summary, plot and workbook show each cluster's top terms."""

from dataclasses import dataclass, field

import numpy as np
lazy from matplotlib.axes import Axes

from klados.core.summary import Summary, TextSection
from klados.data.rows import Frame
from klados.errors import format_count, format_list, validate_integer
from klados.evaluation.crosstab import format_cluster_heading
from klados.evaluation.description import Description
from klados.evaluation.terms.aggregation import TermStatistics
from klados.runtime.arrays import Array
from klados.runtime.files import PathLike, write_atomically
lazy from klados.evaluation.terms.workbook import write_term_workbook
lazy from klados.plot.terms import plot_top_terms

TERMS_LEGEND = "Top terms are those most over-represented in a cluster, ranked by the log-likelihood ratio (keyness)."
_MAX_SUMMARY_CLUSTERS = 100
_MAX_MARKS = 6


@dataclass(frozen=True, eq=False, repr=False)
class TermDescription(Description):
    """The description of sparse rows. In a wide matrix, its tables cover only the top terms."""

    term_statistics: TermStatistics = field(kw_only=True)

    @property
    def top_terms(self) -> Frame:
        return self._build_frame(self.build_term_columns())

    @property
    def cluster_headings(self) -> list[str]:
        return list(map(format_cluster_heading, self.clusters))

    @property
    def cluster_shares(self) -> Array:
        shares: Array = self.sums.weights / self.sums.weights.sum()
        return shares

    def build_term_columns(self) -> dict[str, Array | list[object]]:
        """Return the columns of `top_terms`, with each cluster as its index."""
        statistics, numbers = self.term_statistics, self.sums.numbers
        terms = [term for cluster_terms in statistics.top_terms for term in cluster_terms]
        counts = list(map(len, statistics.top_terms))
        clusters, columns = np.arange(len(counts)).repeat(counts), np.array([term.column_index for term in terms], int)
        return {
            "cluster": clusters,
            "rank": np.concatenate([np.arange(1, count + 1) for count in counts]),
            "term": [term.name for term in terms],
            "keyness": np.array([term.keyness for term in terms]),
            "share_of_cluster": statistics.shares[clusters, columns],
            "overall_share": statistics.overall_shares[columns],
            "mean": np.array([numbers[column].moments.mean[cluster] for cluster, column in zip(clusters, columns)]),
            "overall_mean": np.array([float(numbers[column].overall.mean) for column in columns]),
        }

    def list_term_names(self, cluster: int) -> list[str]:
        """Return the top terms of the cluster at this index, as text."""
        return [format_term(term.name) for term in self.term_statistics.top_terms[cluster]]

    def marks(self, cluster: int) -> list[str]:
        statistics = self.term_statistics
        return [
            f"{format_term(name)} is in {format_term_share(statistics.shares[cluster, column])} of the rows, "
            f"against {format_term_share(statistics.overall_shares[column])} overall"
            for name, column, _ in statistics.top_terms[cluster][:_MAX_MARKS]
        ]

    def to_xlsx(self, path: PathLike, *, title: str = "Top terms") -> None:
        with write_atomically(path) as temporary_path:
            write_term_workbook(self, temporary_path, title)

    def plot(self, ax: Axes | None = None, *, most: int = 30) -> Axes:
        return plot_top_terms(self, ax, validate_integer("most", most))

    def summary(self) -> Summary:
        sections = []
        for index, heading in enumerate(self.cluster_headings[:_MAX_SUMMARY_CLUSTERS]):
            typical = format_list(row.name for row in self.typical_rows if row.cluster == index)
            lines = [", ".join(self.list_term_names(index)) or "No term sets it apart.", f"Typical rows: {typical}"]
            size = format_count(int(self.sums.sizes[index]), "row")
            sections.append(TextSection(f"{heading}: {size}, {self.cluster_shares[index]:.1%}", lines))
        clusters, rows = format_count(len(self.clusters), "cluster"), format_count(int(self.sums.sizes.sum()), "row")
        notes = [TERMS_LEGEND, f"Terms: {self.term_statistics.column_count:,}", *["Weighted"] * self.is_weighted]
        if len(self.clusters) > _MAX_SUMMARY_CLUSTERS:
            notes.append(f"Only the first {_MAX_SUMMARY_CLUSTERS} are shown; the tables have all.")
        return Summary(f"The top terms of {clusters} of {rows}", notes, sections)


def format_term(name: object) -> str:
    """Return a term's name, or "column n" if the matrix has no `feature_names`."""
    return name if isinstance(name, str) else f"column {name}"


def format_term_share(share: float) -> str:
    """Format a share of rows. Most terms are rare, so a small share gets a decimal."""
    if share < 0.0005:
        return "<0.1%"
    return f"{share:.1%}" if share < 0.095 else f"{share:.0%}"
