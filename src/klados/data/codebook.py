"""The column metadata that a file declares."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

type ColumnName = Any  # any hashable; `Mapping` is invariant in its keys, so `Hashable` would reject `str` keys


@dataclass(frozen=True)
class Codebook:
    """The `codebook` attribute of a frame from `read`.

    Attributes:
        titles: Each column's question text or variable label, where it has one.
        index_columns: The columns that were a pandas index. They name the rows.
        missing_codes: The codes that were declared missing in each column, which a model also applies to new rows.
        ambiguities: The reason why a column's text is ambiguous. Using such a column raises InputError.
        error_columns: The columns whose nulls stand for error values, and so not for unchecked checkboxes.
        weight_columns: The columns that the file declares to be row weights.
        level_codes: The code of each value label, or NaN for a non-answer, for ratings and for models fitted on codes.
    """

    titles: Mapping[ColumnName, str] = field(default_factory=dict)
    index_columns: Collection[Hashable] = ()
    missing_codes: Mapping[ColumnName, tuple[Hashable, ...]] = field(default_factory=dict)
    ambiguities: Mapping[ColumnName, str] = field(default_factory=dict)
    error_columns: Collection[Hashable] = ()
    weight_columns: Collection[Hashable] = ()
    level_codes: Mapping[ColumnName, Mapping[str, float]] = field(default_factory=dict)


EMPTY_CODEBOOK = Codebook()


def get_codebook(data: object) -> Codebook:
    """Return the codebook of `data`, or an empty one."""
    codebook = getattr(data, "codebook", None)
    return codebook if isinstance(codebook, Codebook) else EMPTY_CODEBOOK
