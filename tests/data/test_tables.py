import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import klados as kl
from klados.data.column_selection import ColumnSelection
from klados.data.table import extract_column, prepare_table

COLUMNS = {"name": list("abcdef"), "x": [1.0, 1.2, None, 8, 9, 9.5], "kind": ["u", "u", "u", "v", None, "v"]}


@pytest.mark.parametrize(
    ("create_table", "expected_type"),
    [(dict, pl.DataFrame), (pl.DataFrame, pl.DataFrame), (pd.DataFrame, pd.DataFrame), (pa.table, pa.Table)],
)
def test_dataframe_libraries_give_same_result(create_table, expected_type):
    data = create_table(COLUMNS)
    result = kl.kprototypes(data, 2)
    assert result.members() == [list("abc"), list("def")]
    assert isinstance(result.centers, expected_type)
    assert isinstance(kl.describe(data, result).levels, expected_type)
    assert kl.fisher(data, 2).labels.tolist() == [0, 0, -1, 1, 1, 1]
    assert "Identifier, not clustered on: name" in str(result)


def test_result_preserves_pandas_index():
    frame = pd.DataFrame({"x": [1, 2, 9], "y": [1, 1, 5]}, index=[10, 30, 20])
    cut = kl.agglomerate(frame).cut(k=2)
    assert cut.members() == [[20], [10, 30]]
    assert cut.to_frame().index.tolist() == [10, 30, 20]


@pytest.mark.parametrize(
    ("first_column", "name", "is_identifier"),
    [
        (range(1, 11), "student", True),
        (list("abcdefghij"), "animal", True),
        (range(100, 1100, 100), "site_id", True),
        (range(100, 1100, 100), "income", False),
        ([1, 2, 3], "score", False),
        (["red", "blue"], "colour", False),
        ([1, 2, 3, 3, 5, 6], "id", True),
        ([1, 1, 2, 2, 3, 3, 4, 4], "id", True),
        ([1, 2, 1, 3, 4, 3, 2, 4], "party_id", False),
    ],
)
def test_first_column_is_detected_as_identifier(first_column, name, is_identifier):
    table = {name: list(first_column), "other": [0, 1, *[0] * (len(first_column) - 2)]}
    assert (name not in kl.kmodes(table, 1).centers.columns) == is_identifier
    assert name in kl.kmodes(table, 1, columns=[name, "other"]).centers.columns


def test_reordered_index_is_rejected():
    frame = pd.DataFrame({"x": [1.0, 2, 10], "y": [0, 1, 1]})
    with pytest.raises(kl.InputError, match="another order"):
        kl.fisher(frame["x"], 1, weights=frame["y"][::-1])
    with pytest.raises(kl.InputError, match="another order"):
        kl.describe(frame[::-1], kl.fisher(frame["x"], 2))


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_level_that_occurs_once_is_kept(dtype):
    column = pl.Series("q", ["common", "rare", None] + ["common"] * 9000, dtype)
    assert kl.kmodes(column, 2).sizes.tolist() == [9001, 1]


def test_weights_accept_column_name(rng):
    table = {"x": rng.random(9), "y": rng.random(9), "w": rng.uniform(1, 3, 9)}
    assert_array_equal(
        kl.agglomerate(table, weights="w").heights, kl.agglomerate(table, weights=table["w"], ignore="w").heights
    )


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (COLUMNS, {"columns": ["knid"]}, "Did you mean 'kind'"),
        (COLUMNS, {"weights": "x"}, "row 2 is missing"),
        (COLUMNS, {"types": {"kind": "numeric"}}, "Row 0 of column 'kind'"),
        ([[1, 2], [3]], {}, "Row 1"),
        ("table.csv", {}, "klados.read"),
        (np.ones((2, 2, 2)), {}, "3 dimensions"),
        ([[1.0, 2], [np.inf, 3]], {}, "Row 1 of column 0"),
    ],
)
def test_invalid_tables_raise_input_error(data, options, message):
    for method in kl.agglomerate, kl.kprototypes:
        with pytest.raises(kl.InputError, match=message):
            method(data, **options)


@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, np.float32, np.int16, lambda x: x.astype(">f8"), lambda x: np.repeat(x, 2, axis=1)[:, ::2]],
)
def test_result_is_independent_of_dtype_and_memory_layout(convert, rng):
    table = rng.integers(0, 9, (60, 4)).astype(float)
    assert_array_equal(kl.agglomerate(convert(table)).heights, kl.agglomerate(table).heights)
    assert_array_equal(kl.kmodes(convert(table), 3).labels, kl.kmodes(table, 3).labels)
    assert_array_equal(kl.fisher(convert(table), 3).labels, kl.fisher(table, 3).labels)


@pytest.mark.large
@pytest.mark.parametrize("level_count", [0, 60, 150])
def test_long_text_column_is_encoded_losslessly(level_count, rng):
    similar_levels = [f"a{i:02}{'é' * 20}{j}b" for i in range(level_count // 2) for j in "xy"]
    levels = np.array([*similar_levels, "", " ", "a", "aa", "x" * 32, "x" * 33, "x" * 31 + "y", None], object)
    cells = rng.choice(levels, 100_010)
    column = prepare_table(
        pd.DataFrame({"q": pd.array(cells, "string[pyarrow]")})[7:], ColumnSelection(types="nominal")
    ).columns[0]
    assert column.decode_values().tolist() == [cell if cell and cell.strip() else None for cell in cells[7:]]


def test_raster_weights_must_broadcast_to_raster_shape(rng):
    raster, row_weights = rng.normal(size=(20, 30)), rng.uniform(1, 9, (20, 1))
    assert (
        kl.fisher(raster, 3, weights=row_weights).within
        == kl.fisher(raster, 3, weights=row_weights.repeat(30, 1)).within
    )
    with pytest.raises(kl.InputError, match="30"):
        kl.fisher(raster, 3, weights=np.ones((30, 20)))


@pytest.mark.parametrize("row_count", [4, 400, 4000])
@pytest.mark.parametrize("dtype", ["str", "string", object])
def test_text_encoding_does_not_depend_on_length_or_container(dtype, row_count):
    cells = ["b", "a", None, " "] * (row_count // 4)
    for data in pd.DataFrame({"text": pd.Series(cells, dtype=dtype)}), pl.DataFrame({"text": cells}), {"text": cells}:
        column = extract_column(data, "text")
        assert column.levels == ("a", "b")
        assert column.values.tolist() == [2, 1, 0, 0] * (row_count // 4)
        assert column.recode_levels(["b", "c"]).values.tolist() == [1, 3, 0, 0] * (row_count // 4)


def test_names_that_repeat_in_a_panel_are_excluded(rng):
    table = {"x": rng.normal(size=90), "player_name": [f"person {index % 30}" for index in range(90)]}
    assert list(kl.agglomerate(table).cut(k=2).schema.names) == ["x"]
