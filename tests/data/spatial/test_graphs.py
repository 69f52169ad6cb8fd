"""Matching the ids of `connectivity` to rows."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import shapely
from libpysal.graph import Graph
from libpysal.weights import KNN, Queen
from numpy.testing import assert_array_equal

import klados as kl

NAMES = list("abcdef")
EDGES = [[0, 1], [0, 4], [1, 2], [2, 3], [3, 5]]
VALUES = [0.5, 9.1, 1.3, 7.7, 3.2, 5.9]
BUILDERS = {
    "weights by position": lambda frame: Queen.from_dataframe(frame, use_index=False),
    "weights by index": lambda frame: Queen.from_dataframe(frame, use_index=True),
    "graph by position": lambda frame: Graph.build_contiguity(frame.reset_index(drop=True), rook=False),
    "graph by index": lambda frame: Graph.build_contiguity(frame, rook=False),
}


def get_edges(table, connectivity, **options):
    return kl.agglomerate(table, connectivity=connectivity, **options).edges.tolist()


@pytest.fixture
def squares(rng):
    shapes = [shapely.box(x, y, x + 1, y + 1) for y in range(4) for x in range(4)]
    return gpd.GeoDataFrame({"income": rng.random(16)}, geometry=shapes)


@pytest.fixture
def table():
    return pd.DataFrame({"income": VALUES}, NAMES)


@pytest.fixture
def adjacency():
    matrix = np.zeros((6, 6), int)
    matrix[*np.transpose(EDGES)] = 1
    return pd.DataFrame(matrix + matrix.T, NAMES, NAMES)


@pytest.mark.parametrize("builder", BUILDERS)
@pytest.mark.parametrize("is_built_before_sorting", [False, True])
def test_shapes_resolve_libpysal_ids_of_sorted_frame(builder, is_built_before_sorting, squares):
    sorted_squares = squares.sort_values("income")
    graph = BUILDERS[builder](squares if is_built_before_sorting else sorted_squares)
    expected = get_edges(sorted_squares, "geometry")
    assert len(expected) == 42
    assert get_edges(sorted_squares, graph) == expected


def test_points_resolve_nearest_neighbour_ids(rng):
    points = gpd.GeoDataFrame({"income": rng.random(60)}, geometry=shapely.points(rng.random((60, 2))))
    points = points.sort_values("income")
    graph = KNN.from_dataframe(points, k=4, use_index=False, silence_warnings=True)
    assert get_edges(points, graph) == get_edges(points, graph.sparse)


def test_ambiguous_libpysal_ids_raise_without_shapes(squares):
    sorted_squares = squares.sort_values("income")
    incomes, expected = sorted_squares[["income"]], get_edges(sorted_squares, "geometry")
    graph = Queen.from_dataframe(sorted_squares, use_index=False)
    with pytest.raises(kl.InputError, match=r"index labels or row numbers.*graph\.sparse.*sort the table"):
        get_edges(incomes, graph)
    assert get_edges(incomes, graph.sparse) == expected
    assert get_edges(incomes.sort_index(), Queen.from_dataframe(squares, use_index=True)) == get_edges(
        squares, "geometry"
    )
    assert get_edges(incomes, Queen.from_dataframe(sorted_squares, use_index=True)) == expected


def test_shapes_do_not_resolve_non_spatial_graph(squares, rng):
    pairs = pd.DataFrame(rng.integers(16, size=(60, 2)), columns=["from", "to"])
    with pytest.raises(kl.InputError, match="different edges"):
        get_edges(squares.sort_values("income"), pairs)


@pytest.mark.parametrize("row_order", ["abcdef", "fcadbe"])
@pytest.mark.parametrize("column_order", ["abcdef", "fcadbe", "badcfe"])
def test_adjacency_frame_is_aligned_by_labels(row_order, column_order, table, adjacency):
    frame = adjacency.loc[list(row_order), list(column_order)]
    for graph in frame, frame > 0, frame.where(frame > 0), pl.from_pandas(frame.reset_index()):
        assert get_edges(table, graph) == EDGES


def test_adjacency_frame_with_at_most_one_labelled_axis(table, adjacency):
    shuffled = adjacency.loc[list("fcadbe"), list("fcadbe")]
    for graph in pl.from_pandas(shuffled), shuffled.set_axis(range(6), axis=1), pl.DataFrame(adjacency.to_numpy()):
        assert get_edges(table, graph) == EDGES


def test_adjacency_frame_with_unknown_labels_raises(table, adjacency):
    with pytest.raises(kl.InputError, match="different ids"):
        get_edges(table, adjacency.rename(columns={"a": "z"}))
    with pytest.raises(kl.InputError, match=r"not the table's.*NumPy array"):
        get_edges(VALUES, adjacency)
    assert get_edges(VALUES, adjacency.to_numpy()) == EDGES


def test_three_weighted_edges_are_not_a_matrix():
    edges = pd.DataFrame({"focal": [0, 1, 2], "neighbor": [1, 2, 1], "weight": [1, 1, 1]})
    assert get_edges([1, 2, 4], edges) == [[0, 1], [1, 2]]


def test_header_selects_ids_or_row_numbers(table):
    table.index = [5, 3, 1, 0, 2, 4]
    with pytest.raises(kl.InputError, match=r"from_row,to_row.*from_id,to_id"):
        get_edges(table, pd.DataFrame(EDGES))
    assert get_edges(table, pd.DataFrame(EDGES, columns=["from_row", "to_row"])) == EDGES
    assert get_edges(table, pd.DataFrame(table.index.to_numpy()[EDGES], columns=["from_id", "to_id"])) == EDGES
    assert get_edges(table, EDGES) == EDGES


def test_duplicate_row_name_raises(table):
    with pytest.raises(kl.InputError, match=r"Edge 1 .* or to several"):
        get_edges(table.rename({"f": "a"}), [("b", "c"), ("a", "b")])


def test_edge_consumed_as_column_names_raises(table, tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text("a,b\na,e\nb,c\nc,d\nd,f\n")
    with pytest.raises(kl.InputError, match="header=False"):
        get_edges(table, pd.read_csv(path))
    assert get_edges(table, kl.read(path, header=False)) == EDGES


def run_tree(cli, names, edge_text, *options):
    pd.DataFrame({"id": names, "income": VALUES}).to_csv("in.csv", index=False)
    Path("edges.csv").write_text(edge_text)
    return cli("tree", "in.csv", "--id", "id", "--connectivity", "edges.csv", *options)


def assert_has_expected_heights(run):
    expected = kl.agglomerate(pd.DataFrame({"income": VALUES}), connectivity=EDGES)
    assert run.json["heights"] == pytest.approx(expected.heights)


@pytest.mark.parametrize("header", ["", "from,to\n", "Quelle,Ziel\n"])
@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize(
    ("names", "ids"),
    [
        (NAMES, NAMES),
        (NAMES, range(6)),
        (range(1, 7), range(1, 7)),
        (range(2001, 2007), range(2001, 2007)),
        (["01001", "01003", "01005", "10001", "10003", "10005"],) * 2,
    ],
)
def test_edge_file_keeps_first_edge(names, ids, separator, header, cli):
    text = header + "".join(f"{ids[start]},{ids[end]}\n" for start, end in EDGES)
    assert_has_expected_heights(run_tree(cli, names, text.replace(",", separator), "--json"))


@pytest.mark.parametrize(
    "text",
    [
        "a,b,0.5\na,e,1\nb,c,1\nc,d,1\nd,f,1\na,f,0\n",
        "from,to,weight\na,b,0.5\na,e,1\nb,c,1\nc,d,1\nd,f,1\na,f,0\n",
        "0,1\na,b\na,e\nb,c\nc,d\nd,f\n",
        ",from,to\n0,0,1\n1,0,4\n2,1,2\n3,2,3\n4,3,5\n",
    ],
)
def test_edge_file_with_weights_or_pandas_defaults(text, cli):
    assert_has_expected_heights(run_tree(cli, NAMES, text, "--json"))


def test_edge_file_may_be_adjacency_matrix(adjacency, cli):
    for text in adjacency.iloc[::-1].to_csv(), adjacency.to_csv(index=False, header=False):
        assert_has_expected_heights(run_tree(cli, NAMES, text, "--json"))


@pytest.mark.parametrize("text", ["a,z\nb,c\n", "77,88\n0,1\n"])
def test_invalid_first_edge_is_not_a_header(text, cli):
    assert "Edge 0 of connectivity" in run_tree(cli, NAMES, text).err


def test_ambiguous_edge_file_is_resolved_by_header(cli):
    names, text = [5, 3, 1, 0, 2, 4], "".join(f"{start},{end}\n" for start, end in EDGES)
    assert "from_row,to_row" in run_tree(cli, names, text).err
    assert_has_expected_heights(run_tree(cli, names, "from_row,to_row\n" + text, "--json"))


def test_output_cannot_overwrite_edge_file(cli):
    assert "overwrite the input" in run_tree(cli, NAMES, "a,b\n", "-o", "edges.csv").err
    assert Path("edges.csv").read_text() == "a,b\n"


@pytest.mark.parametrize("boundary", [1e-9, 0.1, 5e6])
def test_contiguity_tolerance_is_relative_to_coordinates(boundary):
    shapes = [
        shapely.box(0, 0, boundary, boundary),
        shapely.box(np.nextafter(boundary, np.inf), 0, 2 * boundary, boundary),
        shapely.box(2 * boundary * (1 + 1e-11), 0, 3 * boundary, boundary),
        None,
        shapely.Polygon(),
    ]
    frame = gpd.GeoDataFrame({"income": VALUES[:5]}, geometry=shapes)
    assert_array_equal(get_edges(frame, "geometry"), [[0, 1]])
