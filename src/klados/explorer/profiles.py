"""Each node's share, crosstab column and distinctive lines, which are those that `describe` gives it as a cluster."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, Protocol, TypedDict

import numpy as np

from klados.core.summary import escape_control_characters
from klados.data.inference.selection import Names
from klados.data.weights import Weights
from klados.evaluation.crosstab import Crosstab, CrosstabRow
from klados.evaluation.description import Description
from klados.explorer.disclosure import Disclosure
from klados.explorer.top import TreeTop
from klados.methods.hierarchy.cut import Cut
from klados.report.row_names import check_row_name_disclosure
from klados.runtime.arrays import Array

_MAX_ROW_COUNT = 400
_RANKING_K = 12  # a wide table keeps the lines that best distinguish this many clusters
_EFFECT_STEP = 0.05  # a bar must be no more precise than its text

type RowKey = tuple[Hashable, int]


class Describer(Protocol):
    """`describe`, bound to the table and the caller's options."""

    def __call__(self, labels: Cut, *, columns: Names = ..., weights: Weights = ...) -> Description: ...


class Line(TypedDict):
    heading: str
    label: str
    total: str
    isShare: bool
    isBox: bool
    isIllustrative: bool


class Profile(TypedDict):
    """The figures of one node, with an entry of `texts`, `effects` and `shades` for each line."""

    share: float
    texts: list[str]
    effects: list[float | None]  # Cohen's effect size, against the total
    shades: list[str | None]
    distinctiveLines: list[int]  # indices, the strongest first


class Profiles(NamedTuple):
    """The lines, and the profile of each node, or None if it is withheld."""

    lines: list[Line]
    by_node: list[Profile | None]
    notes: list[str]
    disclosure: Disclosure


def build_profiles(top: TreeTop, describe: Describer | None, weights: Array | None, row_names: bool) -> Profiles:
    """Return the profiles. They have only shares if `describe` is None, as for data that has no columns."""
    if describe is None:
        return _build_shares(
            top, weights, Disclosure.allow_all(top) if row_names else Disclosure.from_counts(top, None)
        )
    ranking_cut = top.cut_nodes(top.list_level_nodes(min(max(_RANKING_K, top.tree.islands), top.max_k)))
    overview, disclosure = describe(ranking_cut), Disclosure.allow_all(top)
    if not row_names:
        check_row_name_disclosure(ranking_cut, overview)
        counts = describe(top.tip_cut, weights=None if weights is None else (weights > 0).astype(float))
        disclosure = Disclosure.from_counts(top, counts)
    rows, notes = _select_rows(overview.crosstab_data, disclosure)
    names = list(dict.fromkeys(column for column, _ in rows))
    columns = overview.schema.roles.get_input_names(names) if 0 < len(names) < len(overview.schema.names) else None
    by_node: list[Profile | None] = [None] * len(top.ids)
    for nodes in top.iterate_depth_cuts():
        if clusters := [i for i, node in enumerate(nodes) if disclosure.is_node_shown[node] and not by_node[node]]:
            crosstab = describe(top.cut_nodes(nodes), columns=columns).crosstab_data
            crosstab = crosstab._replace(rows=list(map(_index_rows(crosstab.rows).__getitem__, rows)))
            for cluster, profile in zip(clusters, _build_cluster_profiles(crosstab, nodes, clusters, disclosure)):
                by_node[nodes[cluster]] = profile
    lines = [
        _build_line(line_row, line_row is not row, disclosure)
        for row in rows.values()
        for line_row in _list_line_rows([row])
    ]
    return Profiles(lines, by_node, notes, disclosure)


def _build_shares(top: TreeTop, weights: Array | None, disclosure: Disclosure) -> Profiles:
    totals = top.sum_by_node(np.bincount(top.row_tips + 1, weights)[1:])
    by_node = [
        _create_empty_profile(total / totals[0]) if is_shown else None
        for total, is_shown in zip(totals.tolist(), disclosure.is_node_shown)
    ]
    return Profiles([], by_node, [], disclosure)


def _create_empty_profile(share: float) -> Profile:
    return Profile(share=round(float(share), 3), texts=[], effects=[], shades=[], distinctiveLines=[])


def _select_rows(crosstab: Crosstab, disclosure: Disclosure) -> tuple[dict[RowKey, CrosstabRow], list[str]]:
    """Return the rows to show, in their order, and notes on the others."""
    rows = {key: row for key, row in _index_rows(crosstab.rows).items() if disclosure.is_line_shown(row)}
    notes = ["Levels that fewer than five rows have are left out."] if len(rows) < len(crosstab.rows) else []
    if len(rows) > _MAX_ROW_COUNT:
        notes.append(f"Of {len(rows):,} means and levels, the page holds the {_MAX_ROW_COUNT} that differ most.")
    strongest_keys = set(sorted(rows, key=lambda key: -abs(rows[key].v_tests).max())[:_MAX_ROW_COUNT])
    return {key: row for key, row in rows.items() if key in strongest_keys}, notes


def _index_rows(rows: Iterable[CrosstabRow]) -> dict[RowKey, CrosstabRow]:
    """Key `rows` by their column and their position in it, which do not depend on the clusters."""
    return {
        (column, position): row
        for column, column_rows in groupby(rows, attrgetter("column"))
        for position, row in enumerate(column_rows)
    }


def _list_line_rows(rows: Iterable[CrosstabRow]) -> Iterator[CrosstabRow]:
    """Yield `rows`, with each rating's mean followed by its boxes."""
    for row in rows:
        yield row
        if row.rating is not None and row.rating.top_box and row.rating.bottom_box:
            for end, box in ("top", row.rating.top_box), ("bottom", row.rating.bottom_box):
                yield box._replace(level=f"{end}-2 box: {box.level}")


def _build_line(row: CrosstabRow, is_box: bool, disclosure: Disclosure) -> Line:
    mean_label = "mean" if row.rating is None else f"mean ({row.rating.scale.format_range()})"
    return Line(
        heading=escape_control_characters(row.heading),
        label=escape_control_characters(mean_label if row.level is None else row.level),
        total=row.format_values()[-1] if disclosure.is_node_shown[0] and disclosure.is_cell_shown(row, 0) else "",
        isShare=row.level is not None,
        isBox=is_box,
        isIllustrative=row.is_illustrative,
    )


def _build_cluster_profiles(
    crosstab: Crosstab, nodes: Sequence[int], clusters: Sequence[int], disclosure: Disclosure
) -> list[Profile]:
    """Return the profile of each of `clusters`. `nodes` has the node of every cluster of `crosstab`."""
    rows = list(_list_line_rows(crosstab.rows))
    index_by_row = {id(row): index for index, row in enumerate(rows)}
    cells = [(row, row.format_values(), _compute_effects(row), row.get_shade_colors()) for row in rows]
    profiles = []
    for cluster in clusters:
        profile = _create_empty_profile(crosstab.shares[cluster])
        for row, texts, effects, shades in cells:
            is_shown = disclosure.is_cell_shown(row, nodes[cluster])
            profile["texts"].append(texts[cluster] if is_shown else "")
            profile["effects"].append(effects[cluster] if is_shown else None)
            profile["shades"].append(shades[cluster] if is_shown else None)
        for is_illustrative in False, True:
            indices = [index_by_row[id(row)] for row in crosstab.find_distinctive_rows(cluster, is_illustrative)]
            profile["distinctiveLines"] += [index for index in indices if profile["effects"][index] is not None]
        profiles.append(profile)
    return profiles


def _compute_effects(row: CrosstabRow) -> list[float | None]:
    effects = (np.rint(row.compute_effect_sizes() / _EFFECT_STEP) * _EFFECT_STEP).round(2).tolist()
    return [None if np.isnan(value) else effect for value, effect in zip(row.values, effects)]
