"""The report's topic map and top terms, for sparse rows."""

from functools import partial
from typing import NamedTuple

from klados.core.partition import ReportFigure
from klados.evaluation.terms.description import TermDescription, format_term, format_term_share
from klados.plot.style import get_cluster_color
from klados.plot.topic_map import plot_topic_map
from klados.report.subject import ExtraSection, ReportSubject

MAX_TERM_CLUSTERS = 200  # more clusters, such as groups of duplicates, are not topics


class TermLine(NamedTuple):
    term: str
    share: float
    share_text: str
    overall_text: str


class TermCard(NamedTuple):
    name: str
    color: str
    size: int
    lines: list[TermLine]


def list_topic_maps(description: TermDescription, unit: str) -> list[ReportFigure]:
    """Return the topic map, if there are several clusters."""
    mapped_count = len(description.term_statistics.cluster_distances)
    caption = f"Groups that are close together use similar terms. A circle's area is its share of the {unit}."
    if mapped_count < len(description.clusters):
        caption += f" The first {mapped_count} groups are shown."
    return [(caption, partial(plot_topic_map, description))] if mapped_count > 1 else []


def build_term_sections(subject: ReportSubject) -> list[ExtraSection]:
    """Return a section with a card for each cluster, if the data is sparse."""
    if not isinstance(description := subject.description, TermDescription):
        return []
    top_terms, shares, overall_shares, *_ = description.term_statistics

    def build_card(cluster: int) -> TermCard:
        row = shares[cluster]
        lines = [
            TermLine(format_term(name), row[column], *map(format_term_share, (row[column], overall_shares[column])))
            for name, column, _ in top_terms[cluster]
        ]
        size = int(description.sums.sizes[cluster])
        return TermCard(description.cluster_headings[cluster], get_cluster_color(cluster), size, lines)

    cards = list(map(build_card, range(len(top_terms))))
    return [ExtraSection("terms.html", {"cards": cards})]
