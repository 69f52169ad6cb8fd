"""The topic map: a circle for each cluster, near those with similar terms.

Two principal axes of a vocabulary separate only two or three topics, and leave the others in one point. So the clusters
are placed by stress majorization (de Leeuw, 1977), which preserves small distances too.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from klados.evaluation.terms.description import TermDescription
from klados.plot.style import LITERAL_TEXT, format_label, get_cluster_color, prepare_axes
from klados.runtime.arrays import Array

_ITERATION_COUNT = 300
_LABEL_TERM_COUNT = 2
_MAX_RADIUS = 0.6  # relative to the median distance to the nearest cluster
_FONT_SIZE = 8


def plot_topic_map(description: TermDescription, ax: Axes | None = None) -> Axes:
    """Draw the clusters that `TermStatistics.cluster_distances` covers, of which there must be at least two."""
    points = _minimize_stress(description.term_statistics.cluster_distances)
    shares = description.cluster_shares[: len(points)]
    spacing = np.median(np.sort(_compute_distances(points), axis=1)[:, 1]) or 1
    radii = _MAX_RADIUS * spacing * np.sqrt(shares / (shares.max() or 1))
    side = float(np.clip(1.55 * np.sqrt(len(points)), 3.5, 9.5))
    ax = prepare_axes(ax, side, side)
    for cluster, (x, y) in enumerate(points):
        ax.add_patch(Circle((x, y), radii[cluster], color=get_cluster_color(cluster), alpha=0.35, linewidth=0))
        terms = map(format_label, description.list_term_names(cluster)[:_LABEL_TERM_COUNT])
        options = {"ha": "center", "size": _FONT_SIZE, **LITERAL_TEXT}
        heading = format_label(description.cluster_headings[cluster], 20)
        ax.annotate(heading, (x, y), (0, 4), textcoords="offset points", va="bottom", weight="bold", **options)
        ax.annotate("\n".join(terms), (x, y), (0, 3), textcoords="offset points", va="top", **options)
    ax.set_aspect("equal")
    ax.autoscale()
    ax.set_axis_off()
    return ax


def _compute_distances(points: Array) -> Array:
    return np.asarray(np.linalg.norm(points[:, None] - points, axis=2))


def _minimize_stress(distances: Array) -> Array:
    """Return points in the plane whose distances approximate `distances`, starting from classical scaling."""
    centering = np.eye(len(distances)) - 1 / len(distances)
    values, vectors = np.linalg.eigh(-centering @ np.square(distances) @ centering / 2)
    points: Array = vectors[:, :-3:-1] * np.sqrt(abs(values[:-3:-1]))
    points += np.random.default_rng(0).normal(scale=1e-3, size=points.shape)  # separates coincident points
    for _ in range(_ITERATION_COUNT):
        current = _compute_distances(points)
        ratios = distances / np.where(current > 0, current, np.inf)
        points = (ratios.sum(axis=1)[:, None] * points - ratios @ points) / len(points)
    return points
