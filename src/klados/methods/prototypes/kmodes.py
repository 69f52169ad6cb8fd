"""`kmodes` and `kprototypes`: clusters around centres, for categorical and mixed tables."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import cast

from klados.core.dataset import Dataset, PartitionedDataset, prepare_dataset
from klados.core.partition import DEFAULT_MAX_K
from klados.data.adapters.sources import Data
from klados.data.column_selection import ColumnSelection
from klados.data.inference.selection import Names, Types
from klados.data.transform_selection import Transforms
from klados.data.weights import WeightKind, Weights, record_weight_kind, resolve_weight_kind
from klados.errors import InputError, resolve_option, validate_integer
from klados.methods.breaks.binning import bin_continuous_columns
from klados.methods.prototypes import initialization
from klados.methods.prototypes.cost import CostOptions
from klados.methods.prototypes.result import Prototypes
from klados.methods.prototypes.search import ALGORITHMS, SearchOptions
from klados.methods.prototypes.solver import InMemorySolver, Solver, encode_initial_centers
from klados.methods.prototypes.sparse.cost import resolve_spherical
from klados.methods.prototypes.sparse.solver import SparseSolver
from klados.runtime.jobs import reuse_workers
lazy from klados.data.partitioned.dask_partitions import DaskPartitions
lazy from klados.methods.prototypes.dask_driver import DaskSolver


def kmodes(
    data: Data,
    k: int | None = None,
    *,
    weights: Weights = None,
    weight_kind: str | None = None,
    missing: str = "skip",
    init: Data = None,
    algorithm: str = "transfers",
    n_init: int | None = None,
    seed: int | None = 0,
    max_k: int = DEFAULT_MAX_K,
    max_iter: int = 1000,
    n_bins: int | None = 3,
    column_weights: Weights = None,
    columns: Names = None,
    ignore: Names = None,
    id: Hashable | None = None,
    types: Types = None,
    center_ratings: bool = False,
) -> Prototypes:
    """Cluster rows around k modes, treating every column as nominal (Huang, 1998).

    Args:
        data: An array, nested lists, or a pandas, polars, Arrow or Dask table. On an `Ordination`, this is k-means.
        k: The number of clusters. If None, it is selected automatically.
        weights: Row weights, or the name of their column. An integer weight is equivalent to repeating its row.
        weight_kind: `"frequency"` or `"survey"`, for the selection of k and `is_clear`. By default it is inferred.
        missing: `"skip"` ignores a missing category, and `"level"` treats it as a separate level.
        init: `"k-means++"` (the default), `"first"`, `"random"`, `"huang"`, `"cao"`, or a table of centres.
        algorithm: `"transfers"` (batch passes, then single-row transfers), `"batch"`, or `"online"`.
        n_init: The number of starts. By default 10, which a swap search follows
            unless `init` or `algorithm` is given.
        seed: The same seed gives the same labels. None uses a random seed.
        max_k: The largest k to suggest.
        max_iter: The maximum number of passes over the rows, for each start.
        n_bins: Continuous values rarely match, so a non-integer column with over 20 distinct values is first binned
            into this many classes by natural breaks. With None, or a type for the column, each value is a level.
        column_weights: A weight for each column, or a mapping from column names to weights.
        columns: The columns to use. By default, all except identifier and metadata columns.
        ignore: Columns to exclude.
        id: The column of row names, or False to disable the automatic exclusion of columns.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.
        center_ratings: Remove each row's mean from its ratings, so that response styles do not form clusters.

    Returns:
        The clusters, numbered by decreasing size.

    Examples:
        >>> kl.kmodes([["a", "x"], ["a", "y"], ["a", "x"], ["b", "z"]], 2).centers.rows()
        [('a', 'x'), ('b', 'z')]
    """
    selection = ColumnSelection(columns, ignore, id, types, weights, center_ratings=center_ratings, labels_ratings=True)
    dataset = prepare_dataset(data, selection)
    search_arguments = SearchArguments(init, algorithm, n_init, max_iter, seed)
    keeps_numbers = dataset.transform is not None  # ordination coordinates are numeric, so their centres are means
    dataset = dataset if keeps_numbers else bin_continuous_columns(dataset, n_bins, types)
    return _fit_prototypes(
        dataset, k, max_k, CostOptions(keeps_numbers, missing, column_weights), search_arguments, weight_kind
    )


def kprototypes(
    data: Data,
    k: int | None = None,
    *,
    gamma: float | str | None = None,
    standardize: bool = True,
    transforms: Transforms = "auto",
    spherical: bool | None = None,
    weights: Weights = None,
    weight_kind: str | None = None,
    missing: str = "skip",
    init: Data = None,
    algorithm: str = "transfers",
    n_init: int | None = None,
    seed: int | None = 0,
    max_k: int = DEFAULT_MAX_K,
    max_iter: int = 1000,
    column_weights: Weights = None,
    columns: Names = None,
    ignore: Names = None,
    id: Hashable | None = None,
    types: Types = None,
    center_ratings: bool = False,
) -> Prototypes:
    """Cluster rows around k centres that hold means for numeric columns and modes for the others (Huang, 1998).

    The cost of a row is its squared distance over the numeric columns, plus `gamma` for each mismatch.

    Args:
        data: An array, nested lists, or a pandas, polars, Arrow or Dask table, an `Ordination`, or a sparse matrix.
        k: The number of clusters. If None, it is selected automatically.
        weights: Row weights, or the name of their column. An integer weight is equivalent to repeating its row.
        weight_kind: `"frequency"` or `"survey"`, for the selection of k and `is_clear`. By default it is inferred.
        missing: `"skip"` ignores a missing category, and `"level"` treats it as a separate level.
        init: `"k-means++"` (the default), `"first"`, `"random"`, `"huang"`, `"cao"`, or a table of centres.
            `"coreset"` ranks the starts of `"k-means++"` on a weighted sample, which is faster on a large table.
        algorithm: `"transfers"` (batch passes, then single-row transfers), `"batch"`, or `"online"`.
        n_init: The number of starts. By default 10, which a swap search follows
            unless `init` or `algorithm` is given. A large table of many numeric columns gets one start by default.
        seed: The same seed gives the same labels. None uses a random seed.
        max_k: The largest k to suggest.
        max_iter: The maximum number of passes over the rows, for each start.
        gamma: The cost of a mismatch. By default 1, or `"balanced"` without `standardize`, which equates the mean
            costs of categorical and numeric columns.
        standardize: Divide each numeric column by its standard deviation, so that its unit does not matter. The
            columns of a sparse matrix or an `Ordination` share a unit, and are never divided.
        spherical: For a sparse matrix: scale each row and centre to length 1, so that only the cosine matters. By
            default True if the values are counts, or the rows have length 1 as in TF-IDF.
        transforms: `"auto"` takes the logarithm of a strongly skewed column, pulls in far outliers, and weighs a rare
            flag as a category. It needs column names and `standardize`. Or None, `"log"`, `"log1p"`,
            `"rank"`, or a mapping from column names to these. Or a row transform: `"row_z"`, or `"hellinger"` and
            `"azimuthal"`, which `"auto"` selects for species and for locations.
        column_weights: A weight for each column, or a mapping from column names to weights.
        columns: The columns to use. By default, all except identifier and metadata columns.
        ignore: Columns to exclude.
        id: The column of row names, or False to disable the automatic exclusion of columns.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.
        center_ratings: Remove each row's mean from its ratings, so that response styles do not form clusters.

    Returns:
        The clusters, numbered by decreasing size.

    Examples:
        >>> kl.kprototypes([[1, "a"], [3, "a"], [20, "b"]], 2).labels
        array([0, 0, 1])
    """
    dataset = prepare_dataset(data, ColumnSelection(columns, ignore, id, types, weights, center_ratings=center_ratings))
    search_arguments = SearchArguments(init, algorithm, n_init, max_iter, seed)
    options = CostOptions(True, missing, column_weights, gamma, standardize, transforms=transforms)
    if dataset.kind == "sparse":
        options = options._replace(standardize=False, normalize_rows=resolve_spherical(spherical, dataset.table))
    elif spherical:
        raise InputError("spherical=True needs a sparse matrix. Pass scipy.sparse.csr_array(data), or leave it out.")
    return _fit_prototypes(dataset, k, max_k, options, search_arguments, weight_kind)


def all_modes(data: Data, **options: object) -> Iterator[tuple[Hashable, ...]]:
    """List every mode of a set of rows.

    Args:
        data: An array, nested lists, or a pandas, polars, Arrow or Dask table.
        **options: Arguments of `kmodes`, such as `weights` and `columns`.

    Returns:
        An iterator over the modes, since ties can make their number exponential.

    Examples:
        >>> list(kl.all_modes([["a", "x"], ["a", "y"]]))
        [('a', 'x'), ('a', 'y')]
    """
    return cast(Callable[..., Prototypes], kmodes)(data, 1, **options).all_modes(0)


@dataclass(frozen=True)
class SearchArguments:
    """The arguments that control the search, before validation."""

    init: Data
    algorithm: str
    n_init: int | None
    max_iter: int
    seed: int | None

    def resolve_options(self) -> SearchOptions:
        algorithm = resolve_option("algorithm", self.algorithm, ALGORITHMS)
        init_names = {name: name for name in initialization.INITIALIZERS}
        init = resolve_option("init", self.init if isinstance(self.init, str) else "k-means++", init_names)
        return SearchOptions(
            start=initialization.INITIALIZERS[init],
            algorithm=algorithm,
            n_init=None if self.n_init is None else validate_integer("n_init", self.n_init),
            swaps=self.init is None and self.n_init is None and algorithm == "transfers",
            max_iter=validate_integer("max_iter", self.max_iter),
            seed=None if self.seed is None else validate_integer("seed", self.seed, 0),
            uses_coreset=init == "coreset",
        )


@reuse_workers()
def _fit_prototypes(
    dataset: Dataset,
    k: int | None,
    max_k: int,
    options: CostOptions,
    search_arguments: SearchArguments,
    weight_kind: str | None,
) -> Prototypes:
    k, max_k = None if k is None else validate_integer("k", k), validate_integer("max_k", max_k)
    options = options if dataset.transform is None else options._replace(standardize=False)
    search_options = search_arguments.resolve_options()
    depends_on_row_order = (
        search_options.start is initialization.initialize_first or search_options.algorithm == "online"
    )
    kind = resolve_weight_kind(weight_kind)
    is_sparse = options.keep_numbers and dataset.kind == "sparse"
    solver = (
        SparseSolver(dataset.table, options, not depends_on_row_order, kind)
        if is_sparse
        else create_solver(dataset, options, not depends_on_row_order, kind)
    )
    arguments = vars(search_arguments) | {"missing": options.missing} | record_weight_kind(kind)
    if search_arguments.init is not None and not isinstance(search_arguments.init, str):
        start = encode_initial_centers(solver.cost, search_arguments.init, k)
        k, search_options = len(start.modes), replace(search_options, start=start)
        arguments |= {"init": None, "has_initial_centers": True}  # the centres may be rows, so they are not recorded
    if options.keep_numbers:
        arguments |= {"gamma": options.gamma, "standardize": options.standardize, "transforms": options.transforms}
    if is_sparse:
        arguments |= {"spherical": options.normalize_rows}
    fit_parameters = solver.build_fit_parameters(
        "kprototypes" if options.keep_numbers else "kmodes", arguments, options.standardize
    )
    return (
        solver.select_k_and_solve(max_k, search_options, fit_parameters)
        if k is None
        else solver.solve(k, search_options, fit_parameters)
    )


def create_solver(
    dataset: Dataset, options: CostOptions, sort: bool = True, weight_kind: WeightKind | None = None
) -> Solver:
    """Return the solver for `dataset`. `sort` applies only in memory: see `InMemorySolver`."""
    if isinstance(dataset, PartitionedDataset):
        return DaskSolver(
            dataset.data, cast(DaskPartitions, dataset.partitions), dataset.is_weighted, options, weight_kind
        )
    return InMemorySolver(dataset.table, options, sort, weight_kind)
