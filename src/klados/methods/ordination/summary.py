"""The summary of an ordination: its eigenvalues, the variables at the ends of each axis, and warnings."""

import numpy as np

from klados.core.summary import Summary, SummaryColumn, SummaryTable, TextSection, format_percentages, format_value
from klados.errors import format_count, format_list
from klados.methods.ordination.eigen import format_axis_count
from klados.methods.ordination.placement import ACTIVE, EXCLUDED, ILLUSTRATIVE, VariableCoordinates
from klados.methods.ordination.projection import TITLES, Projection
from klados.runtime.arrays import Array

_MIN_LISTED_AXES = 10
_MAX_DESCRIBED_AXES = 5
_VARIABLES_PER_END = 4
_MIN_COS2 = 0.02  # for an illustrative column to be named


def summarize_ordination(
    projection: Projection, row_count: int, missing_count: int, benzecri_shares: Array | None
) -> Summary:
    variables, eigenvalues = projection.variables, projection.eigenvalues
    notes = [] if projection.metric is None else [f"Metric: {projection.metric.name}"]
    notes += [] if projection.source is None else projection.source.format_notes()
    if missing_count:
        notes.append(f"{format_count(missing_count, 'missing number')} taken as the column's mean")
    if (variables.role == EXCLUDED).any():
        notes.append(
            f"Levels left out of the axes: {format_list(variables.take(variables.role == EXCLUDED).format_labels())}"
        )
    notes += _list_rare_level_notes(variables)
    if eigenvalues[-1] < 0:
        negative = format_count(int(np.count_nonzero(eigenvalues < 0)), "negative eigenvalue")
        notes.append(
            f"The dissimilarities are not Euclidean: {negative}, down to {format_value(eigenvalues[-1], 3)}, not used"
        )

    elif projection.is_from_matrix and not np.isclose(eigenvalues.sum(), projection.total_inertia):
        notes.append("Only the kept eigenvalues are computed, so shares are of the sum of all, with any negative ones")
    listed_eigenvalues = eigenvalues[eigenvalues > 0][: max(projection.n_axes, _MIN_LISTED_AXES)]
    shares = listed_eigenvalues / projection.total_inertia
    table: dict[str, SummaryColumn] = {
        "axis": np.arange(1, len(listed_eigenvalues) + 1),
        "eigenvalue": [format_value(value, 4) for value in listed_eigenvalues],
    }
    table |= {"share": format_percentages(shares), "cumulative": format_percentages(np.cumsum(shares))}
    if benzecri_shares is not None:
        table["Benzécri's share"] = format_percentages(benzecri_shares[: len(listed_eigenvalues)])
    sections = [_describe_axis(variables, axis) for axis in range(min(projection.n_axes, _MAX_DESCRIBED_AXES))]
    rows, axes = format_count(row_count, "row"), format_axis_count(projection.n_axes)
    title = f"{TITLES[projection.method]} of {rows}, with {axes} kept"
    return Summary(title, notes, [SummaryTable("", table), *(section for section in sections if section.lines)])


def _list_rare_level_notes(variables: VariableCoordinates) -> list[str]:
    """Return notes on rare levels. A level's weight is inverse to its frequency, so a few rows can dominate an axis."""
    rare = variables.select_rare_levels()
    if not len(rare.share):
        return []
    rare = rare.take(np.argsort(-rare.contributions.max(axis=1), kind="stable"))
    level_texts = [f"{label} ({share:.1%})" for label, share in zip(rare.format_labels(), rare.share)]
    notes = [f"Rare levels, the most influential first: {format_list(level_texts)}"]
    return notes + variables.format_rare_level_notes()


def _describe_axis(variables: VariableCoordinates, axis: int) -> TextSection:
    """List the variables at each end of `axis`: active ones of above-average contribution, and illustrative ones."""
    contributions, cos2 = variables.contributions[:, axis], variables.cos2[:, axis]
    is_active = variables.role == ACTIVE
    groups = [
        ("", is_active & (contributions >= 0.999 / max(is_active.sum(), 1)), contributions),
        ("illustrative, " if is_active.any() else "", (variables.role == ILLUSTRATIVE) & (cos2 > _MIN_COS2), cos2),
    ]
    lines = []
    for prefix, is_selected, strength in groups:
        for end, sign in ("high", 1), ("low", -1):
            entries = np.flatnonzero(is_selected & (sign * variables.coordinates[:, axis] > 0))
            strongest = entries[np.argsort(-strength[entries], kind="stable")][:_VARIABLES_PER_END]
            if len(strongest):
                lines.append(f"{prefix}{end} end: {'; '.join(variables.take(strongest).format_labels())}")
    return TextSection(f"Axis {axis + 1}", lines)
