"""Migrate a file of format version 1, so that its result predicts exactly as it did."""

from dataclasses import replace

import numpy as np

from klados.core.codec import Record, validate_instance
from klados.core.fit_parameters import FitParameters
from klados.core.nearest_center import NearestCenterClassifier
from klados.data.encoder import Encoder
from klados.data.roles import Roles
from klados.data.rows import RowIndex
from klados.data.schema import Schema
from klados.distance.fitted_metric import Metric
from klados.distance.metrics.registry import METRICS
from klados.errors import check_invariant
from klados.methods.breaks.blocks import BLOCK
from klados.methods.breaks.result import Breaks
from klados.methods.breaks.value_codec import ValueCodec
from klados.methods.breaks.variable import create_variable_schema
from klados.methods.hierarchy.approximate_result import ApproximateCut
from klados.methods.hierarchy.cut import Cut
from klados.methods.hierarchy.select_k import is_partition_separated
from klados.methods.hierarchy.tree import Tree
from klados.methods.prototypes.cost import PrototypeCost
from klados.methods.prototypes.kernels.points import Centers, SufficientStatistics
from klados.methods.prototypes.result import Prototypes
from klados.model_selection import gain_rules, height_rules
from klados.model_selection.k_selection import KSelection
from klados.model_selection.suggestion import Suggestion
from klados.runtime.deferred import Deferred


def migrate_version_1(kind: str, record: Record) -> object:
    builders = {
        "breaks": _build_breaks,
        "tree": _build_tree,
        "cut": _build_cut,
        "prototypes": _build_prototypes,
        "approximate_cut": _build_approximate_cut,
    }
    return validate_instance(builders[kind](record))


def _build_rows(record: Record) -> RowIndex:
    names = None if record["names"] is None else np.fromiter(record["names"], object)
    rows: RowIndex = validate_instance(RowIndex(record["count"], names, record["library"]))
    return rows


def _build_partition_fields(record: Record, schema: Schema | None, fit_parameters: FitParameters) -> Record:
    """Return the fields of `Partition`. Version 1 had no separation test."""
    common_fields = {name: record[name] for name in ("k", "labels", "sizes")}
    return common_fields | {
        "rows": _build_rows(record["rows"]),
        "schema": schema,
        "fit_parameters": fit_parameters,
        "is_separated": Deferred.from_value(None),
    }


def _build_schema(record: Record, numeric_dtypes: list[str] | None = None) -> Schema:
    """Return the schema. The only column role in version 1 was that of an identifier."""
    levels = [None if column_levels is None else tuple(column_levels) for column_levels in record["levels"]]
    check_invariant(numeric_dtypes is None or len(numeric_dtypes) == levels.count(None))
    remaining_dtypes = iter(numeric_dtypes or ())
    dtypes = [next(remaining_dtypes, None) if column_levels is None else None for column_levels in levels]
    names = range(len(record["names"])) if record["positional"] else record["names"]
    roles = Roles(dict.fromkeys(record["identifiers"], "identifier"))
    schema: Schema = validate_instance(Schema(names, record["kinds"], levels, dtypes, record["named"], roles))
    return schema


def _build_breaks(record: Record) -> Breaks:
    blocks = np.zeros(len(record["cuts"]) + 1, BLOCK)
    for name, values in record["classes"].items():
        blocks[name] = values
    curve = {name: record["curve"][name] for name in ("k", "inertia", "gain", "ratio", "explained", "bic")}
    suggestions = {name: record["suggestions"][name] for name in ("auto", "ratio", "bic")}
    histogram = record["histogram"]["weights"], record["histogram"]["edges"]
    return Breaks(
        **_build_partition_fields(
            record, create_variable_schema(record["column"]), FitParameters("fisher", {}, {"metric": "euclidean"})
        ),
        **{name: record[name] for name in ("rule", "cuts", "scale")},
        weight_unit=record["mass_unit"],
        has_round_edges=record["round_edges"],
        value_codec=ValueCodec(record["dtype"], record["origin"]),
        blocks=blocks,
        k_selection=Deferred.from_value(KSelection(None, curve, suggestions)),
        histogram=Deferred.from_value(histogram),
    )


def _build_metric(record: Record) -> Metric:
    parameters = {
        name: dict(value) if isinstance(value, list) else value for name, value in record["parameters"].items()
    }
    statistics = {name: np.asarray(value, np.float64) for name, value in record["learned"].items()}
    schema = _build_schema(record["schema"])
    encoder = validate_instance(Encoder(schema, record["column_weights"], statistics, excludes_empty_rows=False))
    metric: Metric = validate_instance(Metric(METRICS[record["name"]].name, parameters, encoder))
    return metric


def _build_tree(record: Record) -> Tree:
    """Return a tree whose cuts predict by cluster centres, and whose default k is that of version 1."""
    fitted_metric = None if record["metric"] is None else _build_metric(record["metric"])
    tree_fields = (
        record["children"],
        record["heights"],
        _build_rows(record["rows"]),
        record["linkage"],
        record["weights"],
    )
    tree: Tree = validate_instance(Tree(*tree_fields, fitted_metric, record["points"], predicts_by="centers"))
    k = _compute_default_k(tree)
    return replace(tree, saved_suggestion=Suggestion(k, is_partition_separated(tree, tree.cut(k=k).labels), ()))


def _compute_default_k(tree: Tree) -> int:
    """Return version 1's k: for Ward the finest clear drop in gains or else HCPC's, otherwise the largest jump."""
    if tree.linkage not in ("ward", "inertia_increase") or not tree.heights.any():
        return tree.suggest_k("jump")
    max_k = min(10, max(round(len(tree) / 2), 2))
    drops = gain_rules.find_sharp_drops(height_rules.compute_inertias(tree.heights, tree.linkage)[: max_k + 1])
    return max(drops) if drops else tree.suggest_k("inertia")


def _build_cut(record: Record) -> Cut:
    tree, labels = _build_tree(record["tree"]), record["labels"]
    check_invariant(labels.shape == (len(tree),) and 0 <= labels.min() <= labels.max() < len(tree))
    cut = Cut.from_labels(tree, labels, record["moved"])
    check_invariant(cut.k == record["k"])
    classifier = None if tree.fitted_metric is None else NearestCenterClassifier(record["centers"], np.arange(cut.k))
    is_separated = cut.is_separated if tree.points is not None else Deferred[bool | None].from_value(None)
    return replace(cut, classifier=Deferred.from_value(classifier), is_separated=is_separated)


def _build_cost(record: Record) -> PrototypeCost:
    statistics = {name: record[name] for name in ("shift", "scale")}
    encoder = validate_instance(
        Encoder(_build_schema(record["schema"], record["dtypes"]), record["column_weights"], statistics)
    )
    cost: PrototypeCost = validate_instance(PrototypeCost(encoder, record["missing_is_level"], float(record["gamma"])))
    return cost


def _build_prototypes(record: Record) -> Prototypes:
    """Return the result, with each sum of squares moved from the origin 0 to the cluster's means."""
    cost, saved_statistics = _build_cost(record["encoding"]), record["tally"]
    weights, sums, squares = np.moveaxis(saved_statistics["moments"], -1, 0)
    squares = np.maximum(squares - sums * sums / np.where(weights > 0, weights, 1), 0)
    check_invariant(np.all((record["modes"] >= 0) & (record["modes"] < np.diff(cost.offsets))))
    method = "kmodes" if cost.is_categorical.all() else "kprototypes"
    fit_parameters = FitParameters(
        method, {"missing": "level" if cost.missing_is_level else "skip"}, cost.get_metric_arguments(standardize=True)
    )
    unchanged_fields = "cluster_costs", "passes", "converged"
    costs_by_k = record["costs_by_k"]
    return Prototypes(
        **_build_partition_fields(record, cost.schema, fit_parameters),
        **{name: record[name] for name in unchanged_fields},
        k_selection=None if costs_by_k is None else Deferred.from_value(KSelection.from_costs(costs_by_k, None)),
        tie_break_order=record["precedence"],
        stored_row_costs=record["row_costs"],
        model=cost,
        encoded_centers=Centers(record["modes"].astype(cost.code_dtype), record["means"]),
        statistics=SufficientStatistics(
            saved_statistics["mass"], saved_statistics["levels"], np.stack([weights, sums, squares], axis=-1)
        ),
    )


def _build_approximate_cut(record: Record) -> ApproximateCut:
    cost, tree = _build_cost(record["encoding"]), _build_tree(record["tree"])
    fit_parameters = FitParameters("approximate_ward", {"centers": len(tree)})
    seeds = Centers(np.empty((len(tree), 0), np.uint8), record["seeds"])
    common_fields = _build_partition_fields(record, cost.schema, fit_parameters)
    return ApproximateCut(**common_fields, tree=tree, model=cost, seeds=seeds, within=float(record["within"]))
