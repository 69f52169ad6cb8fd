"""Choropleth maps: shapes or raster cells coloured by cluster."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
lazy import shapely

from klados.core.partition import Partition
from klados.data.adapters.sources import Data
from klados.data.rows import RowIndex
from klados.data.spatial.geometry import extract_shapes
from klados.data.spatial.rasters import is_xarray
from klados.errors import InputError, format_count
from klados.plot.map_colors import ColormapArgument, sample_colormap, separate_neighbor_colors
from klados.plot.style import LITERAL_TEXT, add_legend, compute_degree_aspect, format_label, prepare_axes
from klados.runtime.arrays import Array

_NO_DATA_COLOR = "#e4e4e4"
_BOUNDARY_COLOR = "#222222"
_MAX_LEGEND_ENTRIES, _MAX_ENTRY_LENGTH = 20, 80
_MAX_NAMED_REGIONS, _MAX_REGION_NAME_LENGTH = 60, 16
_MAP_WIDTH, _MAP_HEIGHT_LIMITS = 9, (3.5, 10)  # inches
_MAX_OUTLINED_SHAPES = 5_000


def draw_choropleth(
    result: Partition,
    shapes: Data,
    ax: Axes | None,
    labels: Array,
    title: str,
    texts: Sequence[str],
    cmap: ColormapArgument | None,
) -> Axes:
    """Implement `Partition.plot_choropleth`. `labels` sets the colours, and `texts` the legend entries."""
    if shapes is not None and labels is result.labels:
        _check_row_order(result, shapes)
    geometries = None if shapes is None else extract_shapes(shapes)
    label_array = _validate_labels(labels, geometries)
    is_connected = "connectivity" in result.fit_parameters.options
    colors = result.colors if cmap is None else sample_colormap(cmap, result.k)
    if len(set(colors)) < result.k:
        # Only a legend identifies scattered clusters, so no two in it may share a colour.
        needs_legend = not is_connected and result.k <= _MAX_LEGEND_ENTRIES
        pairs = np.argwhere(np.tri(result.k)) if needs_legend else _find_adjacent_labels(label_array, geometries)
        colors = separate_neighbor_colors(colors, pairs)
    is_new_figure = ax is None
    rgba_colors, ax = to_rgba_array([*colors, _NO_DATA_COLOR]), prepare_axes(ax, _MAP_WIDTH, _MAP_WIDTH)
    if geometries is None:
        _draw_raster(ax, labels, rgba_colors)
    else:
        _draw_shapes(ax, geometries, label_array, rgba_colors)
        ax.set_aspect(compute_aspect(shapes, ax.get_xlim(), ax.get_ylim()))
    if is_new_figure:  # a tall country needs a tall figure
        height = 0.85 * _MAP_WIDTH * ax.get_data_ratio() * float(ax.get_aspect())
        ax.figure.figure.set_figheight(float(np.clip(height, *_MAP_HEIGHT_LIMITS)))
    if is_connected:
        _draw_regions(ax, label_array, geometries, texts)
    ax.set_axis_off()
    entries = list(zip(texts, colors)) if len(set(colors)) == result.k <= _MAX_LEGEND_ENTRIES else []
    title = title if entries else ""
    if geometries is not None and label_array.min() < 0:
        entries.append(("No data", _NO_DATA_COLOR))
    if entries:
        handles = [Patch(facecolor=color) for _, color in entries]
        add_legend(ax, handles, [format_label(text, _MAX_ENTRY_LENGTH) for text, _ in entries], format_label(title))
    return ax


def _validate_labels(labels: Array, shapes: Array | None) -> Array:
    """Return `labels` as an array with an entry for each shape, or else as a two-dimensional one."""
    array = np.asarray(labels)
    if shapes is None:
        array = array.squeeze() if array.ndim > 2 else array  # a single band
        if array.ndim != 2:
            raise InputError("These labels are not a raster's. Pass the table that holds the rows' shapes.")
    elif array.shape != shapes.shape:
        raise InputError(
            f"There are {format_count(len(shapes), 'shape')} for labels of shape {array.shape}. Give one each."
        )
    return array


def _find_adjacent_labels(labels: Array, shapes: Array | None) -> Array:
    """Return the pairs of labels of the shapes that touch, or of the cells that share a side."""
    if shapes is None:
        sides = (labels[:, :-1], labels[:, 1:]), (labels[:-1], labels[1:])
        return np.vstack([np.stack(side, axis=-1)[side[0] != side[1]] for side in sides])
    pairs: Array = labels[shapely.STRtree(shapes).query(shapes, "intersects").T]
    return pairs


def _check_row_order(result: Partition, shapes: Data) -> None:
    """Raise InputError if `shapes` has the index or the names of the clustered rows in a different order."""
    result.rows.check_index_order(getattr(shapes, "index", None), "shapes")
    excluded_columns = (
        {}
        if result.schema is None or (original := result.schema.source_schema) is None
        else original.roles.exclusion_reasons
    )
    for name in excluded_columns if result.rows.names is not None else ():
        if name in getattr(shapes, "columns", ()) and excluded_columns[name] == "identifier":
            rows = RowIndex(len(shapes)).with_names(shapes[name].to_list())
            if set(rows.list_names() or ()) == set(result.names or ()):
                rows.check_same_names(result.rows)


def _draw_raster(ax: Axes, labels: Array, colors: Array) -> None:
    labels = labels.squeeze() if np.ndim(labels) > 2 else labels  # a single band
    image = colors[np.asarray(labels)]
    image[np.asarray(labels) < 0] = 0
    has_coordinates = is_xarray(labels) and labels.dims[0] in labels.coords  # type: ignore[attr-defined]
    y_coordinates = np.asarray(labels[labels.dims[0]]) if has_coordinates else (1, 0)  # type: ignore[attr-defined]
    ax.imshow(image, interpolation="nearest", origin="lower" if y_coordinates[0] < y_coordinates[-1] else "upper")


def _draw_cell_boundaries(ax: Axes, labels: Array) -> None:
    """Draw a line between adjacent cells with different labels."""
    left_cells = np.argwhere(labels[:, :-1] != labels[:, 1:])[:, None, ::-1]
    upper_cells = np.argwhere(labels[:-1] != labels[1:])[:, None, ::-1]
    right_side, lower_side = np.array([[[0.5, -0.5], [0.5, 0.5]], [[-0.5, 0.5], [0.5, 0.5]]])
    _draw_boundaries(ax, [*(left_cells + right_side), *(upper_cells + lower_side)])


def _draw_regions(ax: Axes, labels: Array, shapes: Array | None, names: Sequence[str]) -> None:
    """Outline each connected cluster and, unless there are too many, write its name inside it."""
    is_named = len(names) <= _MAX_NAMED_REGIONS
    if shapes is None:
        _draw_cell_boundaries(ax, labels)
        positions = {region: _find_central_cell(labels == region) for region in range(len(names)) if is_named}
    else:
        regions = _merge_polygons(shapes, labels)
        rings = shapely.get_rings(shapely.get_parts(list(regions.values())))
        _draw_boundaries(ax, [shapely.get_coordinates(ring) for ring in rings])
        positions = {region: _find_central_point(shape) for region, shape in regions.items() if is_named}
    halo = [withStroke(linewidth=3, foreground="white")]
    for region, (x, y) in positions.items():
        text = format_label(names[region], _MAX_REGION_NAME_LENGTH)
        ax.text(x, y, text, size=8, weight="bold", ha="center", va="center", path_effects=halo, **LITERAL_TEXT)


def _merge_polygons(shapes: Array, labels: Array) -> dict[int, object]:
    """Return the union of the polygons of each cluster that has any."""
    rows = np.flatnonzero((labels >= 0) & (shapely.area(shapes) > 0))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    clusters, starts = np.unique(labels[rows], return_index=True)
    return dict(zip(clusters.tolist(), map(shapely.union_all, np.split(shapely.make_valid(shapes[rows]), starts[1:]))))


def _find_central_point(region: object) -> Array:
    """Return the point of the largest part of `region` that is farthest from its boundary."""
    parts = shapely.get_parts(shapely.get_parts(region))  # a collection may hold a multipolygon
    point: Array = shapely.get_coordinates(shapely.maximum_inscribed_circle(parts[shapely.area(parts).argmax()]))[0]
    return point


def _find_central_cell(is_member: Array) -> Array:
    """Return the x and y of the member cell that is nearest to the members' mean."""
    cells = np.argwhere(is_member)[:, ::-1]
    cell: Array = cells[np.square(cells - cells.mean(axis=0)).sum(axis=1).argmin()]
    return cell


def _draw_boundaries(ax: Axes, lines: list[Array]) -> None:
    ax.add_collection(LineCollection(lines, colors=_BOUNDARY_COLOR, linewidths=0.6), autolim=False)


def _draw_shapes(ax: Axes, shapes: Array, labels: Array, colors: Array) -> None:
    parts, shape_indices = shapely.get_parts(shapes, return_index=True)
    part_colors, dimensions = colors[labels[shape_indices]], shapely.get_dimensions(parts)
    is_drawn = ~shapely.is_empty(parts)
    is_polygon, is_line, is_point = (is_drawn & (dimensions == dimension) for dimension in (2, 1, 0))
    outline_width = 0.3 if len(parts) <= _MAX_OUTLINED_SHAPES else 0
    polygon_paths = [_build_polygon_path(polygon) for polygon in shapely.orient_polygons(parts[is_polygon])]
    ax.add_collection(
        PathCollection(polygon_paths, facecolors=part_colors[is_polygon], edgecolors="white", linewidths=outline_width)
    )
    line_paths = [Path(shapely.get_coordinates(line)) for line in parts[is_line]]
    ax.add_collection(PathCollection(line_paths, facecolors="none", edgecolors=part_colors[is_line]))
    x, y = shapely.get_coordinates(parts[is_point]).T
    ax.scatter(x, y, 16, part_colors[is_point], linewidths=0)
    ax.update_datalim(shapely.total_bounds(shapes).reshape(2, 2))
    ax.autoscale_view()


def _build_polygon_path(polygon: object) -> Path:
    rings = [Path(shapely.get_coordinates(ring), closed=True) for ring in shapely.get_rings(polygon)]
    return Path.make_compound_path(*rings)


def compute_aspect(shapes: Data, x_limits: tuple[float, float], y_limits: tuple[float, float]) -> float:
    """Return the length of a unit of y over that of x. Without a CRS, limits that fit degrees are taken as degrees."""
    if hasattr(shapes, "crs"):
        is_in_degrees = bool(shapes.crs and shapes.crs.is_geographic)
    else:
        is_in_degrees = np.abs(x_limits).max() <= 200 and np.abs(y_limits).max() <= 100
    return compute_degree_aspect(sum(y_limits) / 2) if is_in_degrees else 1.0
