"""The fixed overhead of small calls in a long-lived process, in which every kernel is compiled."""

from functools import partial

import numpy as np

import klados as kl
from benchmarks.harness import Case
from benchmarks.peers import import_object, run_ckmeans, run_linkage, run_pdist

_WARM_UP_CALLS = 300  # a kernel that is not cached is interpreted at first


def register_small_case(name, generate_input, run_klados, peers):
    def prepare_klados(data):
        for _ in range(_WARM_UP_CALLS):
            run_klados(data)
        return partial(run_klados, data)

    contenders = {peer: lambda data, run=run: partial(run, data) for peer, run in peers.items()}
    Case(f"small {name}", generate_input, {"klados": prepare_klados, **contenders}, 1 if peers else None)


def generate_rows(rng):
    return rng.normal(size=(200, 5))


def generate_model_and_row(rng, convert_row):
    """Return k-prototypes of 15 numeric and 15 text columns, and the first row as `convert_row` makes it."""
    numbers = {f"x{index}": rng.normal(size=2000) for index in range(15)}
    texts = {f"c{index}": rng.choice(list("abcde"), 2000) for index in range(15)}
    frame = import_object("pandas.DataFrame")(numbers | texts)
    return kl.kprototypes(frame, 4), convert_row(frame[:1])


register_small_case(
    "breaks 1,000 k=5",
    lambda rng: rng.normal(size=1000),
    lambda x: kl.fisher(x, 5),
    {"ckmeans": lambda x: run_ckmeans(x, 5)},
)
register_small_case("distances 200x5", generate_rows, kl.dissimilarity, {"pdist": run_pdist})
register_small_case("Ward 200x5", generate_rows, kl.agglomerate, {"fastcluster": partial(run_linkage, method="ward")})

ROW_FORMATS = {
    "pandas": lambda row: row,
    "polars": lambda row: import_object("polars.DataFrame")(row.to_dict("list")),
    "dict": lambda row: row.to_dict("records")[0],
    "array": np.asarray,
}
for format_name, convert_row in ROW_FORMATS.items():
    register_small_case(
        f"predict 1x30, {format_name}",
        partial(generate_model_and_row, convert_row=convert_row),
        lambda model_and_row: model_and_row[0].predict(model_and_row[1]),
        {},
    )
