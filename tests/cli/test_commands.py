import csv
import gzip
import io
import os
import pty
import subprocess
import sys
from functools import partial
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from fixture_files import ROOT
from numpy.testing import assert_allclose

import klados as kl

CELLS = [
    ["code", "note", "x", "=head"],
    ["007", "=1+1", "1.50", "a"],
    ["010", " padded ", "NA", "@b"],
    ["120", "-5", "9", "'quoted"],
    ["121", "", "1e1", "{=A1}"],
]


def write_csv(name, rows, **options):
    with Path(name).open("w", newline="") as file:
        csv.writer(file, **options).writerows(rows)
    return name


def test_breaks_reproduces_documented_examples(cli, students_file):
    olympics = cli("breaks", ROOT / "examples" / "olympics.csv", "--column", "time", "--rule", "ratio", "--json").json
    assert (olympics["k"], olympics["maxima"]) == (4, [103, 106, 110, 120])
    assert "3344.765201" in cli("breaks", students_file, "--column", "income").out


def test_commands_match_library_results(cli, students_file, students):
    assert (
        cli("tree", students_file, "--linkage", "average", "-k", 4, "--json").json["labels"]
        == kl.agglomerate(students, "average").cut(k=4).labels.tolist()
    )
    assert cli("tree", students_file, "--json").json["k"] == kl.agglomerate(students).suggest_k()
    assert (
        cli("modes", students_file, "-k", 3, "--ignore", "income", "--json").json["cost"]
        == kl.kmodes(students, 3, ignore="income").cost
    )
    description = cli("describe", students_file, "--by", "cable", "--json").json
    assert_allclose([row["v_test"] for row in description["numbers"]], kl.describe(students, "cable").numbers["v_test"])


def test_breaks_accepts_several_columns_and_sorts_output(cli, students_file):
    assert (
        cli("breaks", students_file, "-c", "income,cars", "-k", 2, "--sort", "-o", "out.csv", "--plot", "out.svg").code
        == 0
    )
    table = kl.read("out.csv")
    assert table.columns[-2:] == ["income_cluster", "cars_cluster"]
    assert table["income"].is_sorted()
    assert table["income_cluster"].is_sorted()


def test_output_preserves_every_cell(cli):
    write_csv("in.csv", CELLS)
    for name in "out.csv", "out.csv.gz", "out.xlsx", "out.parquet":
        assert cli("breaks", "in.csv", "--column", "x", "-k", 2, "-o", name).code == 0
    expected = [[*row, label] for row, label in zip(CELLS, ["cluster", "0", "-1", "1", "1"])]
    escaped = [["'" + cell if cell in ("=1+1", "@b", "=head") else cell for cell in row] for row in expected]
    assert list(csv.reader(io.StringIO(Path("out.csv").read_text()))) == escaped
    assert gzip.decompress(Path("out.csv.gz").read_bytes()) == Path("out.csv").read_bytes()
    assert kl.read("out.csv").drop("cluster").equals(kl.read("in.csv"))
    sheet = list(openpyxl.load_workbook("out.xlsx").active.iter_rows())
    assert [row[2].value for row in sheet] == ["x", 1.5, "NA", 9, 10]
    assert [[cell.value or "" for cell in row[:2]] for row in sheet] == [row[:2] for row in expected]
    assert "f" not in {cell.data_type for row in sheet for cell in row}
    parquet = pl.read_parquet("out.parquet")
    assert parquet["x"].to_list() == [1.5, None, 9, 10]
    assert parquet[:, :2].fill_null("").rows() == [tuple(row[:2]) for row in expected[1:]]


@pytest.mark.parametrize(
    ("fitted_levels", "new_levels"),
    [
        (["true", "false", "unsure"], ["true", "false"]),
        (["true", "false"], ["true", "false", "unsure"]),
        (["1.0", "2.50", "a", "b", "c"], ["1.0", "2.50"]),
    ],
)
def test_predict_matches_levels_regardless_of_inferred_dtype(fitted_levels, new_levels, cli):
    write_csv("old.csv", [["v", "w"], *([level, "x"] for level in fitted_levels * 3)])
    write_csv("new.csv", [["v", "w"], *([level, "x"] for level in new_levels)])
    labels = cli("modes", "old.csv", "-k", len(fitted_levels), "--save", "model.json", "--json").json["labels"]
    assert cli("predict", "model.json", "new.csv", "--header", "--json").json["labels"][:2] == labels[:2]


@pytest.mark.parametrize(
    ("options", "fit"),
    [
        ([], kl.kprototypes),
        (["--method", "modes"], kl.kmodes),
        (["--method", "modes", "--types", "x=numeric"], partial(kl.kmodes, types={"x": "numeric"})),
        (["--ignore", "x"], partial(kl.kmodes, ignore="x")),
        (["--axes", 2], lambda table, **options: kl.kprototypes(kl.ordinate(table, 2), **options)),
    ],
)
def test_modes_command_uses_the_column_types_of_the_function(options, fit, cli, rng):
    columns = {"x": rng.normal(size=60), "rating": rng.integers(1, 6, 60), "region": rng.choice(["a", "b", "c"], 60)}
    pl.DataFrame(columns).write_csv("in.csv")
    assert (
        cli("modes", "in.csv", "-k", 3, "--n-init", 1, "--json", *options).json["labels"]
        == fit(kl.read("in.csv"), k=3, n_init=1).labels.tolist()
    )


def test_distance_matrix_round_trips_through_csv(cli, students_file):
    assert cli("distances", students_file, "-o", "d.csv").code == 0
    expected, actual = cli("tree", students_file, "--json").json, cli("tree", "d.csv", "--matrix", "--json").json
    assert_allclose(actual["heights"], expected["heights"])
    assert actual["names"] == expected["names"]
    assert "--matrix" in cli("tree", "d.csv").err


@pytest.mark.parametrize(
    "command",
    [
        ["breaks", "--column", "income"],
        ["modes", "-k", 3],
        ["tree", "--columns", "income,cars", "--consolidate"],
        ["tree", "--columns", "income,cars", "--approximate", 20],
    ],
)
def test_saved_model_predicts_fitted_labels(command, cli, students_file):
    result = cli(command[0], students_file, *command[1:], "--save", "model.json", "--json").json
    assert cli("predict", "model.json", students_file, "--json").json["labels"] == result["labels"]
    assert (
        kl.read(io.StringIO(cli("predict", "model.json", students_file).out))["cluster"].to_list() == result["labels"]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["breaks", "in.csv", "--column", "xx"], "Did you mean 'x'"),
        (["breaks", "in.csv", "--column", "x", "-k", 9], "3 distinct values"),
        (["tree", "in.csv", "--metric", "gover"], "Did you mean 'gower'"),
        (["tree", "in.csv", "-k", 2, "--level", 1], "only one"),
        (["modes", "absent.csv"], "absent.csv: No such file"),
        (["modes", "in.csv", "-o", "in.csv"], "overwrite the input"),
        (["modes", "in.csv", "--report", "link.csv"], "overwrite the input"),
        (["modes", "in.csv", "-o", "out.doc"], "format"),
        (["modes", "in.csv", "-o", "out.csv", "--plot", "nowhere/p.png"], "does not exist"),
        (["modes", "in.csv", "--types", "x"], "no column type 'x'"),
        (["modes", "in.csv", "--column-weights", "x"], "COLUMN=VALUE"),
        (["predict", "in.csv", "in.csv"], "not a Klados model"),
    ],
)
def test_invalid_input_prints_one_error_line(arguments, message, cli):
    original_bytes = Path(write_csv("in.csv", CELLS)).read_bytes()
    Path("link.csv").symlink_to("in.csv")
    result = cli(*arguments)
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err
    assert (sorted(map(str, Path().iterdir())), Path("in.csv").read_bytes()) == (["in.csv", "link.csv"], original_bytes)


@pytest.mark.parametrize("arguments", [["-k4"], ["--k", 4], ["--k=4"]])
def test_cluster_count_accepts_short_and_long_option(arguments, cli, students_file):
    assert cli("tree", students_file, *arguments, "--json").json["k"] == 4


def test_invalid_cell_fails_only_in_selected_column(cli):
    write_csv("in.csv", [["x", "y"], *([n * n, n] for n in range(9)), [81, "oops"]])
    assert cli("breaks", "in.csv", "--column", "x").code == 0
    assert "Row 9" in cli("tree", "in.csv").err
    assert cli("tree", "in.csv", "--na", "oops").code == cli("tree", "in.csv", "--types", "y=nominal").code == 0


def test_terminal_output_escapes_markup_and_control_characters(cli):
    write_csv("in.csv", [["[red]a", "b"], *([["\x1b[2J", "<b>"], ["$x$", "[/]"]] * 2)])
    output = cli("modes", "in.csv", "-k", 2).out
    assert "\x1b" not in output
    assert all(name in output for name in ("[red]a", "\\x1b[2J", "[/]"))


def test_command_reads_stdin_and_writes_stdout(students_file):
    command = [sys.executable, "-m", "klados", "breaks", "-", "--column", "income", "-o", "-"]
    process = subprocess.run(command, input=students_file.read_bytes(), capture_output=True, check=True)
    assert (kl.read(io.BytesIO(process.stdout))["cluster"].sum(), process.stderr) == (12, b"")


@pytest.mark.large
def test_compilation_is_reported_on_terminal(students_file, tmp_path):
    master_fd, slave_fd = pty.openpty()
    command = [sys.executable, "-m", "klados", "distances", students_file, "--json"]
    process = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=slave_fd, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    )
    assert process.stdout.startswith(b'{"metric"')
    assert b"Compiling" in os.read(master_fd, 1 << 16)


@pytest.mark.large
def test_commands_cluster_real_tables(cli, shared):
    for name, label in ("soybean", "disease"), ("zoo", "type"):
        assert cli("modes", shared.get_path(name), "--ignore", label, "-k", 4, "--json").json["method"] == "k-modes"
    mushrooms = cli(
        "modes", shared.get_path("mushroom"), "--ignore", "edibility", "--missing", "level", "-k", 2, "--json"
    ).json
    assert mushrooms["cost"] == 62_474
    penguins = cli("tree", shared.get_path("penguins"), "--ignore", "species,island,sex,year", "-k", 3, "--json").json
    assert [row for row, label in enumerate(penguins["labels"]) if label == -1] == [3, 271]  # rows with no values
    penguins = cli("tree", shared.get_path("penguins"), "--ignore", "sex,year", "-k", 3, "--json").json
    assert kl.adjusted_rand(penguins["labels"], shared.read_table("penguins")["species"]) > 0.6
    survey = cli("modes", shared.get_path("hdv2003"), "--weights", "poids", "-k", 3).out
    assert "Identifier, not clustered on: row_names, id" in survey
    assert (
        sum(cli("breaks", shared.get_path("diamonds"), "--column", "price", "-k", 5, "--json").json["sizes"]) == 53_940
    )


def test_numeric_column_escapes_only_formula_like_cells(cli, tmp_path):
    (tmp_path / "in.csv").write_text("x,y,z\n-1.5,-inf,1\n2.5,1.5,=gone\n9.5,2.5,3\n")
    assert cli("breaks", "in.csv", "--column", "x", "-k", 2, "--na", "=gone", "-o", "out.csv").code == 0
    assert (tmp_path / "out.csv").read_text().split()[1:3] == ["-1.5,'-inf,1,0", "2.5,1.5,'=gone,0"]


def test_saved_model_applies_missing_codes_of_fitted_file(cli, tmp_path):
    (tmp_path / "scores.csv").write_text("x,y\n1,1\n2,1\n1,2\n5,6\n6,6\n99,6\n1,99\n")
    result = cli("modes", "scores.csv", "-k", "2", "--na", "99", "--save", "model.json", "--json").json
    assert cli("predict", "model.json", "scores.csv", "--json").json["labels"] == result["labels"]


@pytest.mark.parametrize("options", [[], ["--drop-missing"]])
def test_stability_refits_model_on_fitted_rows(options, cli, tmp_path):
    (tmp_path / "a.csv").write_text("name,x,y\na,1,1\nb,2,1\nc,,\nd,1,2\ne,20,21\nf,21,\ng,22,20\nh,21,21\n")
    fitted = cli("tree", "a.csv", "-k", 2, "--save", "model.json", "--json", *options).json
    assert (
        cli("stability", "a.csv", "--model", "model.json", "--resamples", 3, "--json").json["size"] == fitted["sizes"]
    )


def test_approximate_tree_rejects_a_dynamic_cut(cli, students_file):
    assert "takes no --dynamic" in cli("tree", students_file, "--approximate", 10, "--dynamic").err


def test_segment_describes_all_illustrative_columns_with_along(cli, tmp_path):
    options = "--columns", "reed,sedge", "--along", "metres", "--illustrative", "all", "--crosstab", "zones.xlsx"
    assert cli("segment", ROOT / "examples" / "vegetation.csv", "-k", 2, *options).code == 0
    sheet = openpyxl.load_workbook(tmp_path / "zones.xlsx").worksheets[0]
    assert any("bramble" in str(value) for row in sheet.values for value in row)


def test_help_groups_options_and_truncates_no_summary(cli):
    assert "...\n" not in cli("--help").out.partition("Commands:")[2]
    text = cli("tree", "--help").out
    positions = [text.index(word) for word in ("--linkage", "Input:", "--sep", "Columns:", "Output:", "--report")]
    assert positions == sorted(positions)
