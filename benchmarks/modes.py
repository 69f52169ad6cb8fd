"""k-modes and k-prototypes, with 10 initializations for each contender.

The compared output is the cost, which must not exceed a peer's.
"""

from importlib import import_module

import numpy as np

import klados as kl
from benchmarks.harness import Case, get_shared_table_path, is_no_worse

CATEGORIES = ["bus", "car", "train", "bicycle", "walking"]  # no scale, which would be read as a rating


def generate_codes(rng, row_count, column_count, k, is_clustered=True):
    table = rng.integers(5, size=(row_count, column_count), dtype=np.uint8)
    if is_clustered:
        modes = rng.integers(5, size=(k, column_count), dtype=np.uint8)[rng.integers(k, size=row_count)]
        np.copyto(table, modes, where=rng.random(table.shape, np.float32) < 0.6)
    return table


def create_klados_contender(k, **options):
    return lambda x: (lambda: kl.kmodes(x, k, **options), lambda result: result.cost)


def fit_model(model, *data):
    model.fit(*data)
    return model


def create_peer_contenders(k):
    return {
        "fasterkmodes": lambda x: (
            lambda: fit_model(import_module("FasterKModes").FasterKModes(k, random_state=0, print_log=False), x),
            lambda model: model.best_cost,
        ),
        "kluster-fudge": lambda x: (
            lambda: fit_model(import_module("kluster_fudge").KModes(k, random_state=0), x),
            lambda model: model.cost_,
        ),
    }


def read_codes(name, label_column):
    table = kl.read(get_shared_table_path(name), na=[""]).drop(label_column)
    return np.column_stack([np.unique(column.to_numpy(), return_inverse=True)[1] for column in table]).astype(np.uint8)


TABLES = {
    f"{row_count:,}x{column_count} k={k} {'planted' if is_clustered else 'structureless'}": (
        lambda rng, arguments=(row_count, column_count, k, is_clustered): generate_codes(rng, *arguments),
        k,
        target,
    )
    for row_count, column_count, k, target in [
        (5000, 20, 8, 10),
        (100_000, 30, 10, 10),
        (10**6, 30, 10, 10),
        (100_000, 200, 10, 5),
        (100_000, 30, 100, 5),
    ]
    for is_clustered in (True, False)
}
if get_shared_table_path("mushroom"):
    TABLES["mushroom k=10"] = lambda rng: read_codes("mushroom", "edibility"), 10, 10
for name, (generate_input, k, target) in TABLES.items():
    Case(
        f"modes {name}",
        generate_input,
        {"klados": create_klados_contender(k, n_init=10)} | create_peer_contenders(k),
        target,
        is_acceptable=is_no_worse,
    )
    if name.startswith(("5,000", "100,000x30 k=10 ", "mushroom")):
        Case(
            f"modes {name}, defaults",
            generate_input,
            {"klados": create_klados_contender(k)} | create_peer_contenders(k),
            2,
            is_acceptable=is_no_worse,
        )

Case(
    "modes online 5,000x20 k=8",
    lambda rng: generate_codes(rng, 5000, 20, 8),
    {
        "klados": create_klados_contender(8, algorithm="online", init="huang", n_init=10),
        "kmodes": lambda x: (
            lambda: import_module("kmodes.kmodes").KModes(8, init="Huang", n_init=10, random_state=0).fit(x)
        ),
    },
    100,
)
Case(
    "modes scale 10,000,000x30 k=10 (286 MiB)",
    lambda rng: generate_codes(rng, 10**7, 30, 10),
    {"klados": create_klados_contender(10, n_init=10)},
)


def create_string_contender(library):
    def prepare_call(x):
        polars = import_module("polars")
        frame = polars.DataFrame(x).select(polars.all().replace_strict(dict(enumerate(CATEGORIES))))
        frame = frame.to_pandas() if library == "pandas" else frame
        return lambda: kl.kmodes(frame, 10, n_init=10)

    return prepare_call


for library in "polars", "pandas":
    Case(
        f"modes strings 1,000,000x30 {library}",
        lambda rng: generate_codes(rng, 10**6, 30, 10),
        {"klados": create_string_contender(library), "klados on codes": create_klados_contender(10, n_init=10)},
        0.5,
    )


def generate_prototype_input(rng):
    table = generate_codes(rng, 100_000, 20, 10).astype(np.float32)
    table[:, :10] += rng.normal(size=(100_000, 10))
    return table, 10


def read_adult(rng):
    table = kl.read(get_shared_table_path("adult"), na=[""])[:, :14]
    numeric_values = np.column_stack([column.to_numpy() for column in table if column.dtype.is_numeric()])
    code_columns = [
        np.unique(column.to_numpy(), return_inverse=True)[1] for column in table if not column.dtype.is_numeric()
    ]
    return np.column_stack(
        [(numeric_values - numeric_values.mean(axis=0)) / numeric_values.std(axis=0), *code_columns]
    ).astype(np.float32), numeric_values.shape[1]


def compute_prototype_cost(data, labels):
    (table, numeric_count), labels, cost = data, np.asarray(labels), 0.0
    for cluster_rows in (table[labels == cluster].astype(float) for cluster in np.unique(labels)):
        cost += cluster_rows[:, :numeric_count].var(axis=0).sum() * len(cluster_rows)
        cost += sum(
            len(cluster_rows) - np.bincount(column.astype(int)).max() for column in cluster_rows[:, numeric_count:].T
        )
    return cost


def prepare_klados_prototypes(data):
    table, numeric_count = data
    columns = {
        index: column if index < numeric_count else column.astype(np.uint8)
        for index, column in enumerate(table.T.copy())
    }
    options = {
        "gamma": 1,
        "standardize": False,
        "n_init": 10,
        "types": dict.fromkeys(range(numeric_count, table.shape[1]), "nominal"),
    }
    return lambda: kl.kprototypes(columns, 10, **options), lambda result: compute_prototype_cost(data, result.labels)


def prepare_peer_prototypes(data):
    table, numeric_count = data
    model_class = import_module("FasterKModes").FasterKPrototypes
    return (
        lambda: fit_model(
            model_class(10, gamma=1.0, random_state=0, print_log=False),
            table,
            list(range(numeric_count, table.shape[1])),
        ),
        lambda result: compute_prototype_cost(data, result.predict(table)),
    )


for name, generate_input in {
    "100,000x(10+10)": generate_prototype_input,
    "adult": get_shared_table_path("adult") and read_adult,
}.items():
    if generate_input:
        Case(
            f"prototypes {name} k=10",
            generate_input,
            {"klados": prepare_klados_prototypes, "fasterkmodes": prepare_peer_prototypes},
            5,
            is_acceptable=is_no_worse,
        )
