"""The column that only some results add to a report's table of sizes."""

from klados.core.partition import Partition
from klados.core.summary import format_value
from klados.methods.breaks.result import Breaks
from klados.methods.hierarchy.cut import Cut
from klados.methods.segmentation.result import Runs
from klados.runtime.arrays import Array


def format_cluster_details(result: Partition) -> tuple[str, list[str]]:
    """Return a heading and a cell for each cluster: its total size, its range or its span. Else they are empty."""
    match result:
        case Cut() if result.totals is not None and result.rule is not None:
            return f"Total {result.rule['size_weights'] or 'size'}", _format_totals(result.totals)
        case Breaks():
            return "Range", result.legend()
        case Runs():
            firsts, lasts = map(result.rows.get_names_or_indices, (result.starts, result.ends - 1))
            return "From – to", [f"{first} – {last}" for first, last in zip(firsts, lasts)]
    return "", [""] * result.k


def _format_totals(totals: Array) -> list[str]:
    """Return `totals` with thousands separators, and without fractions if the smallest has four digits."""
    return [f"{total:,.0f}" if totals.min() >= 1000 else format_value(total) for total in totals.tolist()]
