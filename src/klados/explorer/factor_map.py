"""The factor map: a bounded sample of unnamed rows on the first two axes, and the centre of each node."""

from dataclasses import replace
from typing import TypedDict

import numpy as np

from klados.core.disclosure import MIN_GROUP_SIZE, get_unique_level_share
from klados.data.adapters.sources import Data
from klados.errors import InputError
from klados.explorer.disclosure import Disclosure
from klados.explorer.top import TreeTop
from klados.methods.ordination.projection import TITLES
from klados.methods.ordination.result import Ordination
from klados.plot.factor_map import find_visible_points
from klados.plot.map_axes import compute_map_axes
from klados.plot.map_variables import VariableMark, build_column_marks, scale_arrows
from klados.plot.style import format_label
from klados.report.figures import has_factor_map
from klados.runtime.arrays import Array

GRID_SIZE = 1000  # coordinates are integers, and the longer side of a map has this many steps
_MAX_POINT_COUNT = 3000
_MAX_MARK_COUNT = 12


class Mark(TypedDict):
    """A level, or the arrow of a numeric column."""

    text: str
    position: list[int]
    isArrow: bool


class FactorMap(TypedDict):
    """Coordinates are in steps of the grid, from the origin of the axes."""

    axes: list[str]
    points: list[list[list[int]]]  # by node
    centers: list[list[int] | None]  # by node
    marks: list[Mark]  # the strongest first


def build_factor_map(top: TreeTop, data: Data, disclosure: Disclosure, row_names: bool) -> FactorMap | None:
    """Return the map that `plot_map` draws, or None if a report would have none."""
    if not has_factor_map(top.tip_cut, data):
        return None
    try:
        ordination = compute_map_axes(data, top.tip_cut)
    except InputError:  # such as data without variance
        return None
    if ordination.n_axes < 2:
        return None
    points = np.asarray(ordination.coordinates)[:, :2]
    rows = np.flatnonzero(~np.isnan(points[:, 0]) & (top.row_tips >= 0))
    points, tips, masses = points[rows], top.row_tips[rows], ordination.masses[rows]
    is_visible = find_visible_points(points)
    scale = GRID_SIZE / np.ptp(points[is_visible], axis=0).max()
    marks = scale_arrows(_select_marks(ordination, row_names), float(np.quantile(np.hypot(*points.T), 0.9)))
    points = points * scale
    terms = masses, *(masses * points.T)
    sums = top.sum_by_node(np.column_stack([np.bincount(tips, term, top.tip_cut.k) for term in terms]))
    return FactorMap(
        axes=[f"{TITLES[ordination.method]} axis {axis + 1} ({ordination.shares[axis]:.1%})" for axis in range(2)],
        points=sample_points(top, points[is_visible], tips[is_visible], disclosure),
        centers=[
            [round(x / mass), round(y / mass)] if is_shown and mass else None
            for (mass, x, y), is_shown in zip(sums.tolist(), disclosure.is_node_shown)
        ],
        marks=[
            Mark(
                text=format_label(mark.text),
                position=np.rint(scale * mark.position).astype(int).tolist(),
                isArrow=mark.is_arrow,
            )
            for mark in marks
        ],
    )


def _select_marks(ordination: Ordination, row_names: bool) -> list[VariableMark]:
    """Return the strongest columns and levels. By default a rare level is omitted, since it may be a name."""
    projection, variables = ordination.projection, ordination.projection.variables
    min_share = 0 if row_names else MIN_GROUP_SIZE * get_unique_level_share(len(ordination), projection.is_weighted)
    is_rare = variables.level.astype(bool) & (variables.share < min_share)
    projection = replace(projection, variables=variables.take(np.flatnonzero(~is_rare)))
    return build_column_marks(projection, [0, 1], _MAX_MARK_COUNT, None, False)[-_MAX_MARK_COUNT:]


def sample_points(top: TreeTop, points: Array, tips: Array, disclosure: Disclosure) -> list[list[list[int]]]:
    """Return a seeded sample of the rounded `points` by node, sorted so that their order tells nothing of the rows."""
    nodes = disclosure.find_point_nodes(top)[tips]
    sample = np.random.default_rng(0).choice(len(points), min(len(points), _MAX_POINT_COUNT), replace=False)
    points, nodes = np.rint(points[sample]).astype(np.int64), nodes[sample]
    return [sorted(points[nodes == node].tolist()) for node in range(len(top.ids))]
