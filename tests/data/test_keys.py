"""The names that mark a column as a key or a code."""

import pytest

from klados.data.inference.keys import is_code_name


@pytest.mark.parametrize(
    ("name", "expected"),
    [("zip5", True), ("iso3", True), ("id_20", True), ("Unnamed: 0", True), ("Unnamed: 10", False), ("OTU_17", False),
     (17, False)],
)  # fmt: skip
def test_is_code_name_with_final_number(name, expected):
    assert is_code_name(name) == expected
