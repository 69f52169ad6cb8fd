"""`feature_names`: the names of a sparse matrix's columns, such as the vocabulary of a document-term matrix."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Set

import numpy as np

from klados.data.adapters.sparse import SparseBlock
from klados.data.column import to_object_array
from klados.data.table import Table
from klados.errors import InputError, format_count
from klados.runtime.arrays import Array

type FeatureNames = Iterable[Hashable] | Mapping[str, int] | None


def check_no_feature_names(feature_names: FeatureNames) -> None:
    """Raise InputError if `feature_names` is given. Call it where the data is not sparse."""
    if feature_names is not None:
        raise InputError("feature_names needs a sparse matrix. Pass scipy.sparse.csr_array(data), or leave it out.")


def resolve_feature_names(feature_names: FeatureNames, table: Table) -> Array:
    """Return a name for each column of the sparse `table`, by default its index. A mapping is from name to index."""
    assert isinstance(table.columns, SparseBlock)
    column_count = len(table.names)
    if feature_names is None:
        return np.arange(column_count).astype(object)
    if isinstance(feature_names, str | Set) or not isinstance(feature_names, Iterable):
        raise InputError(
            f"feature_names must list the columns' names in order, but is a {type(feature_names).__name__}. "
            "Pass a list, such as vectorizer.get_feature_names_out()."
        )
    if isinstance(feature_names, Mapping):
        if set(feature_names.values()) != set(range(column_count)):
            raise InputError(f"feature_names must map a name to each column index from 0 to {column_count - 1:,}.")
        feature_names = sorted(feature_names, key=feature_names.__getitem__)
    names = list(map(str, feature_names))
    if len(names) != column_count:
        raise InputError(
            f"feature_names has {format_count(len(names), 'name')}, but the matrix has "
            f"{format_count(column_count, 'column')}. Give one for each."
        )
    if len(set(names)) < column_count:
        raise InputError(f"feature_names repeats {Counter(names).most_common(1)[0][0]!r}. Give each column its own.")
    return to_object_array(names)
