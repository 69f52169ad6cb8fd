"""Refit a method with the arguments of an earlier fit, and compare validity indices over a range of k."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from klados.core.dataset import Dataset, PrecomputedDataset, TableDataset
from klados.core.disclosure import make_omitted_error, require_saved
from klados.core.dissimilarity import Dissimilarity
from klados.core.inheritance import has_fitted_columns, prepare_dataset_like, split_arguments
from klados.core.labels import encode_labels
from klados.core.method_spec import MethodSpec
from klados.core.partition import Partition
from klados.data.adapters.sources import Data
from klados.data.inference.selection import normalize_names
from klados.data.rows import Frame
from klados.distance.metric_options import MetricOptions
from klados.errors import InputError, TooFewRowsError, format_list, validate_integer
from klados.evaluation.validity import LabeledSpace, build_labeled_space
from klados.methods.hierarchy.cut import Cut
from klados.methods.hierarchy.cutting import compute_dynamic_cut
from klados.methods.hierarchy.density.cutting import has_noise_rule
from klados.methods.hierarchy.tree import Tree
from klados.methods.registry import METHODS, get_method

type Method = str | Callable[..., object] | Partition | Tree

# The arguments that a refit supplies itself, each with the remedy.
_RESERVED_OPTIONS = {
    "k": "Give the numbers of clusters as ks.",
    "values": "Pass them as data.",
    "cut": "Pass the cut as method.",
}


class Refit(NamedTuple):
    """A method with its keyword arguments, and the dataset to run it on."""

    spec: MethodSpec
    options: dict[str, object]
    dataset: Dataset

    @classmethod
    def from_method(cls, data: Data, method: Method, arguments: dict[str, Any]) -> Refit:
        """Resolve `method`. A clustering or a tree supplies the defaults for `arguments`."""
        for name in arguments.keys() & _RESERVED_OPTIONS.keys():
            raise InputError(f"A refit takes no {name}. {_RESERVED_OPTIONS[name]}")
        selection, options = split_arguments(arguments)
        if "column" in options:
            selection = replace(selection, columns=[options.pop("column")])
        result = method.cut(k=method.islands) if isinstance(method, Tree) else method
        if isinstance(result, Partition):
            spec = get_method(result.fit_parameters.method)
            options = _inherit_options(data, result, spec, options)
        else:
            spec = get_method(getattr(method, "__name__", str(method)))
        spec.check_option_names(name for name in options if name in arguments)
        dataset = prepare_dataset_like(data, result, selection, MetricOptions(arguments.get("metric")))
        if dataset.kind not in spec.input_kinds:
            methods = format_list(other.name for other in METHODS if dataset.kind in other.input_kinds)
            raise InputError(
                f"method={spec.name!r} does not accept {dataset.kind} data. Pass the table itself, or use: {methods}."
            )
        return cls(spec, options, _select_variable(dataset, result) if spec.is_univariate else dataset)

    @property
    def matrix(self) -> Dissimilarity | None:
        """The precomputed dissimilarities, which a tree needs again for some cuts."""
        return self.dataset.matrix if isinstance(self.dataset, PrecomputedDataset) else None

    @property
    def _cut_rule(self) -> Mapping[str, object]:
        return cast(Mapping[str, object], self.options.get("cut", {}))

    @property
    def is_dynamic_cut(self) -> bool:
        return "deep_split" in self._cut_rule

    def check_accepts_k(self) -> None:
        if self.is_dynamic_cut or has_noise_rule(self._cut_rule):
            kind = "dynamic" if self.is_dynamic_cut else "density"
            raise InputError(f"method is a {kind} cut, which selects its own k. Pass its tree instead.")

    def create_fit_function(self) -> Callable[[int], Partition]:
        """Return a function from k to the clustering. A tree is built only once."""
        options: dict[str, Any] = dict(self.options)
        if not self.spec.builds_tree:
            # A univariate method takes no `Dataset`, whose module imports every metric.
            data = self.dataset.table if self.spec.is_univariate else self.dataset
            return lambda k: self.spec.function(data, k, **options)
        should_consolidate, cut_options = options.pop("consolidate", False), options.pop("cut", {})
        cut_options = {} if "nodes" in cut_options else cut_options  # another tree has other nodes, so it is cut by k
        tree = self.spec.function(self.dataset, **options)
        matrix = {} if self.matrix is None else {"dissimilarity": self.matrix}
        if has_noise_rule(cut_options):
            return lambda _: tree.cut_density(cut_options["min_size"])
        if self.is_dynamic_cut:
            return lambda _: compute_dynamic_cut(tree, dissimilarity=self.matrix, **cut_options)
        if should_consolidate:
            return lambda k: tree.cut(k=k, **cut_options, **matrix).consolidate(**matrix)
        return lambda k: tree.cut(k=k, **cut_options, **matrix)


def _inherit_options(data: Data, result: Partition, spec: MethodSpec, options: dict[str, object]) -> dict[str, object]:
    """Return `options` with the fit's arguments. Its metric applies only to a table with the fitted columns."""
    if "connectivity" not in options and _has_omitted_graph(result):
        raise make_omitted_error("its connectivity graph")
    if isinstance(result, Cut) and result.rule and "size_weights" in result.rule:
        options = {
            "cut": {**result.rule, "size_weights": require_saved(result.size_weights, "its size_weights")}
        } | options
    excluded_names = {
        *spec.single_use_options,
        *(() if has_fitted_columns(data, result) else result.fit_parameters.metric_arguments),
    }
    return {
        name: value for name, value in result.fit_parameters.options.items() if name not in excluded_names
    } | options


def _select_variable(dataset: Dataset, result: object) -> Dataset:
    """Return the dataset of the numeric columns or, among scores, of the axis that `result` was fitted on."""
    table = dataset.table
    if dataset.transform is not None and isinstance(result, Partition) and result.schema is not None:
        table = table.with_columns([column for column in table.columns if column.name in result.schema.names])
    return TableDataset(table.with_columns(table.columns.select_numeric() or table.columns))


def _has_omitted_graph(result: Partition) -> bool:
    tree = result.tree if isinstance(result, Cut) else None
    return tree is not None and tree.pruned_level > 0 and tree.edges is not None and not len(tree.edges)


def compare_k(data: Data, method: Method = "tree", *, ks: Iterable[int] = range(2, 11), **options: object) -> Frame:
    """Fit a method for each number of clusters in `ks`, and compute validity indices.

    Args:
        data: A table or, for a tree or medoids, a `Dissimilarity`.
        method: `"breaks"`, `"tree"`, `"kmodes"`, `"kprototypes"` or `"kmedoids"`, or the function itself. A clustering
            or a tree is refitted with the arguments of its fit.
        ks: The numbers of clusters. Those for which there are too few distinct rows are skipped.
        **options: The method's arguments, such as `linkage` or `columns`.

    Returns:
        A table with a row for each k: the mean `silhouette`, the `calinski_harabasz` index, the size of the
        `smallest` cluster, and the `metric` of both indices.

    Examples:
        >>> kl.compare_k([0, 1, 4, 5, 20, 21], ks=[2, 3])["smallest"].to_list()
        [2, 2]
    """
    refit = Refit.from_method(data, method, options)
    refit.check_accepts_k()
    fit_clusters = refit.create_fit_function()
    scores: list[tuple[int, float, float, int, str | None]] = []
    for k in sorted({validate_integer("k", k, 2) for k in normalize_names(ks)}):
        try:
            result = fit_clusters(k)
        except TooFewRowsError:
            if not scores:
                raise
            break
        labeled_space = _build_result_space(refit, result)
        width = float(np.average(labeled_space.compute_silhouette_widths(), weights=labeled_space.weights))
        scores.append(
            (k, width, labeled_space.compute_calinski_harabasz(), int(result.sizes.min()), labeled_space.metric)
        )
    names = "k", "silhouette", "calinski_harabasz", "smallest", "metric"
    return refit.dataset.rows.build_frame({name: [row[index] for row in scores] for index, name in enumerate(names)})


def _build_result_space(refit: Refit, result: Partition) -> LabeledSpace:
    if isinstance(result, Cut):
        tree = result.tree
        return LabeledSpace(tree.get_space(refit.matrix), result.leaf_labels, tree.weights, tree.metric)
    options = MetricOptions.from_arguments(result.fit_parameters.metric_arguments if refit.matrix is None else {})
    return build_labeled_space(refit.dataset, encode_labels(result), options)
