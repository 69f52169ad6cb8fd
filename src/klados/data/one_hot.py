"""The one-hot embedding: numeric columns stay, and a categorical column becomes one indicator for each level."""

from dataclasses import dataclass

import numpy as np

from klados.data.embedding import NUMERIC
from klados.errors import check_invariant
from klados.runtime.arrays import Array, has_shape


def expand_one_hot(values: Array, columns: Array, levels: Array) -> Array:
    """Return a matrix whose column j is 1 where `values[:, columns[j]]` equals `levels[j]`, and 0 elsewhere.

    Where `levels[j]` is NaN, the source column is copied instead. NaN in `values` stays NaN. Integer `values`
    are codes only, and give a boolean matrix.
    """
    sources = values.take(columns, axis=1, mode="clip")
    is_match: Array = sources == levels
    if values.dtype.kind != "f":
        return is_match
    is_copied = np.isnan(levels)
    if np.isnan(values).any():
        is_copied = is_copied | np.isnan(sources)
    return np.where(is_copied, sources, is_match)


def find_most_frequent(counts: Array, max_count: int) -> Array:
    """Return the indices of at most `max_count` nonzero counts, largest first. The lower index wins a tie."""
    return np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), max_count)]


@dataclass(frozen=True, eq=False)
class OneHotEmbedding:
    """A fitted one-hot embedding, centred and scaled. Each attribute has one entry for each output coordinate.

    Attributes:
        column: The index of the source column.
        level: The code that the coordinate indicates, or NaN if it is the numeric value itself.
        scale: The factor applied after centring.
        mean: The mean before scaling, which is also imputed for a missing value.
    """

    column: Array
    level: Array
    scale: Array
    mean: Array

    @property
    def source_columns(self) -> Array:
        """The source column of each indicator, and `NUMERIC` for each numeric coordinate."""
        return np.where(np.isnan(self.level), NUMERIC, self.column)

    def validate_fields(self) -> None:
        width = len(self.column)
        check_invariant(has_shape(self.column, np.int64, width) and self.column.min() >= 0)
        check_invariant(all(has_shape(array, np.float64, width) for array in (self.level, self.scale, self.mean)))

    def embed_points(self, points: Array) -> Array:
        """Return the embedding of `points`."""
        expanded = expand_one_hot(unpack_bits(points), self.column, self.level)
        embedded: Array = np.nan_to_num(expanded - self.mean) * self.scale
        return embedded


def unpack_bits(points: Array) -> Array:
    """Return `points` as floats. Integer points hold binary columns packed into words."""
    if points.dtype.kind == "f":
        return points
    return np.unpackbits(np.ascontiguousarray(points).view(np.uint8), axis=1).astype(np.float64)
