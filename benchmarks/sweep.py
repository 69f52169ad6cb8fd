"""Every function that has a peer, at 100 rows, a typical row count and ten times that, in every input format.

All contenders receive the same object, so any conversion that a peer needs counts in its time.
The target is to be no slower than the peer, within 0.3 ms.
"""

import sys
from functools import partial

import numpy as np

import klados as kl
from benchmarks.harness import Case
from benchmarks.input_formats import (
    BOOLEAN_FORMATS,
    CATEGORICAL_FORMATS,
    CATEGORY_ARRAY,
    MIXED_FORMATS,
    NUMERIC_FORMATS,
    UNIVARIATE_FORMATS,
    convert_to_pandas,
    create_code_generator,
    create_numeric_generator,
    generate_mixed_clusters,
    select_formats,
)
from benchmarks.peers import (
    convert_to_codes,
    convert_to_floats,
    describe_with_pandas,
    fit_faster_prototypes,
    fit_kluster_fudge,
    import_hierarchy_function,
    import_object,
    run_ckmeans,
    run_linkage,
    run_linkage_vector,
    run_pdist,
)
from benchmarks.processes import KLADOS_EXECUTABLE, create_temporary_directory, run_command


def register_sweep(title, formats, typical_row_count, run_klados, peers, build_arguments=lambda data: [data]):
    """Register a case for each format and row count. `build_arguments` maps a table to the timed calls' arguments."""

    def create_contender(function):
        return lambda data: partial(function, *build_arguments(data))

    contenders = {name: create_contender(function) for name, function in {"klados": run_klados, **peers}.items()}
    for format_name, generate_input in formats.items():
        for row_count in 100, typical_row_count, 10 * typical_row_count:
            name = f"sweep {title}, {format_name}, {row_count:,}"
            Case(name, partial(generate_input, row_count=row_count), contenders, 1, 3e-4, is_in_process=True)


def add_random_labels(data):
    return data, np.random.default_rng(0).integers(6, size=len(data))


def create_estimator(name, *arguments, **options):
    return import_object(f"klados.estimators.{name}")(*arguments, **options)


# Natural breaks
register_sweep(
    "fisher", UNIVARIATE_FORMATS, 50_000, lambda x: kl.fisher(x, 6), {"ckmeans": lambda x: run_ckmeans(x, 6)}
)
register_sweep(
    "fisher, choosing k",
    select_formats(UNIVARIATE_FORMATS, "array", "skewed", "integers"),
    50_000,
    kl.fisher,
    {"ckwrap": lambda x: import_object("ckwrap.ckmeans")(convert_to_floats(x), (1, 10))},
)
register_sweep(
    "Breaks.predict",
    select_formats(UNIVARIATE_FORMATS, "array", "pandas", "float32"),
    100_000,
    lambda breaks, _, x: breaks.predict(x),
    {"searchsorted": lambda _, edges, x: np.searchsorted(edges, x)},
    lambda x: (breaks := kl.fisher(x, 6), breaks.edges, x),
)
register_sweep(
    "FisherBreaks",
    select_formats(NUMERIC_FORMATS, "array", "pandas", "wide"),
    2000,
    lambda x: create_estimator("FisherBreaks", 6).fit_transform(x),
    {"ckmeans": lambda x: [run_ckmeans(column, 6) for column in convert_to_floats(x).T]},
)

# Dissimilarities
for metric in "euclidean", "seuclidean", "cosine", "cityblock":
    register_sweep(
        f"dissimilarity {metric}",
        NUMERIC_FORMATS if metric == "euclidean" else select_formats(NUMERIC_FORMATS, "array", "wide"),
        500,
        partial(kl.dissimilarity, metric=metric),
        {"pdist": lambda x, metric=metric: run_pdist(convert_to_floats(x), metric)},
    )
register_sweep(
    "dissimilarity jaccard",
    BOOLEAN_FORMATS,
    500,
    partial(kl.dissimilarity, metric="jaccard"),
    {"pdist": lambda x: run_pdist(np.asarray(x, bool), "jaccard")},
)
register_sweep(
    "dissimilarity hamming",
    CATEGORICAL_FORMATS,
    500,
    partial(kl.dissimilarity, metric="hamming"),
    {"pdist": lambda x: run_pdist(convert_to_codes(x), "hamming")},
)
for title, run_klados in (
    ("square", lambda result, _: result.square()),
    ("from_square", lambda _, square: kl.Dissimilarity.from_square(square)),
):
    register_sweep(
        f"Dissimilarity.{title}",
        select_formats(NUMERIC_FORMATS, "array"),
        500,
        run_klados,
        {"squareform": lambda _, matrix: import_object("scipy.spatial.distance.squareform")(matrix)},
        lambda x, title=title: (
            result := kl.dissimilarity(x),
            result.condensed if title == "square" else result.square(),
        ),
    )
register_sweep(
    "Dissimilarity.measure",
    select_formats(NUMERIC_FORMATS, "array", "wide"),
    500,
    lambda result, x: result.measure(x),
    {"cdist": lambda _, x: import_object("scipy.spatial.distance.cdist")(x, x)},
    lambda x: (kl.dissimilarity(x), x),
)

# Hierarchies
for method in "ward", "single", "average", "centroid":
    register_sweep(
        f"agglomerate {method}",
        NUMERIC_FORMATS
        if method == "ward"
        else select_formats(NUMERIC_FORMATS, "array", "skewed", "tied", "sorted", "wide"),
        600,
        partial(kl.agglomerate, linkage=method, metric="euclidean"),
        {"fastcluster": partial(run_linkage, method=method)}
        | ({} if method == "average" else {"linkage_vector": partial(run_linkage_vector, method=method)}),
    )
    register_sweep(
        f"compat.linkage {method}, condensed",
        select_formats(NUMERIC_FORMATS, "array", "skewed", "tied", "sorted"),
        600,
        lambda y, method=method: import_object("klados.compat.linkage")(y, method),
        {"fastcluster": partial(run_linkage, method=method)},
        lambda x: [run_pdist(x)],
    )
register_sweep(
    "agglomerate average, matching",
    select_formats(CATEGORICAL_FORMATS, "array", "booleans", "wide", "pandas strings"),
    600,
    partial(kl.agglomerate, linkage="average", metric="matching"),
    {"fastcluster": lambda x: run_linkage(convert_to_codes(x), "average", metric="hamming")},
)
register_sweep(
    "Agglomerative",
    select_formats(NUMERIC_FORMATS, "array", "pandas"),
    600,
    lambda x: create_estimator("Agglomerative", 6).fit(x),
    {"sklearn": lambda x: import_object("sklearn.cluster.AgglomerativeClustering")(6).fit(x)},
)
for title, typical_row_count, run_klados, run_peer in [
    (
        "cut",
        10_000,
        lambda tree, z, x: tree.cut(k=6),
        lambda tree, z, x: import_hierarchy_function("fcluster")(z, 6, "maxclust"),
    ),
    (
        "from_scipy",
        10_000,
        lambda tree, z, x: kl.Tree.from_scipy(z).order,
        lambda _, z, x: import_hierarchy_function("leaves_list")(z),
    ),
    (
        "cophenetic",
        500,
        lambda tree, z, x: tree.cophenetic(),
        lambda tree, z, x: import_hierarchy_function("cophenet")(z),
    ),
    (
        "cophenetic_correlation",
        500,
        lambda tree, z, x: tree.cophenetic_correlation(),
        lambda tree, z, x: import_hierarchy_function("cophenet")(z, run_pdist(x)),
    ),
    (
        "optimal_order",
        150,
        lambda tree, z, x: tree.optimal_order(),
        lambda tree, z, x: import_hierarchy_function("optimal_leaf_ordering")(z, run_pdist(x)),
    ),
    (
        "cut and predict",
        10_000,
        lambda tree, z, x: tree.cut(k=6).predict(x),
        lambda tree, z, x: (
            import_object("sklearn.neighbors.NearestCentroid")()
            .fit(x, import_hierarchy_function("fcluster")(z, 6, "maxclust"))
            .predict(x)
        ),
    ),
]:
    formats = select_formats(NUMERIC_FORMATS, "array", "sorted")
    register_sweep(
        f"Tree.{title}",
        formats,
        typical_row_count,
        run_klados,
        {"scipy": run_peer},
        lambda x: (tree := kl.agglomerate(x), tree.to_scipy(), x),
    )

# k-modes and k-prototypes
register_sweep("kmodes", CATEGORICAL_FORMATS, 3000, lambda x: kl.kmodes(x, 6), {"kluster-fudge": fit_kluster_fudge})
register_sweep(
    "KModes",
    select_formats(CATEGORICAL_FORMATS, "array", "floats", "pandas strings"),
    3000,
    lambda x: create_estimator("KModes", 6).fit(x),
    {"kluster-fudge": fit_kluster_fudge},
)
register_sweep(
    "Prototypes.predict",
    select_formats(CATEGORICAL_FORMATS, "array", "floats", "pandas", "pandas strings"),
    10_000,
    lambda result, _, x: result.predict(x),
    {"kluster-fudge": lambda _, model, x: model.predict(convert_to_codes(x))},
    lambda x: (kl.kmodes(x, 6), fit_kluster_fudge(x), x),
)
register_sweep(
    "kprototypes", MIXED_FORMATS, 3000, lambda x: kl.kprototypes(x, 6), {"fasterkmodes": fit_faster_prototypes}
)
register_sweep(
    "KPrototypes",
    select_formats(MIXED_FORMATS, "pandas"),
    3000,
    lambda x: create_estimator("KPrototypes", 6).fit(x),
    {"fasterkmodes": fit_faster_prototypes},
)
register_sweep(
    "kprototypes as k-means",
    select_formats(NUMERIC_FORMATS, "array", "skewed", "wide"),
    3000,
    lambda x: kl.kprototypes(x, 6, standardize=False, n_init=10),
    {"sklearn": lambda x: import_object("sklearn.cluster.KMeans")(6, n_init=10, random_state=0).fit(x)},
)

# Validity indices and descriptions
for name, peer_function, typical_row_count in (
    ("silhouette", "silhouette_samples", 500),
    ("calinski_harabasz", None, 10_000),
):
    register_sweep(
        name,
        select_formats(NUMERIC_FORMATS, "array", "pandas", "float32", "wide"),
        typical_row_count,
        lambda x, labels, name=name: getattr(kl, name)(x, labels, metric="euclidean"),
        {
            "sklearn": lambda *arguments, function_name=peer_function or f"{name}_score": import_object(
                f"sklearn.metrics.{function_name}"
            )(*arguments)
        },
        add_random_labels,
    )
register_sweep(
    "silhouette of a matrix",
    select_formats(NUMERIC_FORMATS, "array"),
    500,
    lambda result, _, labels: kl.silhouette(result, labels),
    {
        "sklearn": lambda _, *arguments: import_object("sklearn.metrics.silhouette_samples")(
            *arguments, metric="precomputed"
        )
    },
    lambda x: (result := kl.dissimilarity(x), result.square(), add_random_labels(x)[1]),
)
register_sweep(
    "adjusted_rand",
    {
        "integers": create_code_generator(2),
        "strings": create_code_generator(2, lambda table: CATEGORY_ARRAY[table].astype(str)),
    },
    100_000,
    lambda x: kl.adjusted_rand(*x.T),
    {"sklearn": lambda x: import_object("sklearn.metrics.adjusted_rand_score")(*x.T)},
)
register_sweep(
    "describe",
    MIXED_FORMATS | {"wide": NUMERIC_FORMATS["wide pandas"]},
    10_000,
    lambda x, labels: str(kl.describe(x, labels)),
    {"pandas": describe_with_pandas},
    add_random_labels,
)


# Files
def create_file_writer(suffix, writer_name):
    def write_file(frame):
        path = create_temporary_directory() / f"table.{suffix}"
        getattr(frame, writer_name)(path, index=False)
        return [path]

    return write_file


TABLES = {
    "mixed": generate_mixed_clusters,
    "numbers": NUMERIC_FORMATS["pandas"],
    "wide": create_numeric_generator(100, convert_to_pandas),
}
for suffix, typical_row_count, name in ("csv", 20_000, "csv"), ("parquet", 20_000, "parquet"), ("xlsx", 500, "excel"):
    peers = {"pandas": lambda path, name=name: import_object(f"pandas.read_{name}")(path)}
    register_sweep(
        f"read {suffix}",
        TABLES,
        typical_row_count,
        lambda path: kl.read(path),
        peers,
        create_file_writer(suffix, f"to_{name}"),
    )


# End-to-end commands, against scripts that read, cluster and write
SCRIPTS = {
    "breaks --column x0 -k 6": (
        NUMERIC_FORMATS["pandas"],
        100_000,
        "from ckmeans import ckmeans; labels = np.searchsorted([c[-1] for c in ckmeans(t.x0.to_numpy(), 6)], t.x0)",
    ),
    "tree -k 6": (
        NUMERIC_FORMATS["pandas"],
        3000,
        "from fastcluster import linkage_vector; from scipy.cluster.hierarchy import fcluster;"
        "labels = fcluster(linkage_vector(t / t.std(), 'ward'), 6, 'maxclust')",
    ),
    "modes -k 6": (
        CATEGORICAL_FORMATS["pandas strings"],
        20_000,
        "from kluster_fudge import KModes; model = KModes(6);"
        "model.fit(t.apply(lambda c: c.factorize()[0]).to_numpy('uint8')); labels = model.labels",
    ),
}
for command, (generate_input, typical_row_count, script) in SCRIPTS.items():
    full_script = f"import sys, numpy as np, pandas; t = pandas.read_csv(sys.argv[1]); {script};"
    full_script += "t.assign(cluster=labels).to_csv(sys.argv[2], index=False)"
    register_sweep(
        f"klados {command.split()[0]}",
        {"csv": generate_input},
        typical_row_count,
        lambda path, command=command: run_command(
            KLADOS_EXECUTABLE, *command.split(), path, "-o", path.with_name("out.csv")
        ),
        {
            "script": lambda path, code=full_script: run_command(
                sys.executable, "-c", code, path, path.with_name("out.csv")
            )
        },
        create_file_writer("csv", "to_csv"),
    )
