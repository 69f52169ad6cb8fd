"""Save plots to files, for callers without a display."""

import warnings
from pathlib import Path
from typing import IO

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from klados.plot.style import create_figure

DOTS_PER_INCH = 150


def save_plot(ax: Axes, target: Path | IO[bytes], file_format: str) -> None:
    figure = ax.figure.figure  # the root figure, even if ax is in a subfigure
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(target, format=file_format, dpi=DOTS_PER_INCH, bbox_inches="tight")
    plt.close(figure)


def create_stacked_axes(axes_count: int) -> list[Axes]:
    return list(create_figure(8, 3.2 * axes_count).subplots(axes_count, squeeze=False).flat)
