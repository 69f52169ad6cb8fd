"""File I/O: reading a table, and an end-to-end command that reads, classifies and writes one."""

import sys
from functools import partial
from importlib import import_module

import numpy as np

import klados as kl
from benchmarks.harness import Case
from benchmarks.processes import KLADOS_EXECUTABLE, create_temporary_directory, run_command

ROW_COUNT = 10**6
BREAKS_SCRIPT = """
import sys, numpy as np, polars as pl, ckmeans
table = pl.read_csv(sys.argv[1])
values = table["x"].to_numpy()
labels = np.searchsorted([group[-1] for group in ckmeans.ckmeans(values, 5)[:-1]], values)
table.with_columns(cluster=labels).write_csv(sys.argv[2])
"""


def write_table(kind, suffix, rng):
    """Write a temporary table and return its path. It has 20 float columns, or 7 float, 5 integer and 8 categorical."""
    pl = import_module("polars")
    float_column_count = 20 if kind == "numeric" else 7
    columns = {
        f"v{index}" if index else "x": rng.normal(size=ROW_COUNT).round(4) for index in range(float_column_count)
    }
    if kind == "mixed":
        categories = pl.Series(["yes", "no", "don't know", "très bien"])
        columns |= {f"n{index}": rng.integers(0, 90, ROW_COUNT) for index in range(5)}
        columns |= {f"q{index}": categories.gather(rng.integers(0, 4, ROW_COUNT)) for index in range(8)}
    path = create_temporary_directory() / f"table.{suffix}"
    getattr(pl.DataFrame(columns), f"write_{suffix}")(path)
    return path


def create_reader_contender(library, suffix):
    return lambda path: partial(getattr(import_module(library), f"read_{suffix}"), path)


for kind in "numeric", "mixed":
    for library, suffix, target in ("polars", "csv", 0.7), ("pandas", "csv", 1), ("polars", "parquet", 0.9):
        contenders = {"klados": lambda path: partial(kl.read, path), library: create_reader_contender(library, suffix)}
        Case(
            f"file read {kind} {suffix} 1,000,000x20, {library}", partial(write_table, kind, suffix), contenders, target
        )
    Case(
        f"file breaks -o, {kind} csv 1,000,000x20",
        partial(write_table, kind, "csv"),
        {
            "klados": lambda path: partial(
                run_command,
                KLADOS_EXECUTABLE,
                "breaks",
                path,
                "--column",
                "x",
                "-k",
                "5",
                "-o",
                path.with_name("out.csv"),
            ),
            "polars, ckmeans": lambda path: partial(
                run_command, sys.executable, "-c", BREAKS_SCRIPT, path, path.with_name("out.csv")
            ),
        },
        1.5,
    )


def generate_survey(rng, row_count, column_count):
    """Return decimals, ratings, categories, dates and codes such as `item 7`. Every other column has blank cells."""
    pl = import_module("polars")
    categories = pl.Series(["yes", "no", "don't know", "très bien"])
    generators = [
        *[lambda: pl.Series(rng.normal(50, 10, row_count).round(2))] * 6,
        *[lambda: pl.Series(rng.choice([1, 2, 3, 4, 5, 8, 9], row_count))] * 6,
        *[lambda: categories.gather(rng.integers(0, 4, row_count))] * 6,
        lambda: pl.Series(rng.integers(18_000, 20_000, row_count)).cast(pl.Date),
        lambda: "item " + pl.Series(rng.integers(0, 200, row_count)).cast(pl.String),
    ]
    columns = [generators[index % len(generators)]().alias(f"v{index}") for index in range(column_count)]
    for column in columns[1::2]:
        column.scatter(np.flatnonzero(rng.random(row_count) < 0.03), None)
    return pl.DataFrame(columns)


def write_survey(suffix, row_count, column_count, rng):
    """Write `generate_survey` to a temporary file. In SPSS and Stata, the ratings have labels and missing codes."""
    table, path = generate_survey(rng, row_count, column_count), create_temporary_directory() / f"survey.{suffix}"
    if suffix in ("csv", "xlsx"):
        (table.write_csv if suffix == "csv" else table.write_excel)(path)
        return path
    ratings = [column.name for column in table if column.dtype.is_integer()]
    labels = {code: f"level {code}" for code in range(1, 6)} | {8: "Don't know", 9: "Refused"}
    options = {"missing_ranges": {name: [8, 9] for name in ratings}} if suffix == "sav" else {}
    write_file = getattr(import_module("pyreadstat"), f"write_{suffix}")
    write_file(table.to_pandas(), path, variable_value_labels=dict.fromkeys(ratings, labels), **options)
    return path


def write_wide_csv(kind, rng):
    """Write 300 named rows of 5,000 decimals or counts. The counts are quoted as R's `write.csv` does."""
    pl, shape = import_module("polars"), (300, 5000)
    values = rng.normal(size=shape).round(4) if kind == "decimals" else rng.poisson(rng.exponential(5, shape[1]), shape)
    table = pl.DataFrame(values, [f"gene{index}" for index in range(shape[1])])
    table.insert_column(0, pl.Series("sample", [f"s{index}" for index in range(shape[0])]))
    path = create_temporary_directory() / "wide.csv"
    table.write_csv(path, quote_style="necessary" if kind == "decimals" else "non_numeric")
    return path


def write_date_csv(rng):
    pl, path = import_module("polars"), create_temporary_directory() / "dates.csv"
    pl.DataFrame(rng.integers(18_000, 20_000, (300, 1000))).cast(pl.Date).write_csv(path)
    return path


def write_rating_csv(rng):
    pl, path = import_module("polars"), create_temporary_directory() / "ratings.csv"
    pl.DataFrame(rng.choice(["1 = Never", "2 = Rarely", "3 = Often", "NA"], (300, 1000))).write_csv(path)
    return path


def create_date_contender(path):
    return partial(import_module("polars").read_csv, path, try_parse_dates=True)


def add_read_case(name, write_input, peer_name, create_peer, target):
    Case(
        f"file read {name}",
        write_input,
        {"klados": lambda path: partial(kl.read, path), peer_name: create_peer},
        target,
    )


def create_calamine_contender(path):
    return partial(import_module("pandas").read_excel, path, engine="calamine")


PANDAS_CSV_CONTENDER = create_reader_contender("pandas", "csv")
for kind in "decimals", "counts":
    add_read_case(f"wide csv of {kind} 300x5,000", partial(write_wide_csv, kind), "pandas", PANDAS_CSV_CONTENDER, 1)
add_read_case("wide csv of dates 300x1,000", write_date_csv, "polars", create_date_contender, 0.5)
add_read_case("wide csv of ratings 300x1,000", write_rating_csv, "polars", create_date_contender, 1)
add_read_case("survey csv 1,000,000x20", partial(write_survey, "csv", ROW_COUNT, 20), "pandas", PANDAS_CSV_CONTENDER, 1)
add_read_case(
    "survey xlsx 20,000x50", partial(write_survey, "xlsx", 20_000, 50), "pandas", create_calamine_contender, 0.8
)
for suffix in "sav", "dta":
    write_input, create_peer = partial(write_survey, suffix, 20_000, 50), create_reader_contender("pyreadstat", suffix)
    add_read_case(f"survey {suffix} 20,000x50", write_input, "pyreadstat", create_peer, 0.8)


def write_geojson(kind, rng):
    """Write 30,000 points, or 3,000 polygons of 129 vertices, with 8 numeric properties."""
    shapely, count = import_module("shapely"), 30_000 if kind == "points" else 3000
    points = shapely.points(rng.uniform(0, 50, (count, 2)))
    geometries = points if kind == "points" else shapely.buffer(points, 0.1, quad_segs=32)
    properties = {f"v{index}": rng.normal(size=count).round(3) for index in range(8)}
    path = create_temporary_directory() / "layer.geojson"
    import_module("geopandas").GeoDataFrame(properties, geometry=geometries, crs=4326).to_file(path)
    return path


for kind in "points", "polygons":
    add_read_case(
        f"geojson of {kind}",
        partial(write_geojson, kind),
        "geopandas",
        create_reader_contender("geopandas", "file"),
        0.8,
    )


def append_labels_with_pyreadstat(path):
    pyreadstat = import_module("pyreadstat")
    frame, metadata = pyreadstat.read_sav(path, user_missing=True)
    options = {"variable_value_labels": metadata.variable_value_labels, "missing_ranges": metadata.missing_ranges}
    pyreadstat.write_sav(frame.assign(cluster=0), path.with_stem("peer"), row_compress=True, **options)


Case(
    "file write survey sav 20,000x50",
    partial(write_survey, "sav", 20_000, 50),
    {
        "klados": lambda path: partial(kl.write, path.with_stem("out"), path, labels=np.zeros(20_000, int)),
        "pyreadstat": lambda path: partial(append_labels_with_pyreadstat, path),
    },
    0.8,
)
