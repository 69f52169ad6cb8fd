"""The report's sections on a table of species: indicator species, the synoptic table, and the environment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from klados.core.summary import format_p_value
from klados.evaluation.crosstab import format_cluster_heading
from klados.evaluation.synoptic import Indicator, SpeciesGroup, SynopticTable
from klados.evaluation.synoptic_workbook import (
    format_group_heading,
    format_indicator_legend,
    format_synoptic_legend,
    get_shade_color,
)
from klados.report.subject import ExtraSection, ReportSubject
from klados.runtime.arrays import Array

_MAX_CLUSTERS = 40
_MAX_INDICATORS = 6  # for each cluster
_MAX_LEADING_SPECIES = 8  # for each cluster
_MAX_APPENDIX_SPECIES = 100  # for each cluster
_MIN_COMPANION_CONSTANCY = 0.2  # in some cluster
_MAX_PORTRAIT_CLUSTERS = 10


class IndicatorCard(NamedTuple):
    name: str
    color: str
    size: int
    indicators: list[Indicator]
    omitted_count: int


class SynopticCell(NamedTuple):
    """A constancy and, if the species is diagnostic of the cluster, its phi and the cell's colour."""

    constancy: str
    phi: str = ""
    color: str | None = None


class SynopticBlock(NamedTuple):
    heading: str
    rows: list[tuple[str, list[SynopticCell]]]
    omitted_count: int


def build_species_sections(subject: ReportSubject) -> list[ExtraSection]:
    """Return the indicator species and the best diagnostic species, and all of those as an appendix if that is more."""
    if subject.description is None or not subject.has_species:
        return []
    table = subject.description.synoptic
    cards = _build_cards(table, np.array(subject.result.colors)[subject.result.sizes > 0].tolist())
    groups = [*table.groups[: len(cards)], table.groups[-1]]
    is_common = table.fidelity.constancy.max(axis=0) >= _MIN_COMPANION_CONSTANCY
    leading_blocks, appendix_blocks = (
        [_build_block(table, group, len(cards), is_common, max_count) for group in groups]
        for max_count in (_MAX_LEADING_SPECIES, _MAX_APPENDIX_SPECIES)
    )
    has_appendix = leading_blocks != appendix_blocks
    shared = {
        "cards": cards,
        "cluster_count": len(table.clusters),
        "row_count": int(table.sizes.sum()),
        "is_wide": len(cards) > _MAX_PORTRAIT_CLUSTERS,
        "legend": format_synoptic_legend(table),
    }
    indicator_context = {"cards": cards, "legend": format_indicator_legend(table), "format_p_value": format_p_value}
    sections = [
        ExtraSection("indicators.html", indicator_context),
        ExtraSection("synoptic.html", shared | {"blocks": leading_blocks, "is_excerpt": has_appendix}),
    ]
    appendix = ExtraSection("synoptic.html", shared | {"blocks": appendix_blocks, "is_appendix": True}, True)
    return [*sections, appendix] if has_appendix else sections


def _build_cards(table: SynopticTable, colors: Sequence[str]) -> list[IndicatorCard]:
    cards = []
    for cluster, (name, color) in enumerate(zip(table.clusters[:_MAX_CLUSTERS], colors)):
        indicators, size = table.list_indicators(cluster), int(table.sizes[cluster])
        omitted_count = len(indicators[_MAX_INDICATORS:])
        cards.append(
            IndicatorCard(format_cluster_heading(name), color, size, indicators[:_MAX_INDICATORS], omitted_count)
        )
    return cards


def _build_block(
    table: SynopticTable, group: SpeciesGroup, cluster_count: int, is_common: Array, max_count: int
) -> SynopticBlock:
    """Return up to `max_count` species of `group`. Of those that are not diagnostic, only common ones are listed."""
    species = [index for index in group.species if group.cluster is not None or is_common[index]][:max_count]
    rows = [
        (table.species_labels[index], [_build_cell(table, cluster, index) for cluster in (*range(cluster_count), None)])
        for index in species
    ]
    return SynopticBlock(format_group_heading(table, group), rows, len(group.species) - len(species))


def _build_cell(table: SynopticTable, cluster: int | None, species: int) -> SynopticCell:
    constancy = table.format_constancy(cluster, species)
    if cluster is None or not table.is_diagnostic[cluster, species]:
        return SynopticCell(constancy)
    phi = table.fidelity.phi[cluster, species]
    return SynopticCell(constancy, f"{100 * phi:.0f}{table.format_stars(cluster, species)}", get_shade_color(phi))


def build_environment_sections(subject: ReportSubject) -> list[ExtraSection]:
    if subject.environment is None:
        return []
    return [ExtraSection("environment.html", {"fit": subject.environment, "format_p_value": format_p_value})]
