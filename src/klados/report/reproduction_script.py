"""Generate the Python code that reproduces a clustering from a table named `data`."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

import klados as kl
from klados.core.inheritance import split_arguments
from klados.core.partition import Partition
from klados.data.adapters.sources import Data
from klados.data.cover import CoverEncoding
from klados.data.derived_columns import Bins, CheckboxEncoding, MultiSelectEncoding
from klados.data.ratings import RatingScale
from klados.data.roles import IGNORED, NOT_SELECTED, WEIGHTS
from klados.data.schema import Schema
from klados.data.spatial.geometry import has_shapes
from klados.data.spatial.graphs import convert_connectivity, restrict_edges
from klados.data.table import prepare_table
from klados.errors import InputError, format_list
from klados.methods.breaks.result import Breaks
from klados.methods.hierarchy.cut import Cut
from klados.methods.hierarchy.density.cutting import has_noise_rule
from klados.methods.ordination.projection import Projection
from klados.methods.registry import get_method

_TYPE_NAMES: dict[type, str] = {MultiSelectEncoding: "multiple", RatingScale: "rating", CoverEncoding: "cover"}


class Variable(str):
    """Source text whose repr has no quotes, such as a variable that the script's user must define."""

    def __repr__(self) -> str:
        return str(self)


class FitArguments(NamedTuple):
    """The keyword arguments of `ordinate`, if its axes were clustered, and those of the method."""

    ordination: dict[str, object] | None
    method: dict[str, object]


def build_reproduction_script(result: Partition, data: Data) -> str:
    """Return the script. `data` is used only to omit the column types that would be inferred, and to name a graph."""
    schema = result.source_schema
    source, arguments = "dissimilarities" if schema is None else "data", infer_fit_arguments(result, data)
    lines = ["import klados as kl", *_format_input_comments(source, schema, arguments.ordination or arguments.method)]
    if arguments.ordination is not None:
        lines.append(f"axes = {_format_call(kl.ordinate, source, arguments.ordination)}")
        source = "axes"
    lines += _format_fit_statements(result, source, arguments.method)
    if result.titles is not None:
        lines.append(f"result = result.named({list(result.titles)!r})")
    return "\n".join(lines)


def infer_fit_arguments(result: Partition, data: Data) -> FitArguments:
    """Return the arguments that fit `result` again. One that has no literal is a `Variable`."""
    projection = None if result.schema is None else result.schema.transform
    schema = result.source_schema
    selection_arguments, options = _infer_selection_arguments(schema, data), dict(result.fit_parameters.options)
    if isinstance(result, Breaks) and result.pooled:
        selection_arguments = _infer_pooled_arguments(result, data)
    if "weights" not in selection_arguments and (projection or result.fit_parameters).is_weighted:
        selection_arguments["weights"] = Variable("weights")
    if "connectivity" in options:
        options["connectivity"] = _identify_connectivity(result, data)
    if isinstance(result, Breaks):
        options["round_edges"] = result.has_round_edges
    if isinstance(projection, Projection):
        return FitArguments(_get_ordination_arguments(projection) | selection_arguments, options)
    if schema is not None and (bin_counts := _list_bin_counts(schema)):
        options["n_bins"] = max(bin_counts)
    return FitArguments(None, options | selection_arguments)


def _infer_pooled_arguments(result: Breaks, data: Data) -> dict[str, object]:
    """Return the selection of pooled breaks, whose schema has one unnamed variable in place of their columns."""
    names, count = list(result.pooled), len(result.pooled)
    schema = Schema(names, ["numeric"] * count, [None] * count, [None] * count, True, result.schema.roles)
    return _infer_selection_arguments(schema, data) | {"columns": names}


def _identify_connectivity(result: Partition, data: Data) -> str:
    """Return the name of the rule that gives the graph of `result`, or else a variable for the graph."""
    assert isinstance(result, Cut)
    tree = result.tree
    if tree.raster is not None:
        return "grid"
    names = ["sequence", "queen", "rook"] if has_shapes(data) else ["sequence"]
    edges = {tuple(edge) for edge in np.asarray(tree.leaf_edges).tolist()}
    for name in names:
        with suppress(InputError):  # the shapes are points or lines
            candidate = restrict_edges(convert_connectivity(name, data, tree.rows), tree.get_coverage().is_known)
            is_subset = edges.issuperset(map(tuple, candidate.tolist()))
            if is_subset and len(edges) - len(candidate) == tree.linked_island_count:
                return name
    return Variable("graph")


def _list_bin_counts(schema: Schema) -> list[int]:
    return [len(derivation.labels) for derivation in schema.roles.derivations.values() if isinstance(derivation, Bins)]


def _format_fit_statements(result: Partition, source: str, arguments: Mapping[str, Any]) -> list[str]:
    """Return the statements that fit the variable named `source` and assign the clustering to `result`."""
    spec, options = get_method(result.fit_parameters.method), dict(arguments)
    if options.pop("has_initial_centers", False):
        options["init"] = Variable("initial_centers")
    if not spec.builds_tree:
        return [f"result = {_format_call(spec.function, source, {'k': result.k} | options)}"]
    cut_call = _format_cut_call(result, options.pop("cut", {}), options.pop("consolidate", False))
    return [f"tree = {_format_call(spec.function, source, options)}", f"result = tree.{cut_call}"]


def _format_input_comments(source: str, schema: Schema | None, selection_arguments: Mapping[str, object]) -> list[str]:
    """Return the comment lines on the variables that the script's user must define."""
    weights = ", and weights are its rows' weights" if isinstance(selection_arguments.get("weights"), Variable) else ""
    lines = [f"# {source} is what was clustered{weights}"]
    names_by_codes: dict[tuple[Hashable, ...], list[str]] = {}
    for name, codes in () if schema is None else schema.roles.missing_codes.items():
        names_by_codes.setdefault(tuple(dict.fromkeys(codes)), []).append(repr(name))
    return lines + [
        f"# It was read with the missing codes {list(codes)!r} in {format_list(names)}"
        for codes, names in names_by_codes.items()
    ]


def _get_ordination_arguments(projection: Projection) -> dict[str, object]:
    options = {"n_axes": projection.n_axes, "method": projection.method, **projection.options}
    if projection.metric is not None:
        return options | projection.metric.get_arguments()
    encoder = projection.encoder
    return options if encoder is None else options | encoder.get_weight_arguments()


def _format_cut_call(result: Partition, cut_options: Mapping[str, object], should_consolidate: bool) -> str:
    """Return the calls that cut the tree. Precomputed dissimilarities are passed again, except to a plain cut."""
    matrix = {"dissimilarity": Variable("dissimilarities")} if result.schema is None else {}
    if has_noise_rule(cut_options):
        return f"cut_density(min_size={cut_options['min_size']})"
    if "deep_split" in cut_options:
        return f"cut_dynamic({_format_arguments({**cut_options, **matrix})})"
    arguments = {"k": result.k, **cut_options, **(matrix if cut_options else {})}
    if "size_weights" in arguments:
        arguments["size_weights"] = arguments["size_weights"] or Variable("size_weights")
    consolidation = f".consolidate({_format_arguments(matrix)})" if should_consolidate else ""
    if "nodes" in cut_options:
        return f"cut_nodes({cut_options['nodes']}){consolidation}"
    return f"cut({_format_arguments(arguments)}){consolidation}"


def _infer_selection_arguments(schema: Schema | None, data: Data) -> dict[str, object]:
    """Return the `columns`, `weights` and `types` arguments that are needed to obtain `schema` from `data`."""
    if schema is None:
        return {}
    reasons = schema.roles.exclusion_reasons
    selection_arguments: dict[str, object] = {}
    if {IGNORED, NOT_SELECTED} & set(reasons.values()):
        selection_arguments["columns"] = list(schema.input_names)
    for name, reason in reasons.items():
        if reason == WEIGHTS:
            selection_arguments["weights"] = name
    default_types: Mapping[Hashable, object] = {}
    with suppress(InputError):
        default_types = Schema.from_table(
            prepare_table(data, split_arguments(selection_arguments)[0])
        ).get_column_types()
        if set(default_types) != set(schema.input_names):
            selection_arguments["columns"] = list(schema.input_names)
    types: dict[Hashable, object] = {
        name: _TYPE_NAMES.get(type(kind), kind)
        for name, kind in schema.get_column_types().items()
        if kind != default_types.get(name) and not isinstance(kind, Bins | CheckboxEncoding)
    }
    types |= _list_declared_scales(schema, data, selection_arguments, types)
    if types:
        is_all_cover = list(types.values()) == ["cover"] * len(schema.input_names)
        selection_arguments["types"] = "cover" if is_all_cover else types
    return selection_arguments | ({"center_ratings": True} if schema.roles.centers_ratings else {})


def _list_declared_scales(
    schema: Schema, data: Data, selection_arguments: Mapping[str, object], types: Mapping[Hashable, object]
) -> dict[Hashable, object]:
    """Return the points of each scale that the plain type `"rating"` does not give."""
    scales = {name: scale for name, scale in schema.rating_scales.items() if name in types}
    with suppress(InputError):
        selection = split_arguments({**selection_arguments, "types": types})[0]
        inferred = prepare_table(data, selection).roles.derivations if scales else {}
        scales = {name: scale for name, scale in scales.items() if scale != inferred.get(name)}
    return {
        name: {"rating": list(scale.point_labels if any(scale.labels) else scale.scores)}
        for name, scale in scales.items()
    }


def omit_defaults(function: Callable[..., object], options: Mapping[str, object]) -> dict[str, object]:
    """Return `options` without those that equal the defaults of `function`, except `linkage`."""
    defaults = {
        name: repr(parameter.default) for name, parameter in signature(function).parameters.items() if name != "linkage"
    }
    return {name: value for name, value in options.items() if repr(value) != defaults.get(name)}


def _merge_rating_types(options: Mapping[str, object]) -> Mapping[str, object]:
    """Return `options` with one word for `types`, if that declares every column a rating."""
    columns = options.get("columns")
    are_ratings = isinstance(columns, list) and options.get("types") == dict.fromkeys(columns, "rating")
    return {**options, "types": "rating"} if are_ratings else options


def _format_call(function: Callable[..., object], source: str, options: Mapping[str, object]) -> str:
    non_default_options = omit_defaults(function, _merge_rating_types(options))
    return f"kl.{function.__name__}({', '.join(filter(None, [source, _format_arguments(non_default_options)]))})"


def _format_arguments(options: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={_convert_to_literal(value)!r}" for name, value in options.items())


def _convert_to_literal(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if callable(value):
        name = getattr(value, "__name__", "")
        return Variable(name if name.isidentifier() else "function")
    return Variable(f"float('{value}')") if isinstance(value, float) and not np.isfinite(value) else value
