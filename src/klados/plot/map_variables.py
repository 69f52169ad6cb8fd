"""The variables of a factor map: an arrow for each number, and a marker for each level."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from klados.core.summary import format_p_value
from klados.errors import validate_integer
from klados.evaluation.batteries import split_stems
from klados.methods.ordination.environment import SIGNIFICANCE_LEVEL, EnvironmentFit, EnvironmentVariable
from klados.methods.ordination.placement import ACTIVE, ILLUSTRATIVE, VariableCoordinates
from klados.methods.ordination.projection import Projection
from klados.plot.labelling import PointLabel, wrap_label
from klados.runtime.arrays import Array

type LegendEntry = tuple[Line2D | None, str]  # a heading has no handle

_MAX_ACTIVE_ARROWS = 12
_MAX_UNFILTERED_VARIABLES = 10
_MIN_STEM_LENGTH = 20  # characters; a shorter stem stays in each label
_MAX_CENTROID_TEXT_LENGTH = 250  # characters in all; with more, the labels would hide the rows
_MIN_RELATIVE_STRENGTH = 0.03  # relative to the strongest variable; weaker ones are uninformative in this plane


class VariableStyle(NamedTuple):
    color: str
    marker: str
    line_width: float = 0.8
    line_style: Literal["-", "--"] = "-"
    font_style: str = "normal"
    font_weight: str = "normal"
    is_required: bool = True

    def create_line(self, is_arrow: bool) -> Line2D:
        if is_arrow:
            return Line2D([], [], color=self.color, linewidth=self.line_width, linestyle=self.line_style)
        return Line2D([], [], color=self.color, marker=self.marker, markersize=5.5, mec="white", mew=0.5, ls="none")


_ACTIVE_STYLE = VariableStyle("#222222", "^", is_required=False)
_BACKGROUND_STYLE = VariableStyle("#707070", "^", 0.5, font_style="italic", is_required=False)
_ILLUSTRATIVE_STYLE = VariableStyle("#8a3b00", "s", 1.0, "--", "italic")
_SIGNIFICANT_STYLE = VariableStyle("#14306b", "D", 1.4, font_weight="bold")
_INSIGNIFICANT_STYLE = VariableStyle("#6478a3", "d", 0.9, "--")


class VariableMark(NamedTuple):
    text: str
    position: Array
    is_arrow: bool
    style: VariableStyle
    footnote: str = ""  # the stem of its battery, which the legend shows once
    is_reversed: bool = False  # whether it points to the lowest score, which is a rating's positive end

    def build_label(self) -> PointLabel:
        style, (x, y) = self.style, self.position
        return PointLabel(
            wrap_label(self.text), x, y, style.color, style.font_style, style.font_weight, style.is_required
        )

    def draw(self, ax: Axes) -> None:
        """Draw the marker or the arrow. `add_line` keeps the limits for which the labels were placed."""
        style, line = self.style, self.style.create_line(self.is_arrow)
        line.set(data=np.outer(self.position, (0, 1) if self.is_arrow else 1), zorder=4)
        ax.add_line(line)
        if not self.is_arrow:
            return
        # The head is separate from the shaft, whose dashes would break up its outline.
        head = {"arrowstyle": "-|>", "color": style.color, "linewidth": 0, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tuple(self.position), (0, 0), arrowprops=head, zorder=4)


def build_column_marks(
    projection: Projection, plane: list[int], max_active: int, omitted_column: Hashable, is_background: bool
) -> list[VariableMark]:
    """Return marks for all illustrative columns but `omitted_column`, and for the strongest active ones.

    With `is_background`, the active columns are drawn faintly.
    """
    variables, source = projection.variables, projection.source
    # PCoA places its own columns as if they were illustrative.
    source_names = set(() if source is None else source.names)
    is_illustrative = (variables.role == ILLUSTRATIVE) & np.array(
        [name not in source_names for name in variables.column], bool
    )
    if (variables.role == ACTIVE).any():
        strength = variables.contributions[:, plane] @ projection.eigenvalues[plane] * (variables.role == ACTIVE)
    else:
        strength = variables.cos2[:, plane].sum(axis=1) * ~is_illustrative
    illustrative = [entry for entry in np.flatnonzero(is_illustrative) if variables.column[entry] != omitted_column]
    active = _select_strongest(variables, strength, validate_integer("n_labels", max_active, 0))

    selected = variables.take(np.array([*illustrative, *active], int))
    titles, footnotes = _shorten_titles(
        {**({} if source is None else source.roles.titles), **projection.illustrative_titles}, selected.column
    )
    active_style = _BACKGROUND_STYLE if is_background else _ACTIVE_STYLE
    styles = [_ILLUSTRATIVE_STYLE] * len(illustrative) + [active_style] * len(active)
    is_arrow = np.isnan(selected.share).tolist()
    texts, positions = selected.format_labels(titles), selected.coordinates[:, plane]
    marks = list(map(VariableMark, texts, positions, is_arrow, styles, footnotes))
    scales = {**({} if source is None else source.rating_scales), **projection.illustrative_scales}
    return [
        mark._replace(position=-mark.position, is_reversed=True)
        if mark.is_arrow and name in scales and scales[name].is_descending
        else mark
        for name, mark in zip(selected.column, marks)
    ]


def _shorten_titles(titles: Mapping[Hashable, str], names: Array) -> tuple[dict[Hashable, str], list[str]]:
    """Return `titles` with a footnote number in place of each long shared stem, and the footnote of each of `names`."""
    splits = dict(zip(titles, split_stems(list(titles.values()))))
    short_titles, footnotes, numbers = dict(titles), [""] * len(names), dict[str, int]()
    for index, name in enumerate(names):
        if name in splits and len(stem := splits[name].stem) >= _MIN_STEM_LENGTH:
            number = numbers.setdefault(stem, len(numbers) + 1)
            short_titles[name], footnotes[index] = f"[{number}] {splits[name].item}", f"[{number}] {stem}"
    return short_titles, footnotes


def _select_strongest(variables: VariableCoordinates, strength: Array, max_count: int) -> Array:
    entries = np.flatnonzero(strength > _MIN_RELATIVE_STRENGTH * strength.max(initial=0))
    ranked: Array = entries[np.argsort(-strength[entries], kind="stable")]
    is_arrow = np.isnan(variables.share[ranked])
    return ranked[~is_arrow | (np.cumsum(is_arrow) <= _MAX_ACTIVE_ARROWS)][:max_count]


def build_environment_marks(fit: EnvironmentFit) -> list[VariableMark]:
    """Return an arrow of length r for each number, and the centroid of each level."""
    return [mark for variable in _select_drawn_variables(fit) for mark in _build_variable_marks(variable)]


def _build_variable_marks(variable: EnvironmentVariable) -> list[VariableMark]:
    style = _get_environment_style(variable)
    if variable.direction is not None:
        return [VariableMark(variable.label, variable.direction * np.sqrt(variable.r2), True, style)]
    return [
        VariableMark(f"{variable.label}: {level}", position, False, style) for level, position, _ in variable.centroids
    ]


def _select_drawn_variables(fit: EnvironmentFit) -> list[EnvironmentVariable]:
    """Return the numbers, and by descending r² the categories whose labels fit. A sole variable is always drawn.

    Of many tested variables, only the significant ones are drawn.
    """
    variables, remaining_length = [], _MAX_CENTROID_TEXT_LENGTH
    is_crowded = len(fit.variables) > _MAX_UNFILTERED_VARIABLES and any(item.is_significant for item in fit.variables)
    for variable in fit.variables:
        if is_crowded and not variable.is_significant:
            continue
        length = sum(len(mark.text) for mark in _build_variable_marks(variable) if not mark.is_arrow)
        if len(fit.variables) == 1 or length <= remaining_length:
            variables.append(variable)
            remaining_length -= length
    return variables


def _get_environment_style(variable: EnvironmentVariable) -> VariableStyle:
    return _SIGNIFICANT_STYLE if variable.is_significant else _INSIGNIFICANT_STYLE


def scale_arrows(marks: Sequence[VariableMark], length: float) -> list[VariableMark]:
    """Scale the arrows among `marks`, which convey only direction and relative length, so the longest has `length`."""
    factor = length / (max((np.hypot(*mark.position) for mark in marks if mark.is_arrow), default=0) or 1)
    return [mark._replace(position=mark.position * factor) if mark.is_arrow else mark for mark in marks]


def build_column_legend(marks: Sequence[VariableMark]) -> list[LegendEntry]:
    """Return the legend to the styles of `marks`, unless all are plain, and to their footnotes."""
    kinds = dict.fromkeys((mark.style, mark.is_arrow) for mark in reversed(marks))
    entries: list[LegendEntry] = [
        (style.create_line(is_arrow), "illustrative" if style == _ILLUSTRATIVE_STYLE else "used for the axes")
        for style, is_arrow in kinds
    ]
    entries = entries if any(style != _ACTIVE_STYLE for style, _ in kinds) else []
    footnotes = dict.fromkeys(mark.footnote for mark in marks if mark.footnote)
    if any(mark.is_reversed for mark in marks):
        footnotes["A rating's arrow points to the positive end of its scale"] = None
    entries += [(Line2D([], [], visible=False), wrap_label(footnote)) for footnote in footnotes]
    return [(None, "Columns"), *entries] if entries else []


def build_environment_legend(fit: EnvironmentFit) -> list[LegendEntry]:
    """Return each variable's r² and p-value, the significant ones first."""
    drawn_names = {variable.name for variable in _select_drawn_variables(fit)}
    significant: list[LegendEntry] = [(None, "Environment (r², p)")]
    insignificant: list[LegendEntry] = [(None, f"With p > {SIGNIFICANCE_LEVEL}")]
    omitted: list[LegendEntry] = [(None, "Not drawn")]
    for variable in fit.variables:
        text = f"{wrap_label(variable.label)} ({variable.r2:.2f}, {format_p_value(variable.p_value)})"
        if variable.name in drawn_names:
            handle = _get_environment_style(variable).create_line(variable.direction is not None)
            (significant if variable.is_significant else insignificant).append((handle, text))
        else:
            omitted.append((Line2D([], [], visible=False), text))
    return significant + [entry for group in (insignificant, omitted) if len(group) > 1 for entry in group]
