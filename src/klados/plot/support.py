"""Branch support on a dendrogram."""

import numpy as np
from matplotlib.axes import Axes

from klados.methods.hierarchy.support.table import MIN_SIGNIFICANT_AU, BranchSupport
from klados.plot.style import MatplotlibOptions
lazy from klados.plot.dendrogram import DendrogramLayout

_MIN_RELIABLE_BP = 0.05  # below it, AU is extrapolated from a few resamples
SUPPORT_CAPTION = (
    f"Branch support: AU/BP in percent. Red: AU ≥ {100 * MIN_SIGNIFICANT_AU:.0f}; "
    f"open if BP < {100 * _MIN_RELIABLE_BP:.0f}."
)
_SIGNIFICANT_COLOR, _OTHER_COLOR = "#c1121f", "#444444"
_FONT_SIZE = 6.5
_LABEL_SIZE = 4.3 * _FONT_SIZE, 1.2 * _FONT_SIZE  # the width and height of "100/100", in points
_MAX_CANDIDATE_LABELS = 1000


def draw_support(
    ax: Axes, layout: DendrogramLayout, support: BranchSupport, is_horizontal: bool, size: tuple[float, float]
) -> None:
    """Mark the significant merges, and label each merge whose label overlaps no other. Higher merges take priority.

    `size` is the width and height of `ax` in points. The root is skipped, since its support is always 1.
    """
    merges = np.arange(layout.level, len(support.au) - 1)[::-1]
    merges = merges[~np.isnan(support.au[merges])]
    nodes, is_significant = merges + len(support.au) + 1, support.au[merges] >= MIN_SIGNIFICANT_AU
    points = np.column_stack([layout.positions[nodes], layout.heights[nodes]][:: 1 if is_horizontal else -1])
    is_doubtful = is_significant & (support.bp[merges] < _MIN_RELIABLE_BP)
    is_significant &= ~is_doubtful
    marker: MatplotlibOptions = {"color": _SIGNIFICANT_COLOR, "scalex": False, "scaley": False}
    if is_doubtful.any():
        ax.plot(*points[is_doubtful].T, "o", markersize=3.5, markerfacecolor="white", markeredgewidth=0.6, **marker)
    ax.plot(*points[is_significant].T, "o", markersize=2.5, **marker)
    scaled_points = ax.transLimits.transform(points) * size / _LABEL_SIZE
    # A label lies on the root's side of its merge, next to the branch.
    dx = -1 if not is_horizontal and ax.xaxis_inverted() else 1
    dy = -1 if is_horizontal and ax.yaxis_inverted() else 1
    labels, labeled_indices = support.format_labels(), list[int]()
    for index, merge in enumerate(merges[:_MAX_CANDIDATE_LABELS].tolist()):
        if (abs(scaled_points[labeled_indices] - scaled_points[index]) < 1).all(axis=1).any():
            continue
        labeled_indices.append(index)
        ax.annotate(
            labels[merge],
            tuple(points[index]),
            (2 * dx, 1.5 * dy),
            textcoords="offset points",
            size=_FONT_SIZE,
            color=_SIGNIFICANT_COLOR if is_significant[index] else _OTHER_COLOR,
            ha="left" if dx > 0 else "right",
            va="bottom" if dy > 0 else "top",
            bbox={"boxstyle": "square,pad=0", "facecolor": "white", "edgecolor": "none", "alpha": 0.7},
        )
