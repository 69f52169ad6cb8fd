"""`fit_mixture`: latent classes and Gaussian mixtures, for categorical, numeric and mixed tables."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from klados.core.dataset import Dataset, PartitionedDataset, prepare_dataset
from klados.core.fit_parameters import FitParameters
from klados.data.adapters.sources import Data
from klados.data.column_selection import ColumnSelection
from klados.data.inference.selection import Names, Types
from klados.data.partitioned.lazy_labels import count_labels
from klados.data.schema import Schema
from klados.data.transform_selection import Transforms
from klados.data.weights import Weights, record_weight_kind, resolve_weight_kind
from klados.errors import InputError, is_real, resolve_option, validate_integer
from klados.methods.mixture.binary_columns import encode_binary_columns
from klados.methods.mixture.em import CONVERGENCE_TOLERANCE
from klados.methods.mixture.parameters import Covariance, Parameters
from klados.methods.mixture.passes import check_posterior_memory, compute_posteriors
from klados.methods.mixture.problem import Problem
from klados.methods.mixture.result import FitStatistics, Mixture
from klados.methods.mixture.search import Fit, Search
from klados.methods.mixture.select_k import label_sample, scan_class_counts, select_class_count
from klados.methods.prototypes.cost import CostOptions
from klados.methods.prototypes.kernels.points import Points
from klados.methods.prototypes.kmodes import create_solver
from klados.methods.prototypes.sampling import embed_points
from klados.methods.prototypes.solver import InMemorySolver, Solver, check_distinct_count, encode_initial_centers
from klados.model_selection.k_selection import KSelection
from klados.model_selection.separation_test import has_separated_clusters
from klados.model_selection.suggestion import Suggestion
from klados.runtime.blas import limit_blas_threads
from klados.runtime.deferred import Deferred
from klados.runtime.jobs import reuse_workers

_COVARIANCES: dict[str, Covariance | None] = {"auto": None, "diagonal": "diagonal", "tied": "tied", "full": "full"}
_MAX_PRIOR = 1e12


def fit_mixture(
    data: Data,
    k: int | None = None,
    *,
    covariance: str = "auto",
    prior: float = 1,
    n_init: int | None = None,
    seed: int | None = 0,
    init: Data = None,
    max_k: int = 20,
    max_iter: int = 1000,
    transforms: Transforms = "auto",
    weights: Weights = None,
    weight_kind: str | None = None,
    columns: Names = None,
    ignore: Names = None,
    id: Hashable | None = None,
    types: Types = None,
    center_ratings: bool = False,
) -> Mixture:
    """Fit a mixture of k classes, which gives each row a probability of belonging to each.

    Within a class, the categorical columns are independent, and the numeric ones are jointly normal. So this is latent
    class analysis on categories, and a Gaussian mixture on numbers. A missing cell drops out of its row's likelihood.
    A rating is categorical, since a few scores are not normal. A centred one is rounded to the nearest point.

    Args:
        data: An array, nested lists, or a pandas, polars, Arrow or Dask table, or an `Ordination`.
        k: The number of classes. If None, it is selected by BIC and the separation test.
        covariance: `"diagonal"`, `"tied"` (one matrix for all classes), `"full"`, or `"auto"` to select by BIC.
        prior: The strength of the prior that keeps probabilities and variances above 0. With 0, the fit is plain
            maximum likelihood.
        n_init: The number of starts. By default up to 336, and fewer if they agree or the table is large.
        seed: The same seed gives the same classes. None uses a random seed.
        init: A table of centres, such as those of `kprototypes`, as the only start.
        max_k: The largest k to try.
        max_iter: The maximum number of iterations, for each start.
        transforms: `"auto"` takes the logarithm of a strongly skewed column, and pulls in far outliers. It needs column
            names. Or None, `"log"`, `"log1p"`, `"rank"`, or a mapping from column names to these. Or a row transform:
            `"row_z"`, or `"hellinger"` and `"azimuthal"`, which `"auto"` selects for species and for locations.
        weights: Row weights, or the name of their column. An integer weight is equivalent to repeating its row.
        weight_kind: `"frequency"`, or `"survey"` for weights that are rescaled to total the number of rows. By default
            it is inferred.
        columns: The columns to use. By default, all except identifier and metadata columns.
        ignore: Columns to exclude.
        id: The column of row names, or False to disable the automatic exclusion of columns.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.
        center_ratings: Remove each row's mean from its ratings, so that response styles do not form clusters.

    Returns:
        The classes, numbered by descending weight.

    Examples:
        >>> model = kl.fit_mixture([1, 2, 3, 4, 21, 22, 23], 2)
        >>> model.predict_proba([0, 25]).round(2)
        array([[1., 0.],
               [0., 1.]])
    """
    selection = ColumnSelection(columns, ignore, id, types, weights, center_ratings=center_ratings, labels_ratings=True)
    dataset = prepare_dataset(data, selection)
    k, max_k = None if k is None else validate_integer("k", k), validate_integer("max_k", max_k)
    if not (is_real(prior) and 0 <= prior <= _MAX_PRIOR):
        raise InputError(f"prior must be a number in [0, {_MAX_PRIOR:g}], got {prior!r}. The default is 1.")
    structure, kind = resolve_option("covariance", covariance, _COVARIANCES), resolve_weight_kind(weight_kind)
    n_init = None if n_init is None else validate_integer("n_init", n_init)
    seed = None if seed is None else validate_integer("seed", seed, 0)
    max_iter = validate_integer("max_iter", max_iter)
    standardize = dataset.transform is None
    options = CostOptions(True, "skip", None, 1.0, standardize, transforms=transforms)
    dataset = encode_binary_columns(dataset, transforms)
    solver = create_solver(dataset, options, weight_kind=kind)
    arguments = {"covariance": covariance, "prior": prior, "n_init": n_init, "seed": seed, "max_iter": max_iter}
    arguments |= {"transforms": transforms} | record_weight_kind(kind)
    arguments |= {} if init is None else {"has_initial_centers": True}  # they may be rows, so they are not recorded
    fit_parameters = solver.build_fit_parameters("fit_mixture", arguments, standardize)

    problem, points = Problem.from_solver(solver, float(prior)), solver.draw_sample(None, seed)
    is_partitioned = isinstance(dataset, PartitionedDataset)
    search = Search(
        problem.replace_points(points) if is_partitioned else problem, points, structure, n_init, max_iter, seed
    )
    # Threaded LAPACK would round differently for each thread count.
    with reuse_workers(), limit_blas_threads(points.numbers.shape[1] ** 3 * 10):
        if init is not None:
            fit = search.fit_from_centers(encode_initial_centers(solver.cost, init, k), problem)
        elif k is not None:
            check_distinct_count(points, k)
            check_posterior_memory(0 if is_partitioned else solver.rows.count, k)  # before the long search
            fit = search.refine_fit(search.find_best_fit(k), problem)
        else:
            return _select_k_and_fit(solver, problem, search, max_k, fit_parameters, dataset)
        return _build_result(solver, problem, fit, fit_parameters, dataset)


def _select_k_and_fit(
    solver: Solver, problem: Problem, search: Search, max_k: int, fit_parameters: FitParameters, dataset: Dataset
) -> Mixture:
    scan, sample = scan_class_counts(search, max_k), solver.evaluation_sample
    k, other_ks = select_class_count(search, scan, sample, embed_points(sample, solver.cost.schema))
    fit = search.refine_fit(scan.fits[k - 1] if k in scan.confirmed_ks else search.find_best_fit(k), problem)
    result = _build_result(solver, problem, fit, fit_parameters, dataset)
    rows = [_build_statistics(problem, *pair) for pair in zip(scan.fits, scan.entropies)]
    if not search.problem.is_sample:
        rows[k - 1] = result.statistics
    curve = {"k": np.arange(1, len(rows) + 1)} | {
        name: np.array([getattr(row, name) for row in rows])
        for name in ("bic", "icl", "log_likelihood", "parameter_count", "covariance")
    }
    curve["covariance"] = curve["covariance"].astype(object)
    if not sample.numbers.size:
        del curve["covariance"]
    return replace(result, k_selection=Deferred.from_value(KSelection(Suggestion(k, result.is_clear, other_ks), curve)))


def _build_statistics(problem: Problem, fit: Fit, entropy: float) -> FitStatistics:
    return FitStatistics(
        covariance=fit.covariance,
        log_likelihood=problem.rescale_log_likelihood(fit.log_likelihood),
        parameter_count=fit.parameter_count,
        sample_size=problem.sample_size,
        mean_entropy=entropy / problem.total_weight,
        start_count=fit.start_count,
        continued_count=fit.continued_count,
        replication_count=fit.replication_count,
        iteration_count=int(fit.runs.iteration_counts[0]),
        converged=bool(fit.runs.changes[0] <= CONVERGENCE_TOLERANCE),
    )


def _build_result(
    solver: Solver, problem: Problem, fit: Fit, fit_parameters: FitParameters, dataset: Dataset
) -> Mixture:
    k, schema = fit.parameters.shares.shape[1], solver.cost.schema
    if isinstance(solver, InMemorySolver):
        check_posterior_memory(solver.rows.count, k)
    class_weights, entropy = problem.classify_rows(fit.parameters)
    order = np.lexsort([-fit.parameters.shares[0], -class_weights])
    parameters = fit.parameters.take_classes(order)
    result = Mixture(
        k=k,
        labels=np.empty(0, np.int64),
        sizes=np.zeros(k, np.int64),
        rows=solver.rows,
        schema=schema,
        fit_parameters=fit_parameters,
        is_separated=Deferred(partial(_is_separated, solver.evaluation_sample, schema, parameters)),
        encoding=solver.cost,
        encoded_parameters=parameters,
        statistics=_build_statistics(problem, fit, entropy),
        cluster_weights=class_weights[order],
        known_shares=problem.compute_known_shares(parameters),
        stored_probabilities=None,
    )
    if isinstance(solver, InMemorySolver):
        probabilities = compute_posteriors(solver.points, parameters.build_terms()).probabilities
        probabilities = probabilities.take(solver.point_of_row, axis=0)
        labels = np.where(solver.is_unknown, -1, probabilities.argmax(axis=1))
        probabilities[solver.is_unknown] = np.nan
    else:
        data = cast(PartitionedDataset, dataset).data
        labels, probabilities = result.predict(data), result.predict_proba(data)
    return replace(result, labels=labels, sizes=count_labels(labels, k), stored_probabilities=probabilities)


def _is_separated(sample: Points, schema: Schema, parameters: Parameters) -> bool:
    return has_separated_clusters(embed_points(sample, schema), label_sample(sample, parameters))
