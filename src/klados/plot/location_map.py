"""The map of rows that were clustered by their locations, on which a factor map would rotate or fold the plane."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from klados.core.dataset import prepare_dataset
from klados.core.dissimilarity import Dissimilarity
from klados.core.inheritance import inherit_selection
from klados.core.labels import encode_labels
from klados.core.partition import Partition
from klados.data.adapters.sources import Data
from klados.data.column import Column
from klados.data.inference.context_columns import find_latitude_index
from klados.data.partitioned.partitions import is_dask
from klados.distance.metrics import geographic
from klados.methods.ordination.result import Ordination
from klados.plot.factor_map import MAX_LABELED_CENTERS, build_cluster_legend, draw_legend, draw_rows
from klados.plot.labelling import PointLabel, draw_point_labels, wrap_label
from klados.plot.style import LITERAL_TEXT, PALETTE, compute_degree_aspect, format_label, prepare_axes
from klados.runtime.arrays import Array


class Locations(NamedTuple):
    """Each row's east and north coordinates, with the names of those columns, and its cluster."""

    points: Array
    names: list[str]
    clusters: Column
    is_in_degrees: bool


def find_locations(data: Data, result: Partition) -> Locations | None:
    """Return the locations if `result` clustered two named columns under `geographic` or `euclidean`."""
    metric, schema = result.fit_parameters.metric_arguments.get("metric"), result.schema
    if metric not in (geographic.NAME, "euclidean") or isinstance(data, Ordination | Dissimilarity) or is_dask(data):
        return None
    if schema is None or schema.transform is not None or len(schema.names) != 2 or any(schema.levels):
        return None
    if metric == "euclidean" and not schema.has_column_names:
        return None
    table = prepare_dataset(data, inherit_selection(data, result)).table
    order = [1, 0] if find_latitude_index(table.names) == 0 else [0, 1]
    points = table.columns.to_float64_matrix()[:, order]
    rows, names = np.flatnonzero(np.isfinite(points).all(axis=1)), [str(table.names[index]) for index in order]
    return Locations(points[rows], names, encode_labels(result, table.rows).take(rows), metric == geographic.NAME)


def draw_location_map(locations: Locations, ax: Axes | None = None, hulls: bool = False) -> Axes:
    """Draw the rows with north up, and with one scale on both axes at the middle latitude."""
    points, clusters, aspect = locations.points, locations.clusters, 1.0
    if locations.is_in_degrees:
        points = np.column_stack([_unwrap_longitudes(points[:, 0]), points[:, 1]])
        aspect = compute_degree_aspect((points[:, 1].min() + points[:, 1].max()) / 2)
    width, height = np.ptp(points, axis=0)
    ax = prepare_axes(ax, 9, float(np.clip(1 + 7.2 * aspect * height / (width or 1), 3.6, 7.5)))
    draw_rows(ax, points, clusters, hulls)
    ax.set_aspect(aspect, "datalim")
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.set_xlabel(format_label(locations.names[0]), **LITERAL_TEXT)
    ax.set_ylabel(format_label(locations.names[1]), **LITERAL_TEXT)
    if len(clusters.levels or ()) <= len(PALETTE):  # more clusters are identified only by their labels
        draw_legend(ax, build_cluster_legend(clusters, len(points)), 1)
    draw_point_labels(ax, _list_cluster_labels(points, clusters))
    return ax


def _unwrap_longitudes(longitudes: Array) -> Array:
    """Return `longitudes` from 0 to 360 if they then span under half the globe and less than before, as in Fiji."""
    unwrapped: Array = longitudes % 360
    return unwrapped if np.ptp(unwrapped) < 180 < np.ptp(longitudes) else longitudes


def _list_cluster_labels(points: Array, clusters: Column) -> list[PointLabel]:
    """Return a label at a central row of each of the largest clusters, whose mean may lie outside a curved one."""
    names, labels = clusters.levels or (), []
    sizes = np.bincount(clusters.values)[1:]
    for cluster in np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), MAX_LABELED_CENTERS)].tolist():
        members = points[clusters.values == cluster + 1]
        x, y = members[np.hypot(*(members - np.median(members, axis=0)).T).argmin()]
        labels.append(PointLabel(wrap_label(names[cluster], 20), x, y, weight="bold", is_required=True))
    return labels
