"""The commands that cluster a table."""

from pathlib import Path
from typing import Annotated

from klados.cli.commands.group import CommandGroup
from klados.cli.options import (
    AxesOptions,
    ColumnOptions,
    DistanceOptions,
    FitColumnOptions,
    InputOptions,
    OrdinationMethod,
    OutputOptions,
    Probabilities,
    Seed,
    TransformsOption,
)
from klados.cli.parameters import Option
lazy from klados.cli.actions.breaks import run_breaks
lazy from klados.cli.actions.medoids import run_medoids
lazy from klados.cli.actions.mixture import run_mixture
lazy from klados.cli.actions.modes import run_modes
lazy from klados.cli.actions.segment import run_segment
lazy from klados.cli.actions.tree import CutOptions, TreeOptions, run_tree
lazy from klados.cli.arguments import parse_node_ids
lazy from klados.cli.ordination import OrdinationOptions
lazy from klados.methods.hierarchy.support.table import DEFAULT_RESAMPLE_COUNT

group = CommandGroup()

ClusterCount = Annotated[int | None, Option("-k", "--k", help="The number of clusters. Without it, one is suggested.")]
DropMissing = Annotated[bool, Option("--drop-missing", help="Leave out rows with a missing value.")]
MinSize = Annotated[int | None, Option(min=1, help="The minimum number of rows in a cluster.")]
WeightKindOption = Annotated[str | None, Option(help="frequency or survey, for suggesting k. By default inferred.")]


@group.command("breaks")
def find_breaks(
    input_options: InputOptions,
    column_options: ColumnOptions,
    output_options: OutputOptions,
    column: Annotated[list[str] | None, Option("--column", "-c", help="The variable. Repeat it for several.")] = None,
    k: ClusterCount = None,
    rule: Annotated[str, Option(help="How to suggest k: auto, ratio or bic.")] = "auto",
    max_k: Annotated[
        int | None, Option(help="The largest k to suggest; by default 100, or 10 for ratio and bic.")
    ] = None,
    round_edges: Annotated[
        bool, Option("--round-edges", help="Put edges at the roundest value between classes.")
    ] = False,
    sort: Annotated[bool, Option("--sort", help="Write the table sorted by the (first) variable.")] = False,
    min_size: MinSize = None,
    pool: Annotated[bool, Option("--pool", help="Give all the columns one set of breaks.")] = False,
    weight_kind: WeightKindOption = None,
) -> None:
    """Find the natural breaks of a numeric column, exactly."""
    column_options.columns = (column or []) + (column_options.columns or []) or None
    run_breaks(
        input_options,
        column_options,
        output_options,
        sort,
        pool,
        k=k,
        rule=rule,
        max_k=max_k,
        round_edges=round_edges,
        min_size=min_size or 1,
        weight_kind=weight_kind,
    )


@group.command("tree")
def build_tree(
    input_options: InputOptions,
    distance_options: DistanceOptions,
    column_options: FitColumnOptions,
    output_options: OutputOptions,
    axes_options: AxesOptions,
    k: ClusterCount = None,
    height: Annotated[float | None, Option(help="Cut at this height.")] = None,
    level: Annotated[int | None, Option(help="Cut after this many merges.")] = None,
    nodes: Annotated[
        str | None, Option(metavar="ID,ID", help="Cut at these nodes, which the explorer exports.")
    ] = None,
    explorer: Annotated[Path | None, Option(help="Write an HTML page in which the cut is changed by hand.")] = None,
    linkage: Annotated[str, Option(help="The linkage; see `klados methods`.")] = "ward",
    beta: Annotated[float | None, Option(help="For the flexible linkage; -0.25 by default.")] = None,
    min_samples: Annotated[
        int | None, Option(help="The rows within a core distance: 5 by default for density, and 1 for genie.")
    ] = None,
    gini_threshold: Annotated[float | None, Option(help="For the genie linkage; 0.3 by default.")] = None,
    consolidate: Annotated[bool, Option("--consolidate", help="Refine the cut by transfers of single rows.")] = False,
    optimal_order: Annotated[bool, Option("--optimal-order", help="Put similar leaves side by side.")] = False,
    approximate: Annotated[
        int | None, Option(metavar="CENTRES", help="Approximate Ward's linkage on this many centres.")
    ] = None,
    newick: Annotated[Path | None, Option(help="Write the tree in Newick format.")] = None,
    support: Annotated[
        bool,
        Option("--support", help="Estimate each merge's AU and BP by resampling the columns."),
    ] = False,
    support_resamples: Annotated[
        int | None,
        Option(min=2, help="The resamples at each scale; 1000 by default. Implies --support."),
    ] = None,
    drop_missing: DropMissing = False,
    connectivity: Annotated[
        str | None,
        Option(help="Merge only neighbours: sequence, geometry (queen), rook, or a file of pairs of rows."),
    ] = None,
    cumulative: Annotated[bool, Option("--cumulative", help="Take the running sum of squares as the height.")] = False,
    min_size: Annotated[
        float | None, Option(min=0, help="The minimum number of rows in a cluster, or its total of --size-weights.")
    ] = None,
    size_weights: Annotated[
        str | None, Option(metavar="COLUMN", help="A column, such as population, whose total must meet --min-size.")
    ] = None,
    dynamic: Annotated[bool, Option("--dynamic", help="Cut each branch at the height where it stands out.")] = False,
    deep_split: Annotated[
        int | None, Option(help="For a dynamic cut, from 0 to 4. Higher gives more clusters.")
    ] = None,
    join: Annotated[
        bool, Option("--join/--no-join", help="After a dynamic cut, assign unclustered rows to a near cluster.")
    ] = True,
    noise: Annotated[
        bool, Option("--noise", help="Cut a density tree as HDBSCAN does, with no cluster for noise rows.")
    ] = False,
    ordination: OrdinationMethod = None,
    weight_kind: WeightKindOption = None,
) -> None:
    """Build a hierarchy of the rows, and cut it."""
    tree_options = TreeOptions(
        linkage=linkage,
        beta=beta,
        min_samples=min_samples,
        gini_threshold=gini_threshold,
        approximate=approximate,
        connectivity=connectivity,
        drop_missing=drop_missing,
        optimal_order=optimal_order,
        cumulative=cumulative,
        newick=newick,
        explorer=explorer,
        support_resamples=support_resamples or (DEFAULT_RESAMPLE_COUNT if support else None),
        weight_kind=weight_kind,
    )
    cut_options = CutOptions(
        k=k,
        height=height,
        level=level,
        nodes=parse_node_ids(nodes),
        min_size=int(min_size) if min_size is not None and min_size.is_integer() else min_size,
        size_weights=size_weights,
        deep_split=1 if dynamic and deep_split is None else deep_split,
        join=join,
        noise=noise,
        consolidate=consolidate,
    )
    run_tree(
        input_options,
        column_options,
        distance_options,
        output_options,
        OrdinationOptions(axes_options, ordination),
        tree_options,
        cut_options,
    )


@group.command("modes")
def fit_modes(
    input_options: InputOptions,
    column_options: FitColumnOptions,
    output_options: OutputOptions,
    axes_options: AxesOptions,
    k: ClusterCount = None,
    method: Annotated[str, Option(help="modes, prototypes, or auto to choose from the columns.")] = "auto",
    missing: Annotated[str, Option(help="For a missing category: skip, or level to count it as one.")] = "skip",
    init: Annotated[str | None, Option(help="k-means++, coreset, first, random, huang or cao.")] = None,
    algorithm: Annotated[str, Option(help="transfers, batch or online.")] = "transfers",
    n_init: Annotated[int | None, Option(help="The number of starts.")] = None,
    seed: Seed = 0,
    max_k: Annotated[int, Option(help="The largest k to suggest.")] = 100,
    max_iter: Annotated[int, Option(help="The maximum number of passes for each start.")] = 1000,
    gamma: Annotated[str | None, Option(help="The cost of a mismatch: a number (1 by default), or balanced.")] = None,
    transforms: TransformsOption = None,
    column_weights: Annotated[list[str] | None, Option(metavar="A=2", help="Weights of columns.")] = None,
    ordination: OrdinationMethod = None,
    weight_kind: WeightKindOption = None,
) -> None:
    """Cluster by k-modes, or by k-prototypes if there are numbers."""
    run_modes(
        input_options,
        column_options,
        output_options,
        OrdinationOptions(axes_options, ordination),
        method,
        gamma,
        column_weights,
        transforms,
        k=k,
        max_k=max_k,
        missing=missing,
        init=init,
        algorithm=algorithm,
        n_init=n_init,
        seed=seed,
        max_iter=max_iter,
        weight_kind=weight_kind,
    )


@group.command("medoids")
def fit_medoids(
    input_options: InputOptions,
    distance_options: DistanceOptions,
    column_options: FitColumnOptions,
    output_options: OutputOptions,
    axes_options: AxesOptions,
    k: ClusterCount = None,
    seed: Seed = 0,
    max_k: Annotated[int, Option(help="The largest k to suggest.")] = 100,
    drop_missing: DropMissing = False,
    ordination: OrdinationMethod = None,
    weight_kind: WeightKindOption = None,
) -> None:
    """Cluster by k-medoids, under any dissimilarity."""
    run_medoids(
        input_options,
        column_options,
        distance_options,
        output_options,
        OrdinationOptions(axes_options, ordination),
        drop_missing,
        k=k,
        seed=seed,
        max_k=max_k,
        weight_kind=weight_kind,
    )


@group.command("mixture")
def fit_mixture(
    input_options: InputOptions,
    column_options: FitColumnOptions,
    output_options: OutputOptions,
    axes_options: AxesOptions,
    k: ClusterCount = None,
    probabilities: Probabilities = False,
    covariance: Annotated[str, Option(help="diagonal, tied, full, or auto to select by BIC.")] = "auto",
    prior: Annotated[float, Option(help="The strength of the prior; 0 is maximum likelihood.")] = 1,
    n_init: Annotated[int | None, Option(help="The number of starts.")] = None,
    seed: Seed = 0,
    max_k: Annotated[int, Option(help="The largest k to try.")] = 20,
    max_iter: Annotated[int, Option(help="The maximum number of iterations for each start.")] = 1000,
    transforms: TransformsOption = None,
    ordination: OrdinationMethod = None,
    weight_kind: WeightKindOption = None,
) -> None:
    """Fit latent classes or a Gaussian mixture."""
    run_mixture(
        input_options,
        column_options,
        output_options,
        OrdinationOptions(axes_options, ordination),
        transforms,
        probabilities,
        k=k,
        covariance=covariance,
        prior=prior,
        n_init=n_init,
        seed=seed,
        max_k=max_k,
        max_iter=max_iter,
        weight_kind=weight_kind,
    )


@group.command("segment")
def segment_rows(
    input_options: InputOptions,
    column_options: FitColumnOptions,
    output_options: OutputOptions,
    axes_options: AxesOptions,
    k: ClusterCount = None,
    along: Annotated[
        str | None, Option(metavar="COLUMN", help="The depth or date that the rows are sorted by.")
    ] = None,
    min_size: MinSize = None,
    max_k: Annotated[int, Option(help="The largest k to suggest.")] = 30,
    metric: Annotated[
        str | None, Option(help="A Euclidean metric, such as hellinger. By default, standardized.")
    ] = None,
    ordination: OrdinationMethod = None,
    weight_kind: WeightKindOption = None,
) -> None:
    """Split ordered rows into the optimal consecutive segments."""
    run_segment(
        input_options,
        column_options,
        output_options,
        OrdinationOptions(axes_options, ordination),
        along,
        k=k,
        min_size=min_size or 1,
        max_k=max_k,
        metric=metric,
        weight_kind=weight_kind,
    )
