"""The accuracy of a typing tool by its number of columns."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from klados.plot.style import LITERAL_TEXT, NEUTRAL_COLOR, PALETTE, format_label, prepare_axes
lazy from klados.evaluation.typing_tool.result import TypingTool

_MAX_LABEL_LENGTH = 48


def plot_accuracy_curve(tool: TypingTool, ax: Axes | None) -> Axes:
    """Draw a bar for each added column, with the cumulative accuracy. The columns that `tool` omits are grey."""
    validation = tool.validation
    accuracies, errors = validation.accuracies, validation.standard_errors
    counts = np.arange(1, len(accuracies) + 1)
    ax = prepare_axes(ax, 8, 1.5 + 0.35 * len(counts))
    colors = [PALETTE[0] if count <= len(tool.columns) else "#bbbbbb" for count in counts]
    bars = ax.barh(counts, accuracies, 0.65, xerr=errors, color=colors, ecolor=NEUTRAL_COLOR)
    ax.bar_label(bars, [f"{accuracy:.1%}" for accuracy in accuracies], padding=4, fontsize=9)
    ax.axvline(tool.baseline, color=PALETTE[5], linestyle="dashed", linewidth=1)
    ax.annotate(
        f"Largest cluster: {tool.baseline:.0%}",
        (tool.baseline, 0.1),
        (0, 3),
        textcoords="offset points",
        ha="center",
        color=PALETTE[5],
        fontsize=9,
        annotation_clip=False,
    )
    labels = [
        f"{count}. {format_label(heading, _MAX_LABEL_LENGTH)}" for count, heading in enumerate(validation.headings, 1)
    ]
    ax.set_yticks(counts, labels, fontsize=9, **LITERAL_TEXT)
    ax.set_xticks(np.linspace(0, 1, 6))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlim=(0, 1.12), ylim=(len(counts) + 0.6, 0.1), ylabel="Added column")
    legend = " (grey: not used)" if len(tool.columns) < len(counts) else ""
    ax.set_xlabel(f"Cross-validated accuracy ± standard error{legend}")
    return ax
