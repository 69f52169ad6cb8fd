"""The choropleth: the shapes of each tip, dissolved and simplified to a bounded number of vertices."""

from typing import TypedDict

import numpy as np
lazy import shapely

from klados.data.adapters.sources import Data
from klados.data.spatial.geometry import extract_shapes, has_shapes
from klados.explorer.disclosure import Disclosure
from klados.explorer.factor_map import GRID_SIZE, sample_points
from klados.explorer.top import TreeTop
from klados.plot.choropleth import compute_aspect
from klados.runtime.arrays import Array

_MAX_VERTEX_COUNT = 150_000
_MIN_TOLERANCE = 0.5  # steps of the grid


class Choropleth(TypedDict):
    """Coordinates are in steps of the grid, from the top left."""

    size: list[int]
    polygons: list[str]  # SVG path data by tip, and then for the rows that are not in the tree
    lines: list[str]
    points: list[list[list[int]]]  # by node


def build_choropleth(top: TreeTop, data: Data, disclosure: Disclosure) -> Choropleth | None:
    """Return the map of the shapes of `data`, or None if it has none."""
    if not has_shapes(data):
        return None
    parts, rows = shapely.get_parts(extract_shapes(data), return_index=True)
    if not (is_drawn := ~shapely.is_empty(parts)).any():
        return None
    group_count = top.tip_cut.k + 1  # the last is for the rows that are not in the tree
    parts, tips = _scale_to_grid(parts[is_drawn], data), top.row_tips[rows[is_drawn]] % group_count
    is_point = shapely.get_dimensions(parts) == 0
    is_dot = is_point & (tips < top.tip_cut.k)
    valid_parts, part_tips = shapely.make_valid(parts[~is_point], method="structure"), tips[~is_point]
    unions = [shapely.union_all(valid_parts[part_tips == tip]) for tip in range(group_count)]
    pieces, piece_tips = _simplify_to_budget(*shapely.get_parts(unions, return_index=True))
    by_tip = [pieces[piece_tips == tip] for tip in range(group_count)]
    return Choropleth(
        size=np.ceil(shapely.total_bounds(parts)[2:]).astype(int).tolist(),
        polygons=[_format_path(shapely.get_rings(tip_pieces)) for tip_pieces in by_tip],
        lines=[_format_path(tip_pieces[shapely.get_dimensions(tip_pieces) == 1]) for tip_pieces in by_tip],
        points=sample_points(top, shapely.get_coordinates(parts[is_dot]), tips[is_dot], disclosure),
    )


def _scale_to_grid(parts: Array, data: Data) -> Array:
    left, bottom, right, top = shapely.total_bounds(parts)
    aspect = compute_aspect(data, (left, right), (bottom, top))
    scale = GRID_SIZE / (max(right - left, (top - bottom) * aspect) or 1)
    return np.asarray(shapely.transform(parts, lambda points: (points - (left, top)) * (scale, -scale * aspect)))


def _simplify_to_budget(pieces: Array, tips: Array) -> tuple[Array, Array]:
    """Simplify `pieces` until they have few enough vertices, and return those that remain with their `tips`."""
    tolerance = _MIN_TOLERANCE
    while True:
        simplified, indices = shapely.get_parts(
            shapely.simplify(pieces, tolerance, preserve_topology=False), return_index=True
        )
        if shapely.get_num_coordinates(simplified).sum() <= _MAX_VERTEX_COUNT:
            return simplified, tips[indices]
        is_large = shapely.length(pieces) > 2 * tolerance  # a line never simplifies to nothing
        pieces, tips, tolerance = pieces[is_large], tips[is_large], 1.5 * tolerance


def _format_path(lines: Array) -> str:
    """Return the SVG path of rings or `lines`, in relative steps, which compress well."""
    points, line_indices = shapely.get_coordinates(lines, return_index=True)
    points, is_first = np.rint(points).astype(np.int64), np.diff(line_indices, prepend=-1) > 0
    steps = np.where(is_first[:, None], points, np.diff(points, axis=0, prepend=points[:1]))
    return "".join(f"{'M' if starts else 'l'}{x} {y}" for starts, (x, y) in zip(is_first.tolist(), steps.tolist()))
