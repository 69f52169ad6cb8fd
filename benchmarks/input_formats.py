"""Input formats for `sweep.py`. Each is a function of `rng` and `row_count` that returns a table."""

from functools import partial

import numpy as np

from benchmarks.modes import CATEGORIES, generate_codes
from benchmarks.peers import import_object
from benchmarks.trees import generate_mixture

CATEGORY_ARRAY = np.array(CATEGORIES, object)


def convert_to_pandas(table):
    return import_object("pandas.DataFrame")(table).add_prefix("x")


def convert_to_polars(table):
    return import_object("polars.from_pandas")(convert_to_pandas(table))


def create_numeric_generator(column_count, transform=lambda table: table):
    return lambda rng, row_count: transform(generate_mixture(rng, row_count, column_count))


def create_code_generator(column_count, transform=lambda table: table):
    return lambda rng, row_count: transform(generate_codes(rng, row_count, column_count, 6).astype(np.int64))


def generate_mixed_clusters(rng, row_count):
    table = generate_codes(rng, row_count, 12, 6)
    return convert_to_pandas(table[:, :6] + rng.normal(size=(row_count, 6))).join(
        convert_to_pandas(CATEGORY_ARRAY[table[:, 6:]]).add_prefix("q")
    )


NUMERIC_FORMATS = {
    "array": create_numeric_generator(8),
    "pandas": create_numeric_generator(8, convert_to_pandas),
    "polars": create_numeric_generator(8, convert_to_polars),
    "lists": create_numeric_generator(8, np.ndarray.tolist),
    "float32": create_numeric_generator(8, np.float32),
    "Fortran": create_numeric_generator(8, np.asfortranarray),
    "skewed": create_numeric_generator(8, np.exp),
    "tied": create_numeric_generator(8, lambda table: np.round(table / 3)),
    "sorted": create_numeric_generator(8, partial(np.sort, axis=0)),
    "wide": create_numeric_generator(300),
    "wide pandas": create_numeric_generator(300, convert_to_pandas),
}
UNIVARIATE_FORMATS = {
    "array": create_numeric_generator(1, np.ravel),
    "pandas": create_numeric_generator(1, lambda table: convert_to_pandas(table)["x0"]),
    "polars": create_numeric_generator(1, lambda table: convert_to_polars(table)["x0"]),
    "list": create_numeric_generator(1, lambda table: table.ravel().tolist()),
    "float32": create_numeric_generator(1, lambda table: np.float32(table.ravel())),
    "strided": create_numeric_generator(4, lambda table: table[:, 0]),
    "skewed": create_numeric_generator(1, lambda table: np.exp(table.ravel())),
    "integers": create_numeric_generator(1, lambda table: np.int64(10 * table.ravel())),
    "sorted": create_numeric_generator(1, lambda table: np.sort(table.ravel())),
}
CATEGORICAL_FORMATS = {
    "array": create_code_generator(15),
    "pandas": create_code_generator(15, convert_to_pandas),
    "polars": create_code_generator(15, convert_to_polars),
    "floats": create_code_generator(15, np.float64),
    "Fortran": create_code_generator(15, np.asfortranarray),
    "sparse codes": create_code_generator(15, lambda table: table * 50),
    "booleans": create_code_generator(15, lambda table: table > 2),
    "skewed": create_code_generator(15, lambda table: table // 4),
    "sorted": create_code_generator(15, lambda table: table[np.lexsort(table.T)]),
    "wide": create_code_generator(300),
    "wide pandas": create_code_generator(300, convert_to_pandas),
    "strings": create_code_generator(15, lambda table: CATEGORY_ARRAY[table].astype(str)),
    "objects": create_code_generator(15, lambda table: CATEGORY_ARRAY[table]),
    "pandas strings": create_code_generator(15, lambda table: convert_to_pandas(CATEGORY_ARRAY[table])),
    "pandas categories": create_code_generator(
        15, lambda table: convert_to_pandas(CATEGORY_ARRAY[table]).astype("category")
    ),
    "polars strings": create_code_generator(15, lambda table: convert_to_polars(CATEGORY_ARRAY[table])),
}
BOOLEAN_FORMATS = {
    "array": create_numeric_generator(60, lambda table: table > 0),
    "integers": create_numeric_generator(60, lambda table: np.int64(table > 0)),
    "pandas": create_numeric_generator(60, lambda table: convert_to_pandas(table > 0)),
    "polars integers": create_numeric_generator(60, lambda table: convert_to_polars(np.int64(table > 0))),
}
MIXED_FORMATS = {
    "pandas": generate_mixed_clusters,
    "polars": lambda rng, row_count: import_object("polars.from_pandas")(generate_mixed_clusters(rng, row_count)),
}


def select_formats(formats, *names):
    return {name: formats[name] for name in names}
