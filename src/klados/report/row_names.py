"""Check that a crosstab does not disclose the row names."""

from collections import defaultdict

from klados.core.partition import Partition
from klados.errors import InputError
from klados.evaluation.description import Description


def check_row_name_disclosure(result: Partition, description: Description) -> None:
    """Raise InputError if an illustrative column of `description` has every row name among its levels."""
    levels_by_column: defaultdict[object, set[str | None]] = defaultdict(set)
    for row in description.crosstab_data.rows:
        if row.is_illustrative:
            levels_by_column[row.column].add(row.level)
    if result.names is None or not levels_by_column:
        return
    row_names = {str(name) for name in result.names if name is not None}
    for column, levels in levels_by_column.items():
        if row_names <= levels:
            raise InputError(
                f"The illustrative column {column!r} holds the row names. "
                "Leave it out, or pass row_names=True (--row-names)."
            )
