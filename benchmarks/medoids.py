"""k-medoids from a matrix and from rows. Klados's cost may exceed the peer's by at most 0.1%."""

from functools import partial
from importlib import import_module

import klados as kl
from benchmarks.distances import generate_mixed_table
from benchmarks.harness import Case
from benchmarks.wide import generate_topic_embeddings


def prepare_klados(data, k):
    return lambda: kl.kmedoids(data, k), lambda result: result.cost


def prepare_fasterpam(get_square_matrix, k):
    return (
        lambda: import_module("kmedoids").fasterpam(get_square_matrix(), k, random_state=0),
        lambda result: result.loss,
    )


def compute_square_matrix(x):
    distance = import_module("scipy.spatial.distance")
    return distance.squareform(distance.pdist(x))


def create_matrix_contenders(k):
    def prepare_peer(x):
        square_matrix = compute_square_matrix(x)
        return prepare_fasterpam(lambda: square_matrix, k)

    return {
        "klados": lambda x: prepare_klados(kl.Dissimilarity.from_condensed(kl.dissimilarity(x).condensed), k),
        "kmedoids": prepare_peer,
    }


def create_row_contenders(k):
    return {
        "klados": lambda x: prepare_klados(x, k),
        "kmedoids": lambda x: prepare_fasterpam(lambda: compute_square_matrix(x), k),
    }


for row_count in 10_000, 20_000:
    for k in 10, 50:
        for create_contenders, input_kind, target in (
            (create_matrix_contenders, "matrix", 4),
            (create_row_contenders, "rows", 5),
        ):
            Case(
                f"medoids {input_kind} {row_count:,}x10 k={k}",
                lambda rng, row_count=row_count: generate_topic_embeddings(rng, row_count, 10).astype(float),
                create_contenders(k),
                target,
                is_acceptable=lambda klados_cost, peer_cost: klados_cost <= peer_cost * 1.001,
            )

Case(
    "medoids mixed 100,000x20 k=8",
    lambda rng: generate_mixed_table(rng, 100_000),
    {"klados": lambda x: prepare_klados(x, 8)},
)


def generate_categorical_table(rng, row_count=10_000, column_count=30, level_count=6):
    """Return a table in which half of the values depend on the row's cluster."""
    codes = rng.integers(level_count, size=(row_count, column_count))
    is_dependent = rng.random(codes.shape) < 0.5
    codes[is_dependent] = rng.integers(level_count, size=(row_count, 1)).repeat(column_count, axis=1)[is_dependent]
    return import_module("pandas").DataFrame(codes.astype(str)).add_prefix("q").astype("category")


def prepare_silhouette(table, **options):
    labels = [row % 8 for row in range(len(table))]
    return lambda: kl.silhouette(table, labels, **options)


# The default metric, `mixed`, beside a metric that compares each category directly.
for name, generate_table, metric in (
    ("categorical 10,000x30", generate_categorical_table, "matching"),
    ("mixed 10,000x20", lambda rng: generate_mixed_table(rng, 10_000), "gower"),
):
    Case(
        f"medoids {name} k=8",
        generate_table,
        {
            "klados": lambda x: lambda: kl.kmedoids(x, 8),
            metric: lambda x, metric=metric: lambda: kl.kmedoids(x, 8, metric=metric),
        },
    )
    Case(
        f"silhouette {name}",
        generate_table,
        {"klados": prepare_silhouette, metric: partial(prepare_silhouette, metric=metric)},
    )
