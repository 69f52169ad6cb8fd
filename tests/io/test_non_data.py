"""Detection of rows and columns that are not data, and the options that the error messages suggest."""

import datetime as dt
import io
import re
import shlex
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import klados as kl

ROW_COUNT = 60
ROWS = np.arange(ROW_COUNT)
DISTRICTS = [
    (f"Kreis {index}", 1000 + 37 * index**2, 50 + index**3 % 97, round(1 + index / 7, 2)) for index in range(12)
]


def read_text(text, **options):
    return kl.read(io.StringIO(text), **options)


def format_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def sum_rows(label, rows):
    return label, sum(row[1] for row in rows), sum(row[2] for row in rows), 1.5


def create_variables(rng):
    return {"x": rng.normal(size=ROW_COUNT), "y": rng.normal(size=ROW_COUNT), "z": rng.normal(size=ROW_COUNT)}


@pytest.mark.parametrize("is_above", [False, True])
@pytest.mark.parametrize("has_grand_total", [False, True])
@pytest.mark.parametrize("column_count", [2, 4])
def test_subtotals_are_excluded_counted_and_written_back(is_above, has_grand_total, column_count, cli):
    groups = [DISTRICTS[:3], DISTRICTS[3:8], DISTRICTS[8:]]
    rows = [row for group in groups for row in (*group, sum_rows("Land insgesamt", group))]
    rows += [sum_rows("Bund", DISTRICTS)] * has_grand_total
    rows = [("name", "a", "b", "rate"), *(rows[::-1] if is_above else rows)]
    Path("in.csv").write_text(format_csv(row[:column_count] for row in rows))
    with pytest.warns(kl.ReadWarning, match=f"Left out {3 + has_grand_total} totals"):
        assert sorted(kl.read("in.csv")["name"]) == sorted(row[0] for row in DISTRICTS)
    assert kl.read("in.csv", footer=0).height == len(rows) - 1
    assert cli("tree", "in.csv", "-o", "out.csv").err == ""
    written = pl.read_csv("out.csv")
    assert written["cluster"].is_null().to_list() == [not row[0].startswith("Kreis") for row in rows[1:]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["ratings", "counts", "sorted", "proportional", "duplicates"])
def test_chance_sums_are_not_subtotals(kind, rng):
    for _ in range(25):
        shape = int(rng.integers(20, 300)), int(rng.integers(1, 12))
        sizes = rng.lognormal(3, 1.5, shape)
        values = {
            "ratings": rng.integers(0, 11, shape),
            "counts": rng.poisson(sizes / 5),
            "sorted": np.sort(sizes.round(), axis=0),
            "proportional": (sizes[:, :1] * rng.uniform(0.9, 1.1, shape)).round(),
            "duplicates": sizes.round().repeat(2, axis=0),
        }[kind].astype(int)
        rows = [
            ("name", *(f"v{index}" for index in range(shape[1]))),
            *((f"r{index}", *row) for index, row in enumerate(values)),
        ]
        assert read_text(format_csv([*rows, ("note",)]), footer=1).height == len(values)


@pytest.mark.parametrize(
    "header",
    [
        "region,people,homes,rate\n,persons,dwellings,%\n,2021,2021,2021\n",
        "code,A1,A2,A3\n,2021,2021,2020\n,人口,世帯,率\n",
        "region,people,homes,rate\n,Census,Register,Survey\n,2021,2021,2021\n,persons,dwellings,%\n",
    ],
)
def test_additional_header_rows_are_not_data(header):
    assert read_text(header + format_csv(DISTRICTS)).rows() == DISTRICTS


def test_header_rows_with_repeated_group_names_are_joined():
    table = read_text("구,인구,인구,인구,세대\n구,계,남자,여자,세대\n" + format_csv((*row, 7) for row in DISTRICTS))
    assert (table.columns, table.height) == (["구", "인구: 계", "인구: 남자", "인구: 여자", "세대"], 12)


def test_years_above_a_row_of_names_are_a_header():
    table = read_text("구,2016,2016,2017*,2017*\n구,계,남자,여자,세대\n" + format_csv((*row, 7) for row in DISTRICTS))
    assert (table.columns[1], table.height) == ("2016: 계", 12)


def test_cells_padded_with_tabs_are_split_at_commas():
    assert read_text("name,a,b,c\n" + format_csv(DISTRICTS).replace(",", "\t,")).rows() == DISTRICTS


def generate_price_series(rng, row_count):
    """Return 30 months of prices that move by a few hundred, and are rounded to hundreds."""
    prices = rng.lognormal(12, 0.6, (row_count, 1)) * np.exp(rng.normal(0, 0.001, (row_count, 30)).cumsum(axis=1))
    return prices.round(-2).astype(int)


def read_series(values):
    header = "name", *(f"month_{index}" for index in range(values.shape[1]))
    return read_text(format_csv([header, *((f"r{index}", *row) for index, row in enumerate(values))]))


@pytest.mark.filterwarnings("error")
def test_chance_sums_that_recur_along_smooth_series_are_not_subtotals(rng):
    assert read_series(generate_price_series(rng, 6000)).height == 6000


def test_subtotals_of_smooth_series_are_detected(rng):
    groups = np.split(generate_price_series(rng, 60), 10)
    with pytest.warns(kl.ReadWarning, match="Left out 10 totals"):
        assert read_series(np.vstack([np.vstack([group, group.sum(axis=0)]) for group in groups])).height == 60


def test_rounded_subtotals_are_detected():
    groups = [DISTRICTS[:3], DISTRICTS[3:8], DISTRICTS[8:]]
    rows = [row for group in groups for row in (*group, sum_rows("Summe", [*group, ("rounding", 1, 0)]))]
    with pytest.warns(kl.ReadWarning, match="3 totals"):
        assert read_text("name,a,b,c\n" + format_csv(rows)).rows() == DISTRICTS


def test_numbered_code_columns_are_variables(rng):
    assert (
        kl.agglomerate(
            {f"CODE{index}": rng.integers(0, 40, ROW_COUNT) for index in (1, 2)} | create_variables(rng)
        ).fitted_metric.schema.roles.exclusion_reasons
        == {}
    )


def test_repeated_header_is_not_data():
    assert read_text(2 * ("name,a,b,c\n" + format_csv(DISTRICTS))).rows() == 2 * DISTRICTS


def test_numbered_footnote_is_not_data():
    text = "rank,name,a,b,c\n" + format_csv((index, *row) for index, row in enumerate(DISTRICTS[:9], 1))
    with pytest.raises(kl.InputError, match=r"note below the table.*--footer 1"):
        read_text(text + '10,"Office of Figures, April 2016",,,\n')
    assert read_text(text + "10,Kreis 9,,,\n").height == 10


@pytest.mark.parametrize("teams", [["Red Bay", "Lions", "Old Oak"], ["Red Bay", "New Bay", "Old Oak"]])
@pytest.mark.parametrize("title", ["", "The league table of 2020\n\n"])
def test_aligned_text_keeps_spaces_inside_cells(teams, title):
    rows = list(zip([10, 7, 3], [2, 5, 11], teams, ["north", "south", "north"]))
    text = title + "wins loss team    zone\n" + "".join("{:4} {:4} {:7} {}\n".format(*row) for row in rows)
    table = read_text(text)
    assert (table.columns, table.rows()) == (["wins", "loss", "team", "zone"], rows)


def test_read_rejects_unaligned_text():
    with pytest.raises(kl.InputError, match="not aligned"):
        read_text("wins loss team zone\n10 2 Red Bay north\n7 5 Lions south\n3 11 Old Oak Hill north\n")


KEYS = {
    "POLYID": ROWS + 1,
    "FIPSNO": 37001 + 2 * (ROWS * 7 % ROW_COUNT),
    "CNTY_": 1825 + 3 * ROWS + ROWS % 2,
    "_index": ROWS + 1,
    "Country_code": np.array([4, 8, 276, 840])[ROWS % 4],
    "study_id": ROWS // 10,
    "batch_id": ROWS // 10,
    "TOWNNO": ROWS // 2,
    "Laufnummer": ROWS + 523,
    "地域コード": 1100 + ROWS**2,
}


@pytest.mark.parametrize("name", KEYS)
@pytest.mark.parametrize("dtype", [int, float])
def test_key_is_excluded_in_any_position(name, dtype, rng, cli):
    variables = create_variables(rng)
    frame = pd.DataFrame(variables | {name: KEYS[name].astype(dtype)})
    frame.to_csv("in.csv", index=False)
    assert cli("tree", "in.csv", "--json").json["left_out"] == {name: "identifier"}
    assert kl.agglomerate(frame).heights.tolist() == kl.agglomerate(variables).heights.tolist()
    assert kl.kprototypes(dd.from_pandas(frame, 2), 2).schema.roles.exclusion_reasons == {name: "identifier"}


@pytest.mark.parametrize("name", ["income", "Einkommen", "AMOUNT_PAID", "acid", "price_index"])
@pytest.mark.parametrize("high", [900, 90_000])
def test_sorted_quantity_is_kept(name, high, rng):
    values = np.sort(rng.integers(high // 3, high, ROW_COUNT))
    for data in {name: values} | create_variables(rng), create_variables(rng) | {name: values}:
        assert name in kl.agglomerate(data).fitted_metric.schema.names


def test_ambiguous_first_column_is_rejected(rng):
    data = {"Kennziffer": 5000 + np.cumsum(rng.integers(1, 4, ROW_COUNT))} | create_variables(rng)
    with pytest.raises(kl.InputError, match="key or a sorted quantity"):
        kl.agglomerate(data)
    assert kl.agglomerate(data, id="Kennziffer").fitted_metric.schema.names == ["x", "y", "z"]
    assert "Kennziffer" in kl.agglomerate(data, types={"Kennziffer": "numeric"}).fitted_metric.schema.names


def test_dates_that_index_rows_are_excluded(rng):
    days = [dt.date(2020, 1, 1) + dt.timedelta(3 * int(row)) for row in ROWS]
    for cells in days, [int(day.strftime("%Y%m%d")) for day in days], [str(days[row // 4]) for row in ROWS]:
        assert kl.agglomerate({"DATE": cells} | create_variables(rng)).fitted_metric.schema.roles.exclusion_reasons == {
            "DATE": "time stamp"
        }
    assert "DATE" in kl.agglomerate({"DATE": days[1::2] + days[::2]} | create_variables(rng)).fitted_metric.schema.names


@pytest.mark.parametrize("name", ["weight", "wgt", "final_wt"])
def test_survey_weight_is_excluded_and_body_weight_is_not(name, rng):
    weights, variables = rng.lognormal(size=ROW_COUNT), create_variables(rng)
    result = kl.kprototypes(variables | {name: weights / weights.mean()}, 2)
    assert result.schema.names == ["x", "y", "z"]
    assert f"--weights {name}" in str(result)
    assert name in kl.kprototypes(variables | {name: 60 + weights}, 2).schema.names


def rerun_with_suggested_options(cli, arguments, option):
    """Run a failing command again with the `option` arguments that its message lists."""
    error = cli(*arguments).err
    suggestions = re.findall(rf"(?:{option})(?:[ =](?:'[^']*'|\d+))?", error)
    assert suggestions, error
    return cli(*arguments, *shlex.split(" ".join(suggestions)), "--json").json


@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        (range(1, 6), [-1]),
        (range(1, 6), [8]),
        (range(1, 6), [8, 9]),
        (range(1, 8), [9]),
        (range(11), [77, 88]),
        (range(11), [-1]),
    ],
)
def test_undeclared_codes_outside_scale_are_rejected_in_one_error(scale, codes, rng, cli):
    frame = pd.DataFrame({name: rng.permutation([*scale] * 8 + codes) for name in "abc"})
    frame.to_csv("in.csv", index=False)
    for data in frame, dd.from_pandas(frame, 2):
        with pytest.raises(kl.InputError, match="code for a missing value"):
            kl.kprototypes(data, 2)
    missing_counts = ", ".join(f"{name} ({len(codes)})" for name in "abc")
    assert f"Missing values: {missing_counts}" in rerun_with_suggested_options(cli, ["tree", "in.csv"], "--na")["notes"]
    assert set(rerun_with_suggested_options(cli, ["tree", "in.csv"], "--types")["columns"].values()) == {"numeric"}


@pytest.mark.parametrize(
    "values", [range(1, 10), range(-2, 3), [-1, 1], [-2, -1, 1, 2], [0] * 9 + [1, 2, 3, 9], [0] * 9 + [1, 2, 77]]
)
def test_scales_and_counts_have_no_codes(values, rng):
    assert kl.kprototypes({name: rng.permutation([*values] * 5) for name in "abc"}, 2).schema.names == list("abc")


def test_text_among_numbers_suggests_only_applicable_options(cli):
    Path("in.csv").write_text("plot,cover\n" + format_csv(zip("ab" * 20, [*range(1, 25), "r", "+", "2a"])))
    assert "--bounds" not in cli("breaks", "in.csv", "-c", "cover").err
    assert rerun_with_suggested_options(cli, ["breaks", "in.csv", "-c", "cover"], "--na")["labels"][-3:] == [-1] * 3


def test_footnote_marker_is_not_a_negative_number(cli):
    Path("in.csv").write_text("region,gdp\na,13071\nb,(1)\nc,16514\nd,9000\n")
    assert rerun_with_suggested_options(cli, ["breaks", "in.csv", "-c", "gdp"], "--na")["labels"][1] == -1


def test_series_matrix_suggested_options_select_table(cli):
    lines = [
        '!Series_title\t"Mice"',
        '!Series_id\t"7"',
        "",
        '!Sample_title\t"a"\t"b"\t"c"',
        '!Sample_taxid\t"9606"\t"9606"\t"9606"',
    ]
    lines += ["!series_matrix_table_begin", '"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"']
    lines += ["\t".join(map(str, row)) for row in DISTRICTS] + ["!series_matrix_table_end"]
    Path("in.txt").write_text("\n".join(lines) + "\n")
    record = rerun_with_suggested_options(cli, ["tree", "in.txt"], "--skip|--footer")
    assert (len(record["labels"]), list(record["columns"])) == (12, ["GSM1", "GSM2", "GSM3"])


@pytest.mark.parametrize("command", ["tree", "medoids"])
def test_blank_row_is_dropped_and_incomplete_rows_are_kept(command, cli):
    Path("in.csv").write_text("name,x,y\na,1,2\nb,,\nc,1.5,\nd,9,8\ne,8,9\n")
    assert [label < 0 for label in cli(command, "in.csv", "-k", 2, "--json").json["labels"]] == [
        False,
        True,
        False,
        False,
        False,
    ]


def test_exact_average_is_refused_under_any_label(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("country,score,rank\nA,89,1\nB,70,3\nC,41,2\n,,\nWORLDWIDE,66.6666666667,\n")
    with pytest.raises(kl.InputError, match="Line 6 is an average"):
        kl.read(path)
    assert kl.read(path, footer=1).height == 3
