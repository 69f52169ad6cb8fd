"""The cover type: Braun-Blanquet codes, amounts with blanks, and the defaults for a table of species."""

import numpy as np
import polars as pl
import pytest

import klados as kl
from klados.data.column_selection import ColumnSelection
from klados.data.table import prepare_table

RELEVES = """plot,oak,fern,moss,reed,sedge,rush
a,4,+,1,.,,r
b,5,2a,2,-,,.
c,3,r,3,.,+,.
d,+,.,,4,2b,1
e,.,.,1,5,2m,+
f,.,1,,3,2,2a
"""
SCORES = [
    [8, 2, 3, 0, 0, 1],
    [9, 5, 5, 0, 0, 0],
    [7, 1, 7, 0, 2, 0],
    [2, 0, 0, 8, 6, 3],
    [0, 0, 3, 9, 4, 2],
    [0, 3, 0, 7, 5, 5],
]


@pytest.fixture
def plots(tmp_path):
    (tmp_path / "plots.csv").write_text(RELEVES)
    return kl.read(tmp_path / "plots.csv")


def generate_abundances():
    rng = np.random.default_rng(0)
    amounts = rng.integers(2, 40, (30, 8)) * (rng.random((30, 8)) < 0.5)
    amounts[:, 0] = np.arange(30) % 7 == 0
    return amounts, pl.DataFrame(amounts, [f"species {name}" for name in "abcdefgh"]).select(pl.all().replace(0, None))


@pytest.mark.parametrize("types", ["cover", {"*": "cover"}, None])
def test_codes_are_decided_for_whole_table(plots, types):
    np.testing.assert_array_equal(
        prepare_table(plots, ColumnSelection(types=types)).columns.to_float64_matrix(), SCORES
    )


def test_only_absent_species_is_left_out():
    data = {"rare": [0.5, None, None, None], "common": [3, 3, 3, 3], "absent": [0, 0, 0, 0], "other": [4, 0, 2, 2]}
    assert prepare_table(data, ColumnSelection(types="cover")).names == ["rare", "common", "other"]


def test_error_cell_is_not_an_absence(tmp_path):
    (tmp_path / "plots.csv").write_text(RELEVES.replace("a,4,+,1", "a,4,+,#DIV/0!"))
    with pytest.raises(kl.InputError, match="cover column 'moss' holds an error value"):
        kl.agglomerate(kl.read(tmp_path / "plots.csv", types="cover"), types="cover")


def test_numeric_cover_is_not_recoded():
    table = prepare_table({"a": [1, 2, None], "b": ["0.5", ".", "3"]}, ColumnSelection(types="cover"))
    assert table.columns.to_float64_matrix().tolist() == [[1, 0.5], [2, 0], [0, 3]]


@pytest.mark.parametrize(("values", "cell"), [(["+", "25"], "'25'"), ([1, -1], "-1"), (["1", "wet"], "'wet'")])
def test_invalid_cover_value_is_rejected(values, cell):
    with pytest.raises(kl.InputError, match=f"Row 1 of column 'a' holds {cell}, which is not"):
        kl.agglomerate({"a": values, "b": [1, 2]}, types="cover")


def test_default_metric_is_hellinger_and_empty_plot_is_left_out():
    amounts, table = generate_abundances()
    amounts, table = np.vstack([amounts, np.zeros(8)]), table.vstack(table.clear(1))
    tree, expected = kl.agglomerate(table, types="cover"), kl.agglomerate(amounts, metric="hellinger")
    np.testing.assert_allclose(tree.heights, expected.heights)
    assert tree.cut(k=3).labels[-1] == -1


def test_abundances_with_blanks_are_not_inferred_as_checkboxes():
    with pytest.raises(kl.InputError, match=r"species a would be taken for tick boxes.*types='cover'"):
        kl.agglomerate(generate_abundances()[1])


def test_new_plot_of_digits_is_read_as_codes(plots, tmp_path):
    medoids = kl.kmedoids(plots, 2, types="cover")
    medoids.save(tmp_path / "model.klados", rows=True)
    new_plot = {"oak": [4], "fern": [None], "moss": [1], "reed": [None], "sedge": [None], "rush": [2]}
    expected = kl.kmedoids(np.array(SCORES), 2, metric="hellinger").transform([[8, 0, 3, 0, 0, 5]])
    np.testing.assert_allclose(kl.load(tmp_path / "model.klados").transform(new_plot), expected)


def test_evaluations_and_ordination_use_scores(plots):
    plots, labels = plots.with_columns(ph=pl.Series([4.1, 4.4, 4.2, 7.0, 6.5, 6.8])), [0, 0, 0, 1, 1, 1]
    cut = kl.agglomerate(plots, ignore="ph", types="cover").cut(k=2)
    expected = kl.indval(np.array(SCORES), labels)["indval"].sort()
    np.testing.assert_allclose(kl.indval(plots, cut)["indval"].sort(), expected)
    np.testing.assert_allclose(kl.indval(plots, labels, ignore="ph", types="cover")["indval"].sort(), expected)
    numbers = kl.describe(plots, cut, illustrative="ph", types="cover").numbers
    assert sorted(numbers.filter(column="oak")["mean"]) == pytest.approx([2 / 3, 8])
    axes = kl.ordinate(plots, types="cover", illustrative="ph")
    np.testing.assert_allclose(axes.eigenvalues, kl.ordinate(np.array(SCORES), method="ca").eigenvalues)


def test_kprototypes_takes_hellinger_transform_of_cover():
    amounts, table = generate_abundances()
    assert kl.kprototypes(table, 3, types="cover").cost == pytest.approx(
        kl.kprototypes(np.sqrt(amounts / amounts.sum(axis=1, keepdims=True)), 3, standardize=False).cost
    )


def generate_sparse_counts(min_count):
    """Return the counts of 24 species in 40 plots. The first species is in every plot."""
    rng = np.random.default_rng(0)
    is_present = rng.random((40, 24)) < np.r_[1, np.linspace(0.6, 0.1, 23)]
    return is_present * (rng.geometric(0.2, (40, 24)) + min_count - 1.0)


def to_blank_table(values):
    return pl.DataFrame(np.where(values == 0, np.nan, values), [f"taxon {chr(97 + i)}" for i in range(values.shape[1])])


@pytest.mark.parametrize("min_count", [1, 2])
def test_amounts_with_blanks_are_cover_by_default(min_count, tmp_path, cli):
    counts = generate_sparse_counts(min_count)
    counts[:, -1] = min_count * (counts[:, -1] > 0)
    table, expected = to_blank_table(counts).fill_nan(None), kl.agglomerate(counts, metric="hellinger")
    for data in table, table.to_pandas():
        np.testing.assert_allclose(kl.agglomerate(data).heights, expected.heights)
    cut, expected_cut = kl.agglomerate(table).cut(k=3), expected.cut(k=3)
    assert "A blank cover counts as absent" in str(cut)
    cut.save(tmp_path / "cut.json")
    assert kl.load(tmp_path / "cut.json").predict(table[:2]).tolist() == expected_cut.predict(counts[:2]).tolist()
    table.write_csv("counts.csv")
    assert cli("tree", "counts.csv", "-k", 3, "--json").json["labels"] == expected_cut.labels.tolist()
    assert not kl.agglomerate(table, types="numeric").cut(k=3).schema.cover_names


@pytest.mark.parametrize("kind", ["ratings", "units", "routing", "few species"])
def test_other_tables_with_blanks_stay_numeric_with_a_hint(kind):
    rng, counts = np.random.default_rng(1), generate_sparse_counts(2)
    values = {
        "ratings": (counts > 0) * rng.choice([1.0, 2, 3, 4, 5], counts.shape, p=[0.1, 0.1, 0.3, 0.3, 0.2]),
        "units": counts * 10.0 ** (np.arange(24) % 6),
        "routing": rng.geometric(0.2, counts.shape) * (np.arange(40)[:, None] % 2 == np.arange(24) // 12),
        "few species": counts[:, :9],
    }[kind]
    cut = kl.agglomerate(to_blank_table(values)).cut(k=2)
    assert not cut.schema.cover_names
    assert "Blanks were taken as missing values" in str(cut)
    with_habitat = to_blank_table(values).with_columns(habitat=np.resize(["fen", "bog"], 40))
    assert "Blanks were taken as missing values" in str(kl.agglomerate(with_habitat, metric="gower"))


def test_site_measurements_beside_amounts_are_not_cover():
    table = to_blank_table(generate_sparse_counts(1))
    sites = table.with_columns(depth=np.resize([300, 150, 420], 40), temperature=np.resize([3.5, 0.8, 2.1], 40))
    sites = sites.with_columns(moisture=np.resize([1, 2, 3, 4], 40))
    assert kl.agglomerate(sites).cut(k=2).schema.cover_names == table.columns
