"""`klados tree`: build an exact or approximate hierarchy, and cut it."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import klados as kl
from klados.cli.command_result import CommandResult, get_attributes, write_result
from klados.cli.edge_file import read_edge_file
from klados.cli.explorer_output import write_explorer
from klados.cli.metric_input import MetricInput, open_metric_input
from klados.cli.options import ColumnOptions, DistanceOptions, InputOptions, OutputOptions
from klados.cli.ordination import MethodInput, OrdinationOptions
from klados.cli.output_writer import OutputWriter
from klados.cli.source import build_read_options
from klados.cli.support_output import add_support
from klados.data.rows import Frame
from klados.data.spatial.geometry import CONTIGUITY_RULES, extract_shapes
from klados.data.spatial.graphs import Connectivity
from klados.errors import InputError, validate_integer
from klados.methods.hierarchy.approximate_result import ApproximateCut
from klados.methods.hierarchy.density.cutting import DEFAULT_MIN_SIZE
from klados.methods.hierarchy.size_weights import create_input_reference
lazy from klados.explorer.page import validate_page_path

_DEFAULT_DYNAMIC_MIN_SIZE = 20


class TreeOptions(NamedTuple):
    """The options that build, reorder and export the tree."""

    linkage: str
    beta: float | None
    min_samples: int | None
    gini_threshold: float | None
    approximate: int | None
    connectivity: str | None
    drop_missing: bool
    optimal_order: bool
    cumulative: bool
    newick: Path | None
    explorer: Path | None
    support_resamples: int | None
    weight_kind: str | None

    @property
    def edge_files(self) -> list[str]:
        """The input file that `connectivity` names, if any."""
        return [] if self.connectivity in (None, "sequence", *CONTIGUITY_RULES) else [str(self.connectivity)]


class CutOptions(NamedTuple):
    """The options that cut the tree. The cut is dynamic if `deep_split` is not None."""

    k: int | None
    height: float | None
    level: int | None
    nodes: list[int] | None
    min_size: float | None
    size_weights: str | None
    deep_split: int | None
    join: bool
    noise: bool
    consolidate: bool

    @property
    def has_rule(self) -> bool:
        """Whether an option selects clusters that need not be branches of the tree."""
        return self.min_size is not None or self.deep_split is not None or self.noise

    @property
    def has_level(self) -> bool:
        return any(value is not None for value in (self.k, self.height, self.level))


def run_tree(
    input_options: InputOptions,
    column_options: ColumnOptions,
    distance_options: DistanceOptions,
    output_options: OutputOptions,
    ordination_options: OrdinationOptions,
    tree_options: TreeOptions,
    cut_options: CutOptions,
) -> None:
    input_paths, explorer_path = [input_options.file, *tree_options.edge_files], tree_options.explorer
    writer = OutputWriter(output_options, input_paths, tree_options.newick, explorer_path=explorer_path)
    _validate_explorer_options(explorer_path, cut_options)
    if tree_options.approximate is not None:
        _validate_approximate_options(distance_options, tree_options, cut_options)
    if cut_options.size_weights is not None:
        _validate_size_options(distance_options, cut_options)
    extra_columns = [*(output_options.illustrative or ()), *filter(None, [cut_options.size_weights])]
    with open_metric_input(
        input_options, column_options, distance_options, extra_columns, output_options.output
    ) as metric_input:
        if cut_options.size_weights is not None and column_options.columns is None:
            metric_input = metric_input._replace(
                selection=metric_input.selection.add_ignored([cut_options.size_weights])
            )
        if tree_options.drop_missing:
            metric_input = metric_input.drop_incomplete_rows(cut_options.size_weights)
        source, method_input = metric_input.source, ordination_options.prepare_input(metric_input)
        cut: kl.Cut | ApproximateCut
        support: Frame = None
        if tree_options.approximate is not None:
            cut = _fit_approximate_cut(method_input, tree_options.approximate, tree_options.weight_kind, cut_options)
        else:
            matrix = None if ordination_options.is_requested else metric_input.matrix
            graph = _resolve_connectivity(tree_options.connectivity, metric_input)
            table = create_input_reference(source.require_in_memory())  # the tree's own input may be an ordination
            tree = replace(_build_tree(method_input, graph, matrix, tree_options), input_reference=table)
            cut = _cut_tree(tree, matrix, cut_options)
            if tree_options.support_resamples is not None:
                support = kl.estimate_support(method_input.data, cut.tree, tree_options.support_resamples)
        writer.add_file(tree_options.newick, lambda path: path.write_text(cut.tree.to_newick(support) + "\n", "utf-8"))

        def build_record() -> dict[str, object]:
            return {
                **get_attributes(cut, "k", "is_clear", "sizes", "names"),
                **({} if cut_options.size_weights is None else get_attributes(cut, "totals")),
                "labels": source.expand_labels(cut.labels),
                **get_attributes(cut.tree, "linkage", "metric", "heights"),
                "suggested_k": cut.tree.suggest_k(),
            }

        result = CommandResult({"cluster": cut}, metric_input.selection, build_record, clustered_data=method_input.data)
        if isinstance(cut, kl.Cut) and tree_options.support_resamples is not None:
            result = add_support(result, cut, support, tree_options.support_resamples)
        has_chosen_cut = cut_options.has_level or cut_options.nodes is not None
        read_options = build_read_options(input_options, column_options)
        writer.add_file(
            explorer_path,
            lambda path: write_explorer(path, tree, source, read_options, result, output_options, has_chosen_cut),
        )
        write_result(writer, source, result)


def _validate_explorer_options(path: Path | None, cut_options: CutOptions) -> None:
    if cut_options.nodes is not None and (cut_options.has_level or cut_options.has_rule):
        raise InputError("--nodes selects the clusters. Leave out -k, and any other option that cuts the tree.")
    if path is None:
        return
    validate_page_path(path)
    if cut_options.has_rule or cut_options.consolidate:
        raise InputError("--explorer shows whole branches. Leave out --min-size, --dynamic, --noise and --consolidate.")


def _validate_size_options(distance_options: DistanceOptions, cut_options: CutOptions) -> None:
    if cut_options.min_size is None:
        raise InputError("--size-weights requires --min-size, the minimum total of a cluster. Give both.")
    if distance_options.matrix or cut_options.noise or cut_options.deep_split is not None:
        raise InputError("--size-weights does not apply with --matrix, --noise or --dynamic. Leave it out.")


def _validate_approximate_options(
    distance_options: DistanceOptions, tree_options: TreeOptions, cut_options: CutOptions
) -> None:
    is_set = {
        f"--linkage {tree_options.linkage}": tree_options.linkage != "ward",
        "--beta": tree_options.beta is not None,
        "--min-samples": tree_options.min_samples is not None,
        "--gini-threshold": tree_options.gini_threshold is not None,
        "--noise": cut_options.noise,
        "--consolidate": cut_options.consolidate,
        "--optimal-order": tree_options.optimal_order,
        "--matrix": distance_options.matrix,
        "--connectivity": bool(tree_options.connectivity),
        "--min-size": bool(cut_options.min_size),
        "--dynamic or --deep-split": cut_options.deep_split is not None,
        "--support": tree_options.support_resamples is not None,
        "--explorer": tree_options.explorer is not None,
        "--nodes": cut_options.nodes is not None,
        "--cumulative": tree_options.cumulative,
    }
    if option := next(filter(is_set.get, is_set), None):
        raise InputError(f"--approximate is for plain Ward on a table, and takes no {option}. Leave it out.")


def _fit_approximate_cut(
    method_input: MethodInput, center_count: int, weight_kind: str | None, options: CutOptions
) -> ApproximateCut:
    data, selection, metric_options = method_input
    if metric_options.parameters:
        raise InputError(f"--approximate takes no --{next(iter(metric_options.parameters))}. Leave it out.")
    tree = kl.approximate_ward(
        data, center_count, weight_kind=weight_kind, **selection.to_fit_arguments(), **metric_options.to_arguments()
    )
    return tree.cut(k=options.k, height=options.height, level=options.level)


def _resolve_connectivity(connectivity: str | None, metric_input: MetricInput) -> Connectivity:
    """Return the graph for `--connectivity`, which is `sequence`, a contiguity rule or the path of an edge file."""
    source, selection, _, matrix = metric_input
    if connectivity in CONTIGUITY_RULES:
        return CONTIGUITY_RULES[connectivity](extract_shapes(source.require_in_memory()))
    if connectivity in (None, "sequence"):
        return connectivity
    path = Path(str(connectivity)).expanduser()
    if source.row_mask is not None or not path.is_file():
        raise InputError(
            "--connectivity takes sequence, geometry, queen, rook or, without --drop-missing, a file of pairs of rows. "
            f"Got {connectivity!r}."
        )
    return read_edge_file(path, source.build_table(selection).rows if matrix is None else matrix.rows)


def _build_tree(
    method_input: MethodInput, graph: Connectivity, matrix: kl.Dissimilarity | None, options: TreeOptions
) -> kl.Tree:
    data, selection, metric_options = method_input
    tree = kl.agglomerate(
        data,
        options.linkage,
        beta=options.beta,
        min_samples=options.min_samples,
        gini_threshold=options.gini_threshold,
        weight_kind=options.weight_kind,
        connectivity=graph,
        **selection.to_fit_arguments(),
        **metric_options.to_arguments(),
    )
    if options.optimal_order:
        tree = tree.optimal_order(matrix)
    return tree.cumulative() if options.cumulative else tree


def _cut_tree(tree: kl.Tree, matrix: kl.Dissimilarity | None, options: CutOptions) -> kl.Cut:
    if options.nodes is not None:
        cut = tree.cut_nodes(options.nodes)
    elif options.noise:
        if options.has_level or options.deep_split is not None:
            raise InputError("--noise selects the number of clusters. Leave out -k, --height, --level and --dynamic.")
        cut = tree.cut_density(validate_integer("min_size", options.min_size or DEFAULT_MIN_SIZE, 2))
    elif options.deep_split is None:
        cut = tree.cut(
            k=options.k,
            height=options.height,
            level=options.level,
            min_size=options.min_size or 1,
            size_weights=options.size_weights,
            dissimilarity=matrix,
        )
    elif options.has_level:
        raise InputError(
            "--dynamic and --deep-split select the number of clusters. Leave out -k, --height and --level."
        )
    else:
        min_size = validate_integer("min_size", options.min_size or _DEFAULT_DYNAMIC_MIN_SIZE)
        cut = tree.cut_dynamic(min_size, options.deep_split, join=options.join, dissimilarity=matrix)
    return cut.consolidate(matrix) if options.consolidate else cut
