"""A few new rows, which `ShortRowReader` reads, give what the same rows give within a long table."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import klados as kl
from klados.data.adapters.sources import open_source
from klados.data.short_rows import MAX_SHORT_ROW_COUNT, MixedBlock, ShortRowReader

FORMATS = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "pandas reversed": lambda columns: pd.DataFrame(columns).iloc[:, ::-1],
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "array": lambda columns: np.array(list(columns.values()), object).T,
}
METHODS = {
    "kprototypes": lambda table: kl.kprototypes(table, 3),
    "kprototypes with a missing level": lambda table: kl.kprototypes(table, 3, missing="level"),
    "kmedoids": lambda table: kl.kmedoids(table, 3),
    "gower": lambda table: kl.kmedoids(table, 3, metric="gower"),
}


def generate_columns():
    rng = np.random.default_rng(0)
    return {
        "colour": rng.choice(np.array(["red", "green", "blue", None]), 60).tolist(),
        "height": np.where(rng.random(60) < 0.2, None, rng.normal(170, 10, 60)).tolist(),
        "is_member": (rng.random(60) < 0.5).tolist(),
        "age": rng.integers(20, 60, 60).tolist(),
    }


def select_rows(columns, rows):
    return {name: cells[rows] for name, cells in columns.items()}


@pytest.fixture(scope="module", params=METHODS)
def model(request):
    return METHODS[request.param](generate_columns())


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("rows", [slice(0, 1), slice(7, 9), slice(MAX_SHORT_ROW_COUNT)])
def test_short_table_matches_long_table(model, format_name, rows):
    columns = generate_columns()
    short_table = FORMATS[format_name](select_rows(columns, rows))
    np.testing.assert_array_equal(model.predict(short_table), model.predict(columns)[rows])
    np.testing.assert_allclose(model.transform(short_table), model.transform(columns)[rows], rtol=1e-12)


@pytest.mark.parametrize("format_name", ["dict", "pandas", "polars", "arrow", "array"])
def test_short_table_is_read_as_block(model, format_name):
    short_table = FORMATS[format_name](select_rows(generate_columns(), slice(10)))
    assert isinstance(model.schema.conform(short_table).columns, MixedBlock)


@pytest.mark.parametrize(
    ("cells", "expected_cells"),
    [
        ({"age": "30"}, {}),
        ({"age": Decimal(30)}, {}),
        ({"is_member": "true"}, {}),
        ({"colour": " "}, {"colour": None}),
        ({"colour": np.nan}, {"colour": None}),
        ({"height": pd.NA}, {"height": None}),
    ],
)
def test_cells_that_need_conversion_are_converted(model, cells, expected_cells):
    row = {"colour": "red", "height": 170.0, "is_member": True, "age": 30}
    np.testing.assert_array_equal(model.transform(row | cells), model.transform(row | expected_cells))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"age": -999}, "Row 0 of column 'age' holds -999, far"),
        ({"age": "old"}, "Row 0 of column 'age' holds 'old', which is not a number"),
        ({"age": np.array(["2020-01-01"], "M8[ns]")}, "fitted on numbers in column 'age', but the new rows hold dates"),
        ({"height": np.inf}, "Row 0 of column 'height' is beyond"),
        ({"colour": "RED"}, "has never seen 1, such as 'RED'"),
        ({"colour": [["red"]]}, "nested values not supported, in column 'colour'"),
    ],
)
def test_invalid_cell_of_one_row_raises(model, cells, message):
    with pytest.raises(kl.InputError, match=message):
        model.predict({"colour": "red", "height": 170.0, "is_member": True, "age": 30} | cells)


def test_integer_beyond_float64_is_left_to_encoders():
    reader = ShortRowReader(["numeric"], [None])
    assert reader.read_block(open_source({"age": [10**30]}), [0]).numbers.values.tolist() == [[1e30]]
    assert reader.read_block(open_source({"age": [10**400]}), [0]) is None


def test_row_of_missing_values_is_unassigned():
    model = kl.kprototypes(generate_columns(), 3)
    assert model.predict(dict.fromkeys(generate_columns())).tolist() == [-1]


def test_predict_leaves_no_cache_in_pickle_or_derived_result():
    columns = generate_columns()
    model, rows = kl.kprototypes(columns, 3), select_rows(columns, slice(10))
    labels = model.predict(rows)
    restored = pickle.loads(pickle.dumps(model))
    assert "_predictor" not in vars(restored)
    assert "_short_row_reader" not in vars(restored.schema)
    np.testing.assert_array_equal(restored.predict(rows), labels)
    np.testing.assert_array_equal(model.renumber_by_size(np.arange(3)).predict(rows), 2 - labels)


@pytest.mark.parametrize("row_count", [1, 100])
def test_integer_beyond_float64_raises_error_that_names_its_column(row_count):
    model = kl.kprototypes({"x": [1.5, 2.5, 9.5], "y": [1.5, 2.5, 7.5]}, 2)
    with pytest.raises(kl.InputError, match=r"Integers beyond .* in column 'y'"):
        model.predict({"x": [1.0] * row_count, "y": [10**400] * row_count})


def test_error_names_first_row_that_is_not_a_number():
    model = kl.kprototypes({"x": [1.5, 2.5, 9.5]}, 2)
    with pytest.raises(kl.InputError, match=r"Row 1 of column 'x' holds 'R5', .* or leave the column out"):
        model.predict({"x": ["2.5", "R5", "R0"]})
