"""What the explorer's file holds."""

import itertools
import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.sparse
import shapely
from explorer_pages import generate_survey, read_content
from fixture_files import ROOT
from scipy.spatial.distance import pdist, squareform

import klados as kl
from klados.explorer import shapes

SURVEY = generate_survey(120)


@pytest.fixture
def explore(tmp_path):
    def write_and_read(tree, data, **options):
        tree.write_explorer(tmp_path / "page.html", data, **options)
        return read_content(tmp_path / "page.html")

    return write_and_read


def list_node_rows(content):
    """Return the set of rows of each node."""
    split_count, tips = len(content["children"]), np.array(content["rowTips"])
    rows = {split_count + tip: set(np.flatnonzero(tips == tip).tolist()) for tip in range(split_count + 1)}
    for split, (left, right) in reversed(list(enumerate(content["children"]))):
        rows[split] = rows[left] | rows[right]
    return [rows[node] for node in range(len(rows))]


def test_every_profile_equals_describe_of_its_node(explore):
    data = SURVEY.drop("weight").head(40)
    content = explore(kl.agglomerate(data), data, row_names=True)
    assert content["rowNames"] == data["name"].to_list()
    assert content["maxK"] == 40
    for rows, profile in list(zip(list_node_rows(content), content["profiles"]))[1:]:
        crosstab = kl.describe(data, [int(row not in rows) for row in range(40)]).crosstab_data
        assert profile["texts"] == [row.format_values()[0] for row in crosstab.rows]
        assert profile["shades"] == [row.get_shade_colors()[0] for row in crosstab.rows]
        keys = [
            (content["lines"][line]["heading"], content["lines"][line]["label"]) for line in profile["distinctiveLines"]
        ]
        assert set(keys) == {(row.heading, row.level or "mean") for row in crosstab.find_distinctive_rows(0)}


def test_rating_has_its_mean_and_boxes(explore, rng):
    data = pl.DataFrame({f"q{item}": rng.integers(1, 6, 60) for item in range(3)})
    content = explore(kl.agglomerate(data, types="rating"), data)
    answers = data["q0"].to_numpy()[list(list_node_rows(content)[1])]
    assert [line["label"] for line in content["lines"][1:3]] == ["top-2 box: 4 or 5", "bottom-2 box: 1 or 2"]
    assert [line["isBox"] for line in content["lines"]] == [False, True, True] * 3
    expected = [f"{answers.mean():.2f}", f"{np.mean(answers > 3):.0%}", f"{np.mean(answers < 3):.0%}"]
    assert content["profiles"][1]["texts"][:3] == expected


@pytest.mark.parametrize("linkage", ["ward", "average", "single"])
def test_no_difference_between_default_profiles_isolates_few_rows(explore, rng, linkage):
    data = {"x": np.append(rng.standard_t(2, 119), 987.654), "y": rng.normal(size=120)}
    content = explore(kl.agglomerate(data, linkage, transforms=None), data)
    node_rows = list_node_rows(content)
    shown = [rows for rows, profile in zip(node_rows, content["profiles"]) if profile]
    assert len(shown) > 5
    assert {119} in node_rows
    for rows in shown:
        assert len(rows) >= 5
        assert len(rows.difference(*(other for other in shown if other < rows))) not in range(1, 5)
    point_counts = [len(points) for points in content["factorMap"]["points"] if points]
    assert min(point_counts) >= 5
    assert 50 < sum(point_counts) < 120
    assert max(abs(x) for points in content["factorMap"]["points"] for x, _ in points) < 900  # the outlier is near 1000
    assert [center is None for center in content["factorMap"]["centers"]] == [not p for p in content["profiles"]]


def test_default_file_has_no_name_rare_level_or_lone_value(explore):
    data = SURVEY.with_columns(
        employer=pl.Series(["Acme", "Initech"] * 58 + ["Secret A", "Secret B", "Secret B", "Secret C"]),
        salary=pl.Series([87654.0] + [None] * 119),
    )
    tree = kl.agglomerate(data, ignore="salary", weights="weight")
    text = json.dumps(explore(tree, data, illustrative="salary"))
    assert [word for word in ("Person", "Secret", "87,65", "8765") if word in text] == []
    assert "Acme" in text
    text = json.dumps(explore(tree, data, illustrative="salary", row_names=True))
    assert all(word in text for word in ("Person0007", "Secret A", "87,65"))
    with pytest.raises(kl.InputError, match="holds the row names"):
        explore(tree, data, illustrative="name")


@pytest.mark.parametrize(
    "options",
    [
        {"linkage": "density"},
        {"linkage": "centroid"},
        {"connectivity": [[row, row + 1] for row in range(119) if row not in (2, 59)]},
    ],
    ids=["density", "inversions", "islands"],
)
def test_levels_of_the_top_are_the_cuts_by_k(explore, rng, options):
    points = rng.normal(size=(120, 2))
    points[7] = np.nan
    tree = kl.agglomerate(points, **options)
    content = explore(tree, points)
    node_rows = list_node_rows(content)
    assert content["minK"] == tree.islands < content["maxK"]
    for k in content["minK"] + 1, content["maxK"]:
        nodes = set(itertools.chain(*content["children"][: k - 1])) - set(range(k - 1))
        nodes = sorted(nodes, key=lambda node: content["rowTips"][min(node_rows[node])])
        cut = tree.cut(k=k)
        assert [node_rows[node] for node in nodes] == list(map(set, cut.members()))
        assert tree.cut_nodes([content["ids"][node] for node in nodes]).labels.tolist() == cut.labels.tolist()


def test_data_without_columns_gives_the_tree_and_shares(explore, rng):
    counts = rng.poisson(1, (30, 6)) + 1.0
    matrix, sparse = kl.Dissimilarity.from_square(squareform(pdist(counts))), scipy.sparse.csr_array(counts)
    content = explore(kl.agglomerate(matrix), matrix)
    assert (content["lines"], content["profiles"][0]["share"], content["command"][-1]) == ([], 1, "--matrix")
    assert explore(kl.agglomerate(sparse), sparse)["sizes"][0] == 30
    content = explore(kl.Tree.from_scipy(kl.agglomerate(counts).to_scipy()), counts)
    assert (len(content["lines"]), content["command"]) == (6, None)


@pytest.mark.parametrize(
    "build_tree",
    [
        lambda: kl.agglomerate(SURVEY, "flexible", beta=-0.1, columns=["age", "region"], column_weights={"age": 3}),
        lambda: kl.agglomerate(SURVEY, types={"region": list("WSEN")}, weights="weight", transforms={"age": "rank"}),
        lambda: kl.agglomerate(kl.ordinate(SURVEY, 3, ignore="weight", missing="skip")),
    ],
    ids=["columns", "types", "axes"],
)
def test_command_builds_the_tree_of_a_python_call(explore, cli, build_tree):
    tree = build_tree()
    SURVEY.write_csv("table.csv")
    assert cli(*explore(tree, SURVEY)["command"][1:], "--json").json["heights"] == pytest.approx(tree.heights)


def test_command_of_a_labelled_table_reads_a_labelled_file(explore, cli):
    path = ROOT / "examples" / "wave1.sav"
    survey = kl.read(path)
    tree = kl.agglomerate(survey)
    content = explore(tree, survey)
    assert content["command"][2] == content["placeholderName"] == "table.sav"
    assert cli("tree", path, *content["command"][3:], "--json").json["heights"] == pytest.approx(tree.heights)


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--columns", "age,visits", "--illustrative", "region"],
        ["--ignore", "age", "--weights", "weight", "--na", "visits=8,9", "--na", "W"],
        ["--id", "weight", "--types", "region=W<S<E<N", "--axes", "2"],
    ],
    ids=["default", "columns", "codes", "types"],
)
def test_script_of_a_command_reads_its_file(cli, options):
    Path("it's.csv").write_text("A title\n" + SURVEY.write_csv(separator=";"))
    record = cli("tree", "it's.csv", "--skip", "1", *options, "--explorer", "page.html", "--json").json
    namespace = {}
    exec(read_content("page.html")["script"], namespace)
    assert namespace["tree"].heights == pytest.approx(record["heights"])


@pytest.mark.large
def test_file_is_bounded_for_long_and_wide_tables(explore, rng, tmp_path):
    long_table, wide_table = rng.normal(size=(50_000, 2)), rng.normal(size=(60, 600))
    content = explore(kl.agglomerate(long_table), long_table)
    assert (len(content["ids"]), sum(map(len, content["factorMap"]["points"]))) == (399, 3000)
    assert (tmp_path / "page.html").stat().st_size < 300_000
    content = explore(kl.agglomerate(wide_table), wide_table)
    assert len(content["lines"]) == len(content["profiles"][0]["texts"]) == 400


def test_shapes_of_all_kinds_are_drawn_within_the_vertex_budget(explore, rng, monkeypatch):
    monkeypatch.setattr(shapes, "_MAX_VERTEX_COUNT", 300)
    centers = shapely.points(np.argwhere(np.ones((6, 6))) * 1000.0)
    geometries = [*shapely.buffer(centers[:20], 450), *centers[20:34], shapely.LineString([(0, 0), (900, 900)]), None]
    data = pl.DataFrame({"x": np.arange(36) // 6, "geometry": shapely.to_wkb(geometries).tolist()})
    choropleth = explore(kl.agglomerate(data), data, row_names=True)["choropleth"]
    polygons, lines = "".join(choropleth["polygons"]), "".join(choropleth["lines"])
    assert (polygons.count("M"), lines.count("M"), sum(map(len, choropleth["points"]))) == (20, 1, 14)
    assert polygons.count("l") < 300


def test_bad_input_is_refused_and_writes_nothing(tmp_path, monkeypatch):
    tree = kl.agglomerate(SURVEY)
    tree.save(tmp_path / "tree.json")
    for call, message in [
        (lambda: tree.write_explorer(tmp_path / "page.csv", SURVEY), "ends in .html"),
        (lambda: tree.write_explorer(tmp_path / "page.html", SURVEY.head(50)), "50 rows"),
        (lambda: tree.write_explorer(tmp_path / "page.html", SURVEY.reverse()), "order"),
        (lambda: kl.load(tmp_path / "tree.json").write_explorer(tmp_path / "page.html", SURVEY), "rows=True"),
    ]:
        with pytest.raises(kl.InputError, match=message):
            call()
    assert [path.name for path in tmp_path.iterdir()] == ["tree.json"]
    monkeypatch.setitem(sys.modules, "anywidget", None)
    with pytest.raises(kl.InputError, match=r"pip install '\.\[notebook\]'"):
        tree.show_explorer(SURVEY)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--explorer", "page.png"], "ends in .html"),
        (["--explorer", "page.html", "--report", "page.html"], "two outputs"),
        (["--explorer", "page.html", "--consolidate"], "whole branches"),
        (["--explorer", "page.html", "-k", "34"], "--row-names"),
        (["--nodes", "68", "-k", "2"], "--nodes selects"),
        (["--nodes", "a"], "--nodes takes"),
    ],
)
def test_command_refuses_conflicting_options(cli, students_file, options, message):
    result = cli("tree", students_file, *options)
    assert result.code != 0
    assert message in result.err
    assert list(Path().iterdir()) == []
