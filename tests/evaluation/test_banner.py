"""The banner table: bases, column letters, indices and ratings, in the frame, the workbook, the report and the plot."""

import html
import re

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import klados as kl

CLUSTERS = ["0", "1", "2"]
LETTER_COLUMNS = ["0 letters (A)", "1 letters (B)", "2 letters (C)"]
STEM = "Please tell me, for each of the following institutions, how much you personally trust it to do what is right?"


@pytest.fixture
def table(rng):
    label = rng.integers(3, size=240)
    columns = {
        "answer": np.where(rng.random(240) < 0.3 + 0.15 * label, "yes", "no").astype(object),
        "amount": rng.normal(0.9 * label, 1 + label),
        "rating": np.clip(rng.integers(1, 5, 240) + label, 1, 5).astype(float),
    }
    for values in columns.values():
        values[rng.random(240) < 0.15] = None
    weights = rng.lognormal(0, 0.6, 240) * (rng.random(240) > 0.05)
    return pd.DataFrame(columns | {"label": label, "weight": weights})


def describe_table(data, **options):
    return kl.describe(data, "label", weights="weight", types={"rating": "rating"}, missing="skip", **options)


def select_row(crosstab, question, statistic, answer=None):
    rows = crosstab[(crosstab["question"] == question) & (crosstab["statistic"] == statistic)]
    (index,) = rows.index if answer is None else rows.index[rows["answer"] == answer]
    return crosstab.loc[index]


def split_clusters(table, name):
    known = table[table[name].notna() & (table["weight"] > 0)]
    return [known[known["label"] == label] for label in range(3)] + [known]


def compute_kish_size(part):
    return part["weight"].sum() ** 2 / (part["weight"] ** 2).sum()


def format_letters(exceeds):
    return ["".join(letter for other, letter in enumerate("ABC") if exceeds(cluster, other)) for cluster in range(3)]


@pytest.mark.parametrize("name", ["answer", "amount", "rating"])
def test_bases_count_the_rows_that_answered(table, name):
    crosstab, parts = describe_table(table).crosstab, split_clusters(table, name)
    assert select_row(crosstab, name, "base")[[*CLUSTERS, "total"]].tolist() == list(map(len, parts))
    effective_bases = select_row(crosstab, name, "effective base")[[*CLUSTERS, "total"]].tolist()
    assert_allclose(effective_bases, list(map(compute_kish_size, parts)))


@pytest.mark.parametrize(
    ("name", "statistic", "answer", "values"),
    [
        ("answer", "%", "yes", ["yes"]),
        ("rating", "%", "5", [5]),
        ("rating", "top-2 box", "4 or 5", [4, 5]),
        ("rating", "bottom-2 box", "1 or 2", [1, 2]),
    ],
)
def test_shares_have_indices_and_letters_of_a_pooled_test(table, name, statistic, answer, values):
    row, parts = select_row(describe_table(table).crosstab, name, statistic, answer), split_clusters(table, name)
    shares = np.array([np.average(part[name].isin(values), weights=part["weight"]) for part in parts])
    assert_allclose(row[[*CLUSTERS, "total"]].tolist(), 100 * shares)
    assert_allclose(row[[f"{cluster} index" for cluster in CLUSTERS]].tolist(), 100 * shares[:3] / shares[3])

    def exceeds(*pair):
        cells = [[shares[i] * compute_kish_size(parts[i]), (1 - shares[i]) * compute_kish_size(parts[i])] for i in pair]
        return shares[pair[0]] > shares[pair[1]] and stats.chi2_contingency(cells, correction=False).pvalue < 0.05

    assert row[LETTER_COLUMNS].tolist() == format_letters(exceeds) != ["", "", ""]


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-90, 0), (1e90, 0), (1, 1e12)])
def test_means_have_letters_of_welchs_test(table, scale, offset):
    summaries = []
    for part in split_clusters(table, "amount"):
        mean, size = np.average(part["amount"], weights=part["weight"]), compute_kish_size(part)
        variance = np.average((part["amount"] - mean) ** 2, weights=part["weight"]) * size / (size - 1)
        summaries.append((mean, variance**0.5, size))

    def exceeds(cluster, other):
        test = stats.ttest_ind_from_stats(*summaries[cluster], *summaries[other], equal_var=False)
        return test.statistic > 0 and test.pvalue < 0.05

    crosstab = describe_table(table.assign(amount=table["amount"] * scale + offset)).crosstab
    assert select_row(crosstab, "amount", "mean")[LETTER_COLUMNS].tolist() == format_letters(exceeds) != ["", "", ""]


def test_dask_and_frequency_weights_match_plain_rows(table):
    pd.testing.assert_frame_equal(describe_table(dd.from_pandas(table, 3)).crosstab, describe_table(table).crosstab)
    table = table.assign(weight=np.ceil(table["weight"]))
    copies = table.loc[table.index.repeat(table["weight"])].reset_index(drop=True).assign(weight=1)
    pd.testing.assert_frame_equal(
        describe_table(table, weight_kind="frequency").crosstab, describe_table(copies).crosstab
    )


def test_clusters_below_minimum_base_get_no_letters():
    crosstab = kl.describe({"q": ["a", "a", "b", "b", "b"], "x": [1, 2, 1, 2, 90]}, [0, 0, 1, 1, 2]).crosstab
    assert set(crosstab[LETTER_COLUMNS].to_numpy().ravel()) == {""}


def test_shades_follow_effect_size_among_significant_cells():
    noise = np.tile([-1.0, 1.0], 20_000)
    label = np.arange(40_000) >= 20_000
    slight, large = kl.describe({"slight": noise + 0.1 * label, "large": noise + 9 * label}, label).crosstab_data.rows
    assert slight.is_significant.all()
    assert slight.get_shade_colors() == [None, None]
    assert large.get_shade_colors() == ["#7fb1d9", "#f2935c"]
    assert kl.describe({"x": [1, 9]}, [0, 1]).crosstab_data.rows[0].get_shade_colors() == [None, None]


def test_numbered_columns_share_one_precision(rng):
    columns = {"Q2_1": rng.normal(3, 0.8, 200), "Q2_2": rng.normal(3, 1.4, 200), "income": rng.normal(5000, 900, 200)}
    rows = kl.describe(columns, np.arange(200) % 2).crosstab_data.rows
    assert [len(row.format_values()[0].partition(".")[2]) for row in rows] == [2, 2, 0]


@pytest.fixture
def survey(rng, tmp_path):
    """A battery on which 1 means trust, and a question that the distrustful often skip."""
    is_trusting = np.arange(120) < 60
    columns = {f"Q2_{item}": np.where(is_trusting, 1, 4) + rng.integers(2, size=120) for item in (1, 2, 3)}
    columns["vote"] = np.where(is_trusting, 1, np.where(np.arange(120) % 2, 2, np.nan))
    pyreadstat.write_sav(
        pd.DataFrame(columns),
        tmp_path / "survey.sav",
        column_labels=[*(f"{STEM} - The {item}" for item in ("police", "courts", "press")), "Vote"],
        variable_value_labels={f"Q2_{item}": {1: "Trust completely", 5: "No trust"} for item in (1, 2, 3)}
        | {"vote": {1: "No", 2: "Yes"}},
    )
    data = kl.read(tmp_path / "survey.sav")
    return data, kl.kprototypes(data, 2, types={"Q2_*": "rating"})


def test_reversed_scale_is_described_by_its_end_labels(survey):
    data, result = survey
    description = kl.describe(data, result)
    marks = "\n".join(description.marks(int(result.labels[0])))
    assert f'{STEM} - The police [Q2_1] is closer to "Trust completely": mean 1.' in marks
    assert '100% answer "Trust completely" or 2, against 50%' in marks
    assert "lower" not in marks
    police = description.crosstab.filter(pl.col("item") == "The police [Q2_1]")
    assert set(police["stem"]) == {STEM}
    points = ["1 = Trust completely", "2", "3", "4", "5 = No trust"]
    assert police["answer"][:7].to_list() == [*points, '"Trust completely" or 2', '4 or "No trust"']


def test_mean_in_the_other_half_is_further_from_its_nearer_end():
    points = ["Never", "Rarely", "Sometimes", "Often", "Always"]
    data = {"q": ["Often"] * 20 + ["Always"] * 20}
    description = kl.describe(data, [0] * 20 + [1] * 20, types={"q": {"rating": points}})
    assert description.marks(0)[0].startswith('q is further from "Always": mean 4.00 on 1 to 5')
    assert description.marks(1)[0].startswith('q is closer to "Always": mean 5.00 on 1 to 5')


def test_stem_is_untruncated_and_appears_once_in_each_view(survey, tmp_path):
    data, result = survey
    description = kl.describe(data, result)
    description.to_xlsx(tmp_path / "banner.xlsx")
    workbook = openpyxl.load_workbook(tmp_path / "banner.xlsx")
    assert workbook.sheetnames == ["Clusters", "Ratings", "Indices"]
    for sheet in workbook:
        assert [cell.value for cell in sheet["A"]].count(STEM) == 1
        assert (sheet.freeze_panes, sheet.print_title_rows) == ("B4", "$2:$3")
    result.report(tmp_path / "report.html", data, resamples=0)
    page = html.unescape((tmp_path / "report.html").read_text("utf-8"))
    assert page.partition('<table class="crosstab')[2].count(STEM) == 1
    labels = " ".join(text.get_text() for text in description.plot().get_yticklabels())
    assert re.sub(r"\s+", " ", labels).count(STEM) == 1
    first_cluster = str(description).split("\n\n")[1]
    assert re.sub(r"\s+", " ", first_cluster).count(STEM) == 1
    assert "…" not in str(description)


def test_description_has_the_fits_base_for_blanks(survey):
    data, result = survey
    description = kl.describe(data, result)
    assert "missing" not in description.crosstab["answer"].to_list()
    assert "missing" in kl.describe(data, result, missing="level").crosstab["answer"].to_list()
    fitted_texts, described_texts = (
        [text.get_text() for text in ax.texts] for ax in (result.plot(), description.plot())
    )
    assert fitted_texts == described_texts


def test_centred_fit_is_described_on_the_raw_scale(survey):
    data, _ = survey
    result = kl.kprototypes(data, 2, types={"Q2_*": "rating"}, center_ratings=True)
    means = kl.describe(data, result).crosstab.filter(statistic="mean", item="The police [Q2_1]")
    assert_allclose([means["0"][0], means["1"][0]], [data["Q2_1"].filter(result.labels == j).mean() for j in (0, 1)])
    assert "centred mean" in result.plot().get_yticklabels()[0].get_text().replace("\n", " ")


def test_options_of_a_multiple_question_are_one_block():
    data = {"transport": ["Bus;Tram", "Bus", "Car", "Car;Tram"] * 5}
    (block,) = kl.describe(data, [0, 0, 1, 1] * 5, types={"transport": "multiple"}).banner.list_blocks()
    assert (block.stem, [line.label for line in block.lines]) == ("transport", ["Bus", "Car", "Tram"])


def test_dask_description_lists_bands_in_their_order():
    import dask.dataframe as dd

    bands = ["Under 18", "18-24", "25-99", "100+"]
    frame = pl.DataFrame({"age": np.repeat(bands, 4), "group": [0, 1] * 8}).to_pandas()
    crosstab = kl.describe(dd.from_pandas(frame, 2), "group").crosstab
    assert list(crosstab["answer"][1:5]) == bands
