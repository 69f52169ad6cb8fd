"""The sentences of a report's Method section, for a reader who does not program."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from klados.core.partition import Partition
from klados.core.summary import format_value
from klados.data.cover import CoverEncoding
from klados.data.encoder import Encoder
from klados.data.roles import IGNORED, NOT_SELECTED, WEIGHTS
from klados.data.schema import Schema
from klados.distance.fitted_metric import Metric
from klados.distance.metrics.mixed import HAS_IMPUTED_VALUES
from klados.errors import format_count
from klados.methods.breaks.result import Breaks
from klados.methods.hierarchy.approximate_result import ApproximateCut
from klados.methods.hierarchy.cut import Cut
from klados.methods.hierarchy.density.cutting import has_noise_rule
from klados.methods.hierarchy.min_size import format_size
from klados.methods.medoids.result import Medoids
from klados.methods.mixture.result import Mixture
from klados.methods.ordination.projection import TITLES, Projection
from klados.methods.prototypes.result import Prototypes
from klados.methods.segmentation.result import Runs
from klados.report.findings import join_words

_MAX_LISTED_COLUMNS = 40
_UNLISTED_REASONS = IGNORED, NOT_SELECTED, WEIGHTS, "geometry"
_LINKAGE_TITLES = {"ward": "Ward's method", "genie": "the Genie linkage", "density": "the density linkage of HDBSCAN"}
_METRIC_TITLES = {
    "mixed": "the Euclidean distance, on standardized numbers and an indicator for each category",
    "standardized": "the Euclidean distance on standardized columns",
    "euclidean": "the Euclidean distance",
    "manhattan": "the Manhattan distance",
    "hellinger": "the Hellinger distance",
    "gower": "Gower's dissimilarity",
    "bray_curtis": "the Bray-Curtis dissimilarity",
    "jaccard": "the Jaccard dissimilarity",
}
_TRANSFORM_SENTENCES = {  # by the heading of a column's transform
    "Logarithm": "The logarithm was taken of {}.",
    "Logarithm of 1 + x": "The logarithm of 1 + x was taken of {}.",
    "Outliers pulled in": "Far outliers were pulled in for {}.",
    "Ranks": "Ranks replaced the values of {}.",
    "Weighed as a category": "The weight of a category was given to {}.",
}


def format_method(result: Partition, unit: str) -> list[str]:
    """Return a paragraph on the data, and one on the clustering."""
    return [" ".join(_describe_data(result, unit)), " ".join(_describe_algorithm(result, unit))]


def _describe_data(result: Partition, unit: str) -> Iterator[str]:
    schema = result.source_schema
    if result.schema is None or schema is None:
        yield f"The groups were formed from a given matrix of dissimilarities between the {unit}."
    else:
        yield from _describe_columns(result, schema)
    yield from _describe_transforms(_get_encoder(result))
    if result.schema is not None and isinstance(projection := result.schema.transform, Projection):
        share = projection.eigenvalues[: projection.n_axes].sum() / projection.total_inertia
        axes = "axis, which holds" if projection.n_axes == 1 else f"{projection.n_axes} axes, which hold"
        yield f"{TITLES[projection.method]} reduced the data to its first {axes} {share:.0%} of the inertia."
    reasons = {} if schema is None else schema.roles.exclusion_reasons
    if weight_columns := [name for name, reason in reasons.items() if reason == WEIGHTS]:
        yield f"The {unit} were weighted by {weight_columns[0]}."
    elif result.fit_parameters.is_weighted:
        yield f"The {unit} were weighted."


def _describe_columns(result: Partition, schema: Schema) -> Iterator[str]:
    kinds = dict.fromkeys(result.pooled, "numeric") if isinstance(result, Breaks) and result.pooled else None
    kinds = kinds or schema.get_input_kinds()
    listing = f": {_format_column_groups(kinds)}" if schema.has_column_names else ""
    yield f"The groups were formed from {format_count(len(kinds), 'column')}{listing}."
    if schema.roles.centers_ratings:
        yield "Ratings were centred on each respondent's own mean, to remove response styles. The tables show raw ones."
    if any(encoding.is_coded for encoding in schema.roles.select_derivations(CoverEncoding).values()):
        yield "Braun-Blanquet codes were converted to van der Maarel's scale from 1 to 9."
    # `read` gives the name `row_names` to a first column without a heading, so the user's file has no such column.
    reasons = [(name, reason) for name, reason in schema.roles.exclusion_reasons.items() if name != "row_names"]
    if automatic := {name: reason for name, reason in reasons if reason not in _UNLISTED_REASONS}:
        yield f"The analysis left out {_format_column_groups(automatic)}."


def _format_column_groups(tags: dict[Hashable, str]) -> str:
    """Return the columns grouped by tag, as in "a and b (numeric); c (nominal)"."""
    return "; ".join(f"{names} ({tag.replace('_', ' ')})" for tag, names in _group_columns(tags).items())


def _group_columns(tags: dict[Hashable, str]) -> dict[str, str]:
    names_by_tag = defaultdict(list)
    for name, tag in tags.items():
        names_by_tag[tag].append(str(name))
    return {tag: join_words(names, _MAX_LISTED_COLUMNS) for tag, names in names_by_tag.items()}


def _describe_transforms(encoder: Encoder | None) -> Iterator[str]:
    headings = {} if encoder is None else {name: transform.heading for name, transform in encoder.transforms.items()}
    for heading, names in _group_columns(headings).items():
        yield _TRANSFORM_SENTENCES.get(heading, f"{heading}: {{}}.").format(names)
    if encoder is not None and encoder.row_transform is not None:
        yield encoder.row_transform.note


def _get_encoder(result: Partition) -> Encoder | None:
    match result:
        case Cut() if result.tree.fitted_metric is not None:
            return result.tree.fitted_metric.encoder
        case Medoids() | Runs() if result.fitted_metric is not None:
            return result.fitted_metric.encoder
        case Prototypes() | ApproximateCut():
            return result.model.encoder
        case Mixture():
            return result.encoding.encoder
    return None


def _describe_algorithm(result: Partition, unit: str) -> Iterator[str]:
    match result:
        case Cut():
            yield from _describe_tree(result, unit)
        case ApproximateCut():
            yield f"The {unit} were summarized by {len(result.tree):,} centres, which Ward's method merged into a tree."
            yield f"The tree, which is exact only for those centres, was cut into {format_count(result.k, 'group')}."
        case Prototypes():
            yield f"The {unit} were clustered by {result.method}, which assigns each to the nearest group centre."
        case Medoids():
            yield f"The {unit} were clustered by k-medoids, which builds each group around its most central member."
            yield from _describe_metric(result.fitted_metric)
        case Mixture():
            model = f"mixture with {result.covariance} covariance" if result.covariance else "latent class model"
            yield f"A {model} was fitted, and each of the {unit} was assigned to its most probable class."
            yield f"The model has a BIC of {result.bic:,.1f} and an entropy of {result.entropy:.2f}."
            yield from [] if result.statistics.converged else ["The fit did not converge."]
        case Breaks():
            yield "The classes are natural breaks (Fisher-Jenks), which have the least possible variance within them."
            yield f"They explain {result.explained:.1%} of the variance."
        case Runs():
            yield f"The {unit} were split, in their order, into the segments with the least possible sum of squares."
            yield from _describe_metric(result.fitted_metric)
        case _:
            yield f"The {unit} were clustered by {result.fit_parameters.method}."
    if (min_size := result.fit_parameters.options.get("min_size", 1)) > 1:
        yield f"Each group had to hold at least {min_size:,} {unit}."


def _describe_metric(metric: Metric | None) -> Iterator[str]:
    if metric is not None:
        title = _METRIC_TITLES.get(metric.name, f"the {metric.name.replace('_', ' ')} dissimilarity")
        yield f"Differences were measured by {title}."
        if metric.encoder.statistics.get(HAS_IMPUTED_VALUES):
            yield "Missing values were imputed."


def _describe_tree(cut: Cut, unit: str) -> Iterator[str]:
    tree = cut.tree
    name = (tree.linkage or "a given").partition(",")[0]  # a cumulative tree appends a note
    linkage = _LINKAGE_TITLES.get(name, f"{name.replace('_', ' ')} linkage")
    yield f"The {unit} were merged into a tree by {linkage}."
    yield from _describe_metric(tree.fitted_metric)
    if tree.edges is not None:
        yield f"Only neighbouring {unit} could merge, so each group is connected."
    if tree.linked_island_count:
        yield f"To that end, {format_count(tree.linked_island_count, 'island')} got a link to the nearest land."
    yield _format_cut_rule(cut, unit)
    if cut.moved is not None:
        yield f"The cut was then consolidated, which moved {cut.moved:,} of the {unit} to a group that fits better."


def _format_cut_rule(cut: Cut, unit: str) -> str:
    rule, groups = cut.rule or {}, format_count(cut.k, "group")
    if "size_weights" in rule:
        quantity = f"a total {rule['size_weights'] or 'size'} of at least {format_size(rule['min_size'])}"
        search = "" if cut.tree.edges is None else ", and their boundaries were moved to make them more uniform"
        return f"The tree was divided into {groups}, each with {quantity}{search}."
    if "min_size" not in rule:
        return f"The tree was cut into {groups}."
    groups += f" of {format_value(rule['min_size'])} or more {unit}"
    if has_noise_rule(rule):
        return f"Its most persistent branches make {groups}, and the others are noise."
    if "deep_split" in rule:
        return f"A dynamic cut, with a deep split of {rule['deep_split']}, took {groups}, each at its own height."
    return f"The tree was cut into {groups}, and smaller branches joined the nearest group."
