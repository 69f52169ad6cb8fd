"""The top terms of sparse rows: their table, summary, plot, workbook and report."""

import numpy as np
import pytest
from naive.terms import compute_keyness, generate_counts
from numpy.testing import assert_allclose
from openpyxl import load_workbook
from scipy.sparse import csr_array

import klados as kl

COUNTS, TOPICS = generate_counts()
MATRIX = csr_array(COUNTS)
NAMES = [f"term{index}" for index in range(COUNTS.shape[1])]
WEIGHTS = np.random.default_rng(1).uniform(0.2, 3, len(COUNTS))


@pytest.mark.parametrize("weights", [np.ones(len(COUNTS)), WEIGHTS])
def test_top_terms_match_their_definition(weights):
    table = kl.describe(MATRIX, TOPICS, weights=weights, n_terms=4).top_terms
    for cluster in range(3):
        is_member, rows = cluster == TOPICS, table.filter(cluster=cluster)
        means, overall_means = np.average(COUNTS[is_member], 0, weights[is_member]), np.average(COUNTS, 0, weights)
        candidates = np.flatnonzero((means > overall_means) & ((COUNTS[is_member] > 0).sum(axis=0) > 1))
        keyness = {term: compute_keyness(COUNTS, is_member, term, weights) for term in candidates}
        terms = rows["term"].to_list()
        assert_allclose(rows["keyness"], sorted(keyness.values(), reverse=True)[:4])
        assert_allclose(rows["keyness"], [keyness[term] for term in terms])
        assert_allclose(rows["share_of_cluster"], np.average(COUNTS[is_member][:, terms] > 0, 0, weights[is_member]))
        assert_allclose(rows["overall_share"], np.average(COUNTS[:, terms] > 0, 0, weights))
        assert_allclose(rows["mean"], means[terms])
        assert_allclose(rows["overall_mean"], overall_means[terms])


@pytest.mark.parametrize("weight_kind", ["survey", "frequency"])
def test_statistics_equal_those_of_the_dense_rows(weight_kind):
    counts, topics = generate_counts(90, 20)
    counts[:, 0] *= -1
    options = {"labels": np.where(np.arange(90) < 5, -1, topics), "weights": WEIGHTS, "weight_kind": weight_kind}
    sparse, dense = kl.describe(csr_array(counts), **options), kl.describe(counts, **options)
    for name, keys in ("numbers", ["cluster", "column"]), ("eta_squared", ["column"]):
        assert_allclose(
            *(getattr(description, name).sort(keys).to_numpy() for description in (sparse, dense)), atol=1e-9
        )


def test_frequent_term_is_not_listed_for_the_cluster_of_long_texts():
    counts = np.array([[500, 30, 0, 0]] * 4 + [[50, 0, 3, 0]] * 4)
    counts[0, 3] = 40  # a term of one row
    description = kl.describe(csr_array(counts), [0] * 4 + [1] * 4, feature_names=["the", "cat", "dog", "Ann"])
    assert description.top_terms.select("cluster", "term").rows() == [(0, "cat"), (1, "dog")]
    assert description.marks(0) == ["cat is in 100% of the rows, against 50% overall"]


def test_typical_rows_have_the_highest_cosine_to_their_cluster():
    typical = kl.describe(MATRIX, TOPICS).typical.filter(cluster=0)
    directions = COUNTS[TOPICS == 0] / np.linalg.norm(COUNTS[TOPICS == 0], axis=1, keepdims=True)
    center = directions.sum(axis=0)
    assert_allclose(typical["distance"], np.sort(1 - directions @ center / np.linalg.norm(center))[:5])


def test_vocabulary_may_map_names_to_indices():
    vocabulary = {name: index for index, name in reversed(list(enumerate(NAMES)))}
    tables = [kl.describe(MATRIX, TOPICS, feature_names=names).top_terms for names in (vocabulary, NAMES)]
    assert tables[0].equals(tables[1])


def test_terms_stay_text_in_every_view(tmp_path):
    term = "=1+<b>$\\x$"
    names = [term if name == "term5" else name for name in NAMES]
    result = kl.kprototypes(MATRIX, 3).named(["north", "south", "west"])
    description = kl.describe(MATRIX, result, feature_names=names)
    assert term in str(description)
    assert "<b>" not in description._repr_html_()
    assert term in [text.get_text() for text in description.plot().texts]
    description.to_xlsx(tmp_path / "terms.xlsx")
    workbook = load_workbook(tmp_path / "terms.xlsx")
    assert workbook.sheetnames == ["Top terms", "Statistics", "Terms by cluster"]
    assert [cell.value for cell in workbook["Statistics"]["C"][1:]] == description.top_terms["term"].to_list()
    assert all(cell.data_type != "f" for sheet in workbook for row in sheet for cell in row)
    result.report(tmp_path / "report.html", MATRIX, feature_names=names, resamples=2)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(text in page for text in ("Top terms", "=1+&lt;b&gt;", "use similar terms", "data:image/png"))


def test_clusters_of_embeddings_are_reported_by_their_terms(tmp_path):
    embeddings = np.eye(3)[TOPICS] + np.random.default_rng(0).normal(0, 0.1, (len(TOPICS), 3))
    kl.agglomerate(embeddings).cut(k=3).report(tmp_path / "report.html", MATRIX, feature_names=NAMES)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "term5" in page
    assert "was not measured" in page  # a refit on the terms would be another clustering


def test_one_cluster_has_no_top_terms(tmp_path):
    result = kl.kprototypes(MATRIX, 1)
    description = kl.describe(MATRIX, result)
    assert description.top_terms.is_empty()
    assert "No term sets it apart" in str(description)
    assert description.plot().texts
    description.to_xlsx(tmp_path / "terms.xlsx")
    result.report(tmp_path / "report.html", MATRIX)
    assert "No term sets it apart" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (MATRIX, {"feature_names": NAMES[1:]}, "149 names, but the matrix has 150"),
        (MATRIX, {"feature_names": [*NAMES[1:], "term1"]}, "repeats 'term1'"),
        (MATRIX, {"feature_names": set(NAMES)}, "in order"),
        (MATRIX, {"feature_names": {"term": 3}}, "each column index"),
        (MATRIX, {"n_terms": 0}, "n_terms"),
        (MATRIX, {"illustrative": [3]}, "illustrative does not apply"),
        (MATRIX, {"labels": [-1] * 90}, "nothing to describe"),
        (COUNTS, {"feature_names": NAMES}, "needs a sparse matrix"),
        (COUNTS, {}, "top_terms needs a sparse matrix"),
    ],
)
def test_invalid_input_is_rejected(data, options, message):
    with pytest.raises(kl.InputError, match=message):
        _ = kl.describe(data, **{"labels": TOPICS} | options).top_terms
