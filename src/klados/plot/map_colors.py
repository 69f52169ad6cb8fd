"""The colours of a map: from a user's colour map, and different for neighbours."""

from collections.abc import Sequence
from itertools import chain, count

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, ListedColormap, hsv_to_rgb, to_hex
from matplotlib.typing import ColorType

from klados.errors import InputError
from klados.runtime.arrays import Array

type ColormapArgument = str | Colormap | Sequence[ColorType]

MAX_QUALITATIVE_COLORS = 20  # that of matplotlib's largest qualitative colour map
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def sample_colormap(cmap: ColormapArgument, k: int) -> list[str]:
    """Return `k` colours: spread over a continuous `cmap`, or those of a list or a qualitative one in a cycle."""
    try:
        colormap = colormaps[cmap] if isinstance(cmap, str) else cmap
        if not isinstance(colormap, Colormap):
            colors = [to_hex(color) for color in colormap]
        elif isinstance(colormap, ListedColormap) and colormap.N <= MAX_QUALITATIVE_COLORS:
            colors = [to_hex(color) for color in colormap(np.arange(colormap.N))]
        else:
            colors = [to_hex(color) for color in colormap(np.linspace(0.08, 0.96, k))]
        return [colors[cluster % len(colors)] for cluster in range(k)]
    except KeyError, ValueError, TypeError, ZeroDivisionError:
        raise InputError(
            f"cmap must be a matplotlib colour map, such as 'YlOrRd', or a list of colours, got {cmap!r}."
        ) from None


def separate_neighbor_colors(colors: Sequence[str], cluster_pairs: Array) -> list[str]:
    """Return `colors`, changed where a cluster has the colour of an earlier one that `cluster_pairs` links it to.

    Such a cluster takes the first of `colors` that none of its neighbours has, or else a new one.
    """
    pairs = np.unique(cluster_pairs[(cluster_pairs >= 0).all(axis=1)], axis=0)
    neighbors: list[list[int]] = [[] for _ in colors]
    for first, second in pairs[pairs[:, 0] != pairs[:, 1]].tolist():
        neighbors[first].append(second)
        neighbors[second].append(first)
    separated, palette = list(colors), list(dict.fromkeys(colors))
    for cluster, adjacent_clusters in enumerate(neighbors):
        if any(other < cluster and separated[other] == separated[cluster] for other in adjacent_clusters):
            used_colors = {separated[other] for other in adjacent_clusters}
            candidates = chain(palette, map(_generate_color, count()))
            separated[cluster] = next(color for color in candidates if color not in used_colors)
    return separated


def _generate_color(index: int) -> str:
    """Return a light colour, whose hue is far from those of the previous indices."""
    return to_hex(tuple(hsv_to_rgb((index * _GOLDEN_RATIO % 1, 0.3 + 0.4 * (index * 2**0.5 % 1), 0.95))))
