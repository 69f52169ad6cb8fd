"""`indval`: the species that indicate each cluster."""

from collections.abc import Hashable

import numpy as np

from klados.core.dataset import prepare_dataset
from klados.core.inheritance import inherit_selection
from klados.core.labels import Labels, resolve_label_column
from klados.data.adapters.sources import Data
from klados.data.column import to_object_array
from klados.data.column_selection import ColumnSelection
from klados.data.inference.selection import Names, Types
from klados.data.rows import Frame
from klados.data.weights import Weights
from klados.errors import validate_integer
from klados.evaluation.abundances import Abundances
from klados.evaluation.indicator_species import DEFAULT_PERMUTATIONS, compute_indicator_values


def indval(
    counts: Data,
    labels: Labels,
    *,
    permutations: int = DEFAULT_PERMUTATIONS,
    seed: int = 0,
    weights: Weights = None,
    columns: Names = None,
    ignore: Names = None,
    id: Hashable | None = None,
    types: Types = None,
) -> Frame:
    """Find the species that are both specific to a cluster and frequent in it (Dufrêne and Legendre, 1997).

    Args:
        counts: A table or a sparse matrix of abundances or presences, with a column for each species.
        labels: A clustering, a label for each row, or the name of a column. Rows with −1 or no label are excluded.
        permutations: The number of label permutations for the test.
        seed: The same seed gives the same p-values.
        weights: Row weights, or the name of their column. False means no weights. By default, those of a clustering.
        columns: The species. By default, those used in the clustering, or else all.
        ignore: Columns to exclude.
        id: The column of row names, or False to disable the automatic exclusion of columns.
        types: `"cover"` reads Braun-Blanquet codes, and takes a blank as absent. By default, those of a clustering.

    Returns:
        A table with a row for each cluster and species, sorted by cluster and then by descending `indval`, which is
        `specificity` times `fidelity`, from 0 to 1. `p_value` is the fraction of permutations in which the species has
        at least that value in some cluster, and `is_best` marks the cluster in which its `indval` is highest.

    Examples:
        >>> indicators = kl.indval({"reed": [5, 3, 0, 0], "oak": [0, 1, 2, 1]}, ["wet", "wet", "dry", "dry"])
        >>> indicators.filter("is_best").select("cluster", "species", "indval").rows()
        [('dry', 'oak', 0.75), ('wet', 'reed', 1.0)]
    """
    permutations, seed = validate_integer("permutations", permutations, 0), validate_integer("seed", seed, 0)
    labels, selection = resolve_label_column(counts, labels, ColumnSelection(columns, ignore, id, types, weights))
    table = prepare_dataset(counts, inherit_selection(counts, labels, selection)).table
    abundances = Abundances.from_table(table, labels)
    abundances.check_cluster_count()
    indicators, p_values = compute_indicator_values(abundances, permutations, seed)

    cluster = np.arange(len(abundances.clusters)).repeat(len(table.names))
    species = np.argsort(-indicators.value, axis=1, kind="stable").ravel()
    statistics = {
        "indval": indicators.value,
        "p_value": p_values,
        **indicators._asdict(),
        "is_best": indicators.is_best,
    }
    names = {"cluster": to_object_array(abundances.clusters)[cluster], "species": to_object_array(table.names)[species]}
    return table.rows.build_frame(names | {name: matrix[cluster, species] for name, matrix in statistics.items()})
