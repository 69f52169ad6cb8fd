"""The adjusted Rand index of each method's defaults, given k, on planted groups with common defects.

Run `python -m benchmarks.default_quality`. Tables of the form PATH:LABEL_COLUMN are scored instead, if any is given.
"""

import sys

import numpy as np
import polars as pl

import klados as kl

METHODS = {
    "tree": lambda table, k: kl.agglomerate(table).cut(k=k),
    "medoids": kl.kmedoids,
    "prototypes": kl.kprototypes,
}
_ROW_COUNT, _COLUMN_COUNT, _SEED_COUNT = 600, 5, 10


def add_irrelevant_columns(columns, rng):
    coins = {f"coin_{index}": rng.choice(["heads", "tails"], _ROW_COUNT) for index in range(2)}
    return columns | coins | {"region": rng.choice([*"ABCDE"], _ROW_COUNT), "noise": rng.normal(size=_ROW_COUNT)}


def add_rare_flags(columns, rng):
    flags = rng.random((2, _ROW_COUNT)) < 0.015
    return columns | {"complained": flags[0].astype(int), "refunded": np.where(flags[1], "yes", "no")}


def add_skew(columns, rng):
    return columns | {name: np.exp(1.5 * columns[name] / columns[name].std()) for name in ("x0", "x1", "x2")}


def add_outliers(columns, rng):
    """Multiply the numbers of 2% of the rows by 5 to 20, as a slip of the decimal mark would."""
    is_outlier, names = rng.random(_ROW_COUNT) < 0.02, [f"x{index}" for index in range(_COLUMN_COUNT)]
    return columns | {name: columns[name] * np.where(is_outlier, rng.uniform(5, 20, _ROW_COUNT), 1) for name in names}


def add_blanks(columns, rng):
    return {
        name: pl.Series(values).scatter(np.flatnonzero(rng.random(_ROW_COUNT) < 0.05), None)
        for name, values in columns.items()
    }


DEFECTS = {
    "skew": add_skew,
    "outliers": add_outliers,
    "irrelevant columns": add_irrelevant_columns,
    "rare flags": add_rare_flags,
    "5% blanks": add_blanks,
}


def generate_table(defects, seed):
    """Return a table of 3 to 5 groups whose centres are at least 8 deviations apart, and their labels."""
    rng = np.random.default_rng(seed)
    k = 3 + seed % 3
    centers = rng.normal(size=(k, _COLUMN_COUNT))
    centers *= 8 / kl.dissimilarity(centers).condensed.min()
    labels = rng.choice(k, _ROW_COUNT, p=rng.dirichlet([15] * k))
    values = centers[labels] + rng.normal(size=(_ROW_COUNT, _COLUMN_COUNT))
    columns = {f"x{index}": column for index, column in enumerate(values.T)}
    for add_defect in defects:
        columns = add_defect(columns, rng)
    return pl.DataFrame(columns), labels


def score_methods(table, labels):
    k = len(np.unique(labels))
    return [kl.adjusted_rand(fit(table, k).labels, labels) for fit in METHODS.values()]


def score_planted_groups():
    cases = {"none": []} | {name: [defect] for name, defect in DEFECTS.items()} | {"all": list(DEFECTS.values())}
    for name, defects in cases.items():
        yield name, np.mean([score_methods(*generate_table(defects, seed)) for seed in range(_SEED_COUNT)], axis=0)


def score_real_tables(arguments):
    for path, _, label_column in (argument.rpartition(":") for argument in arguments):
        table = kl.read(path)
        yield path.rpartition("/")[2], score_methods(table.drop(label_column), table[label_column].to_numpy())


if __name__ == "__main__":
    print(f"| table | {' | '.join(METHODS)} |\n" + "| --- " * (len(METHODS) + 1) + "|")
    for name, scores in score_real_tables(sys.argv[1:]) if sys.argv[1:] else score_planted_groups():
        print(f"| {name} | {' | '.join(f'{score:.2f}' for score in scores)} |", flush=True)
