"""What a report says and shows: its unit, findings, Method section and map."""

import html
import re

import numpy as np
import pytest
from fixture_files import ROOT

import klados as kl
from klados.report.findings import BootstrapStability, format_overview
from klados.report.method_text import format_method

FITS = {
    "Ward's method": lambda table: kl.agglomerate(table).cut(k=3),
    "consolidated": lambda table: kl.agglomerate(table, "average").cut(k=3).consolidate(),
    "4 or more homes": lambda table: kl.agglomerate(table).cut(k=3, min_size=4),
    "dynamic cut": lambda table: kl.agglomerate(table).cut_dynamic(5),
    "HDBSCAN": lambda table: kl.agglomerate(table, "density", min_samples=2).cut_density(3),
    "first 3 axes": lambda table: kl.agglomerate(kl.ordinate(table, 3)).cut(k=3),
    "12 centres": lambda table: kl.approximate_ward(table, 12, columns=["income", "cars"]).cut(k=3),
    "k-modes": lambda table: kl.kmodes(table, 3),
    "weighted by televisions": lambda table: kl.kprototypes(table, 3, weights="televisions"),
    "Gower's": lambda table: kl.kmedoids(table, 3, metric="gower"),
    "most probable class": lambda table: kl.fit_mixture(table, 2, columns="income", n_init=1),
    "natural breaks": lambda table: kl.fisher(table, 3, column="income"),
    "at least 2 homes": lambda table: kl.segment(table, 3, columns=["income", "cars"], min_size=2),
    "logarithm was taken of income": lambda table: kl.kmedoids(table, 2, transforms={"income": "log"}),
}


def write_page(result, data, tmp_path, **options):
    result.report(tmp_path / "r.html", data, **{"resamples": 0} | options)
    return html.unescape((tmp_path / "r.html").read_text("utf-8").partition("<body>")[2])


@pytest.mark.parametrize("expected", FITS)
def test_method_is_stated_in_sentences(expected, students):
    paragraphs = format_method(FITS[expected](students), "homes")
    text = " ".join(paragraphs)
    assert expected in text
    assert all(paragraph[0].isupper() and paragraph.endswith(".") for paragraph in paragraphs)
    assert not re.search(r"[{}\[\]=]|\blevel \d|\brows?\b|None", text)


def test_unit_replaces_rows_in_every_sentence(students, tmp_path):
    page = write_page(kl.agglomerate(students).cut(k=3), students, tmp_path, unit="homes", resamples=2)
    assert "The 35 homes fall into 3 groups" in page
    assert not re.search(r"\b[Rr]ows?\b", re.sub("<[^>]*>", " ", page))
    with pytest.raises(kl.InputError, match="unit must be a plural noun"):
        write_page(kl.fisher([1, 9], 2), [1, 9], tmp_path, unit=" ")


def test_each_cluster_gets_one_stability_verdict():
    breaks = kl.fisher([1, 2, 11, 12, 21, 22], 3).named(["Low", "Middle", "High"])
    bootstrap = BootstrapStability(np.array([0.9, 0.9, 0.4]), np.array([True, False, False]), 20)
    text = format_overview(breaks, np.full(3, 1 / 3), bootstrap, "plots")[1]
    assert re.findall(r"(Low|Middle|High) (\w+ \w+)", text) == [
        ("Low", "is stable"),
        ("Middle", "came back"),
        ("High", "changed from"),
    ]


def test_consolidated_cut_explains_its_branch_sizes(rng, tmp_path):
    rows = rng.normal(size=(120, 2))
    cut = kl.agglomerate(rows).cut(k=3).consolidate()
    assert cut.moved
    assert "sizes are from before consolidation" in write_page(cut, rows, tmp_path)
    assert f"which moved {cut.moved}" in cut.plot().get_title("left")


@pytest.mark.parametrize("connectivity", ["queen", "rook", None])
def test_report_of_a_layer_opens_with_its_map(connectivity, tmp_path):
    districts = kl.read(ROOT / "examples" / "districts.gpkg")
    cut = kl.agglomerate(districts, connectivity=connectivity, columns="under_30").cut(k=3, min_size=8)
    page, namespace = write_page(cut, districts, tmp_path), {"data": districts}
    assert re.search("<figcaption>(.*)</figcaption>", page)[1] == "The groups on the map."
    exec(re.search("<pre>(.*)</pre>", page, re.S)[1], namespace)
    assert np.array_equal(namespace["result"].labels, cut.labels)


@pytest.mark.parametrize("weights", [None, np.linspace(0.6, 1.4, 63)])
def test_report_omits_levels_that_one_row_holds(weights, tmp_path):
    table = {"x": [0, 1, 2] + [50, 51, 52] * 20, "town": ["Ayr", "Bath", "Bath"] + ["York"] * 60}
    page = write_page(kl.kmedoids(table, 2, columns="x", weights=weights), table, tmp_path, illustrative="town")
    cards = page[page.index('class="cards"') : page.index("<h2>Method")]
    assert "Bath" in cards
    assert "Ayr" not in page
    assert "1 level with a count of 1" in page
