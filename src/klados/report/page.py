"""Build and render a self-contained HTML page for one or more clusterings of a table."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from klados import __version__
from klados.core.dissimilarity import Dissimilarity
from klados.core.partition import Partition
from klados.data.adapters.sources import Data
from klados.data.adapters.sparse import is_sparse
from klados.data.feature_names import FeatureNames
from klados.data.inference.selection import Names
from klados.errors import InputError
from klados.evaluation.crosstab import Crosstab, CrosstabRow, format_cluster_heading
from klados.evaluation.describe import describe
from klados.plot.map_axes import compute_map_axes
from klados.report.banner import BannerView
from klados.report.cluster_details import format_cluster_details
from klados.report.figures import EncodedFigure, encode_figures, list_report_figures
from klados.report.findings import BootstrapStability, format_overview, format_share, has_regions, has_row_labels
from klados.report.method_text import format_method
from klados.report.rendering import render_template
from klados.report.reproduction_script import build_reproduction_script
from klados.report.row_names import check_row_name_disclosure
from klados.report.subject import ExtraSection, ReportSubject
from klados.report.terms import MAX_TERM_CLUSTERS, build_term_sections
from klados.report.vegetation import build_environment_sections, build_species_sections
from klados.runtime.arrays import Array
from klados.runtime.files import PathLike, write_atomically

_EXTRA_SECTION_BUILDERS: Sequence[Callable[[ReportSubject], Sequence[ExtraSection]]] = [
    build_species_sections,
    build_environment_sections,
    build_term_sections,
]
_MAX_CARDS = 40


class ClusterCard(NamedTuple):
    """The summary of one cluster, with its distinctive crosstab rows among the active and the illustrative columns."""

    name: str
    color: str
    size: int
    share: float
    detail: str  # see `format_cluster_details`
    stability: str
    active_rows: list[CrosstabRow]
    illustrative_rows: list[CrosstabRow]


class ReportSection(NamedTuple):
    """The page's content for one clustering."""

    unit: str
    is_weighted: bool
    has_regions: bool
    overview: list[str]
    extra_sections: list[ExtraSection]
    cards: list[ClusterCard]
    cluster_count: int
    detail_heading: str
    crosstab: Crosstab | None
    banner: BannerView | None
    figures: list[EncodedFigure]
    method: list[str]
    script: str


def write_report(
    path: PathLike,
    result: Partition,
    data: Data,
    illustrative: Names,
    title: str | None,
    resamples: int | None,
    row_names: bool,
    unit: str,
    feature_names: FeatureNames,
    environment: Data,
) -> None:
    """Write the report to `path`. See `Partition.report` for the parameters."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"path must be an .html file, got {str(path)!r}. "
            "For the crosstab as a workbook, use describe(data, result).to_xlsx."
        )
    with write_atomically(path) as temporary_path:
        has_columns = has_row_labels(result) and not isinstance(data, Dissimilarity)
        is_described = has_columns and not (is_sparse(data) and result.k > MAX_TERM_CLUSTERS)
        description = (
            describe(data, result, illustrative=illustrative, feature_names=feature_names) if is_described else None
        )
        if description is not None and description.illustrative and not row_names:
            check_row_name_disclosure(result, description)
        fit = None if environment is None else compute_map_axes(data, result).fit_environment(environment)
        section = build_report_section(ReportSubject(result, data, description, unit, row_names, fit), resamples)
        temporary_path.write_text(render_page(title or "Clusters", [], [section]), "utf-8")


def render_page(title: str, notes: Sequence[str], sections: Sequence[ReportSection], command: str | None = None) -> str:
    """Return the page's HTML. `notes` describe the input file, and `command` is the command line to show."""
    context = {"title": title, "notes": notes, "command": command, "sections": sections, "version": __version__}
    return render_template("page.html", context | {"format_share": format_share})


def build_report_section(subject: ReportSubject, resamples: int | None) -> ReportSection:
    """Return the page's content for `subject`. Without a description, it has no crosstab."""
    result, data, description, unit, row_names, _ = subject
    if not isinstance(unit, str) or not unit.strip():
        raise InputError(f"unit must be a plural noun for the rows, such as 'respondents', got {unit!r}.")
    # The sections on species or terms replace the cards and the crosstab, unless there are other columns to describe.
    crosstab = (
        None if description is None or description.has_only_species or is_sparse(data) else description.crosstab_data
    )
    shares = _compute_shares(result) if crosstab is None else crosstab.shares
    bootstrap = BootstrapStability.from_result(result, data, resamples)
    # Drop the row names last: the steps above use them to check that `data` has the fitted rows in the same order.
    result = result if row_names else result.drop_row_names()
    names, colors = result.map_labels_to_names(np.arange(result.k)).tolist(), result.colors
    detail_heading, details = format_cluster_details(result)

    def build_card(cluster: int) -> ClusterCard:
        active_rows, illustrative_rows = (
            crosstab.find_distinctive_rows(cluster, is_illustrative) if crosstab else []
            for is_illustrative in (False, True)
        )
        size, stability = int(result.sizes[cluster]), "" if bootstrap is None else bootstrap.format_rating(cluster)
        return ClusterCard(
            format_cluster_heading(names[cluster]),
            colors[cluster],
            size,
            shares[cluster],
            details[cluster],
            stability,
            active_rows,
            illustrative_rows,
        )

    return ReportSection(
        unit,
        result.fit_parameters.is_weighted,
        has_regions(result),
        format_overview(result, shares, bootstrap, unit),
        [section for build_sections in _EXTRA_SECTION_BUILDERS for section in build_sections(subject)],
        [build_card(cluster) for cluster in range(min(int(np.count_nonzero(result.sizes)), _MAX_CARDS))],
        int(np.count_nonzero(result.sizes)),
        detail_heading,
        crosstab,
        None if description is None or crosstab is None else BannerView.from_banner(description.banner, row_names),
        list(encode_figures(list_report_figures(subject))),
        format_method(result, unit),
        build_reproduction_script(result, data),
    )


def _compute_shares(result: Partition) -> Array:
    """Return each cluster's fraction of the total weight of the assigned rows."""
    weights = result.fit_parameters.weights
    cluster_weights = result.sizes if weights is None else np.bincount(np.ravel(result.labels) + 1, weights)[1:]
    shares: Array = cluster_weights / (cluster_weights.sum() or 1)
    return shares
