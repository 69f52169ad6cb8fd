"""The page, in Chromium."""

import csv
import io
import shlex
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from explorer_pages import (
    download_file,
    find_button,
    generate_survey,
    launch_chromium,
    name_cluster,
    read_content,
    read_crosstab,
    read_sizes,
    set_k,
)
from fixture_files import ROOT
from playwright.sync_api import expect

import klados as kl

pytestmark = pytest.mark.large
SURVEY = generate_survey()
MARKUP = "</script><img src=x onerror=alert(1)> $title"
LIST_LABELS_BY_POSITION = "all => all.sort((a, b) => a.getBBox().x - b.getBBox().x).map(text => text.textContent)"


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser):
    """Return a function that opens a file. The test fails on any script error, or any request but for the file."""
    problems, pages = [], []

    def open_file(path, width=1366, color_scheme="light"):
        page = browser.new_page(viewport={"width": width, "height": 900}, color_scheme=color_scheme)
        pages.append(page)
        url = Path(path).resolve().as_uri()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: request.url == url or problems.append(request.url))
        page.goto(url)
        page.wait_for_function("() => document.querySelector('.frame svg')?.width.baseVal.value > 0")
        return page

    yield open_file
    for page in pages:
        page.close()
    assert problems == []


@pytest.fixture(scope="module")
def tree():
    return kl.agglomerate(SURVEY, weights="weight")


@pytest.fixture(scope="module")
def survey_path(tree, tmp_path_factory):
    path = tmp_path_factory.mktemp("explorer") / "survey.html"
    tree.write_explorer(path, SURVEY)
    return path


@pytest.fixture
def page(open_page, survey_path):
    return open_page(survey_path)


def read_labels(page):
    return list(csv.DictReader(io.StringIO(download_file(page, "Download CSV"))))


def run_script(page, data):
    namespace = {"data": data}
    exec(page.get_by_label("Python", exact=True).text_content(), namespace)
    return namespace["result"]


def read_command(page):
    return shlex.split(page.get_by_label("Command line", exact=True).text_content())[1:]


def make_uneven_cut(page):
    """Split the last of three clusters twice, and merge the first two of those."""
    set_k(page, 3)
    for _ in range(3):
        find_button(page.locator(".card").last, "Split").click()
    find_button(page.locator(".card").last, "Merge").click()


def assert_figures_equal_description(page):
    labels = np.array([int(row["cluster"]) for row in read_labels(page)])
    crosstab = kl.describe(SURVEY, labels, weights="weight").crosstab_data
    sizes, shares, *lines = read_crosstab(page)
    assert sizes[1:] == [*map(str, crosstab.sizes), "400"]
    assert shares[1:-1] == [f"{share:.1%}" for share in crosstab.shares]
    assert lines == [[row.heading, row.level or "mean", *row.format_values()] for row in crosstab.rows]
    is_known = (labels == 0) & SURVEY["visits"].is_not_null().to_numpy()
    mean = np.average(SURVEY["visits"].to_numpy()[is_known], weights=SURVEY["weight"].to_numpy()[is_known])
    assert lines[1][:3] == ["visits", "mean", f"{mean:.1f}"]
    texts = {(heading, label): values for heading, label, *values in lines}
    for cluster, card in enumerate(page.locator(".card").all()):
        assert card.locator("tbody tr").count()
        for mark in card.locator("tbody tr").all():
            heading, label, value, total = mark.inner_text().split()
            assert (value, total) == (texts[heading, label][cluster], texts[heading, label][-1])
    for difference in page.locator(".difference").all():
        heading, label, *values = difference.locator("text").all_text_contents()
        compared = [int(text.split()[1]) for text in page.locator(".comparison option:checked").all_text_contents()]
        assert values == [texts[heading, label][cluster] for cluster in compared]
    return labels


def test_figures_equal_describe_for_level_and_uneven_cuts(page, tree):
    assert read_sizes(page) == tree.cut().sizes.tolist()
    expect(find_button(page, f"Suggested: {tree.suggest_k()}")).to_have_attribute("aria-pressed", "true")
    set_k(page, 6)
    assert assert_figures_equal_description(page).tolist() == tree.cut(k=6).labels.tolist()
    make_uneven_cut(page)
    labels = assert_figures_equal_description(page)
    assert labels.max() == 4
    assert labels.tolist() != tree.cut(k=5).labels.tolist()
    assert (
        len(set(page.locator(".dots path").evaluate_all("all => all.map(p => p.getAttribute('stroke'))")) - {"grey"})
        == 5
    )


def test_drag_cuts_at_the_pointer_and_is_one_undo_step(page, tree):
    set_k(page, 2)
    handle, root, tip = (
        page.locator(selector).first.bounding_box() for selector in (".cut-line rect", '.node[data-node="0"]', ".node")
    )
    root_y, tip_y = (box["y"] + box["height"] / 2 for box in (root, tip))
    page.mouse.move(handle["x"] + 20, handle["y"] + 10)
    page.mouse.down()
    page.mouse.move(handle["x"], tip_y + (root_y - tip_y) * tree.heights[-5:-3].mean() / tree.heights[-1], steps=5)
    assert read_sizes(page) == tree.cut(k=5).sizes.tolist()
    page.mouse.up()
    find_button(page, "Undo").click()
    assert len(read_sizes(page)) == 2
    find_button(page, "Redo").click()
    assert len(read_sizes(page)) == 5


def test_double_click_splits_and_merges(page, tree):
    set_k(page, 2)
    node = page.locator('.node[data-node="1"]')
    node.dblclick()
    assert read_sizes(page) == tree.cut(k=3).sizes.tolist()
    node.dblclick()
    assert read_sizes(page) == tree.cut(k=2).sizes.tolist()


def test_keyboard_cuts_splits_rotates_zooms_and_undoes(page, tree):
    def press_keys(*keys):
        for key in keys:
            page.keyboard.press(key)
        return read_sizes(page), page.locator(".dendrogram text.strong").evaluate_all(LIST_LABELS_BY_POSITION)

    page.get_by_role("slider").focus()
    assert press_keys("Home", "ArrowDown") == (tree.cut(k=2).sizes.tolist(), ["Cluster 0", "Cluster 1"])
    left, right = tree.root.children
    assert press_keys("Tab", *["ArrowUp"] * 4, "r")[1] == ["Cluster 1", "Cluster 0"]
    assert press_keys("ArrowDown", "s")[0] == [left.size, *(child.size for child in right.children)]
    assert press_keys("z")[1] == ["Cluster 1", "Cluster 2"]
    assert press_keys("m", "o")[0] == [left.size, right.size]
    assert press_keys(*["Control+z"] * 5) == ([left.size, right.size], ["Cluster 0", "Cluster 1"])


def test_exports_reproduce_named_clusters_and_keep_names_as_text(page, cli):
    make_uneven_cut(page)
    names = ["=1+1", MARKUP, '-it\'s "a", b\\ é😀', "3", "4"]
    for cluster, name in enumerate(names[:3]):
        name_cluster(page, cluster, name)
    name_cluster(page, 3, MARKUP)  # refused, since it is taken
    assert page.locator(".crosstab thead th").all_text_contents()[:4] == [*names[:3], "Cluster 3"]
    assert page.locator("img").count() == 0
    result, rows = run_script(page, SURVEY), read_labels(page)
    assert result.cluster_names == names
    assert [row["row"] for row in rows] == list(map(str, range(400)))
    escaped_names = ["'" + names[0], names[1], "'" + names[2], *names[3:]]
    assert [row["cluster"] for row in rows] == [escaped_names[label] for label in result.labels]
    SURVEY.write_csv("table.csv")
    assert cli(*read_command(page)).code == 0
    assert pl.read_csv("clusters.csv")["cluster"].to_list() == [row["cluster"] for row in rows]


@pytest.mark.parametrize(("width", "color_scheme", "background"), [(1366, "light", 255), (768, "dark", 27)])
def test_page_fits_and_pictures_export_in_its_colors(open_page, survey_path, width, color_scheme, background):
    page = open_page(survey_path, width, color_scheme)
    set_k(page, 30)
    assert page.locator(".card").count() == len(read_sizes(page)) == 20
    assert page.evaluate("document.documentElement.scrollWidth") == width
    set_k(page, 3)
    name_cluster(page, 0, "<b>&")
    for name in "dendrogram", "map", "comparison":
        text = download_file(page, f"Download the {name} as SVG")
        picture = ElementTree.fromstring(text)
        assert picture[0].get("fill").startswith(f"rgb({background},")
        assert "rgb(230, 159, 0)" in text  # the second cluster
        assert "var(" not in text
        assert name == "comparison" or "<b>&" in picture.itertext()


def test_command_opens_at_its_cut_and_exports_the_file_rows(open_page, cli):
    SURVEY.rename({"age": MARKUP}).write_csv("survey.csv")
    options = ["--drop-missing", "--linkage", "complete", "--weights=weight"]
    outputs = ["--explorer", "page.html", "--row-names", "--title", MARKUP, "-o", "first.csv"]
    assert cli("tree", Path("survey.csv").resolve(), "-k3", *outputs, *options, "--names", "a,b,c").code == 0
    page, expected = open_page("page.html"), pl.read_csv("first.csv")
    assert [page.title(), page.locator("h1").text_content(), read_crosstab(page)[2][0]] == [MARKUP] * 3
    rows = read_labels(page)
    assert [row["cluster"] or None for row in rows] == expected["cluster"].to_list()
    assert all(row["name"] == name for row, name in zip(rows, SURVEY["name"]) if row["cluster"])
    assert read_command(page)[:6] == ["tree", "survey.csv", *options]
    assert cli(*read_command(page)).code == 0
    assert pl.read_csv("clusters.csv").equals(expected)


def test_comparison_lists_each_rating_once_with_its_whole_heading(open_page, rng, tmp_path):
    questions = [f"How often have you gone without {item}?" for item in ("food", "water", "fuel")]
    data = pl.DataFrame({question: rng.integers(1, 6, 60) for question in questions})
    kl.agglomerate(data, types="rating").write_explorer(tmp_path / "page.html", data)
    page = open_page(tmp_path / "page.html")
    assert sorted(page.locator(".difference .strong").all_text_contents()) == sorted(questions)
    expect(page.get_by_text("Replace table.csv")).to_have_count(1)


def test_withheld_cards_give_their_reason_and_one_remedy(open_page, tmp_path):
    data = {"x": [*range(10), *range(100, 110), 150]}
    kl.agglomerate(data, transforms=None).write_explorer(tmp_path / "page.html", data)
    page = open_page(tmp_path / "page.html")
    set_k(page, 2)
    expect(page.get_by_text("--row-names")).to_have_count(0)
    set_k(page, 3)
    assert sorted(page.locator(".card p").all_text_contents()) == [
        "Withheld: it has fewer than five rows.",
        "Withheld: its figures would reveal those of fewer than five rows.",
    ]
    expect(page.get_by_text("--row-names")).to_have_count(1)


def test_choropleth_follows_the_cut(open_page, tmp_path):
    districts = kl.read(ROOT / "examples" / "districts.gpkg")
    tree = kl.agglomerate(districts, connectivity="queen")
    tree.write_explorer(tmp_path / "map.html", districts)
    page = open_page(tmp_path / "map.html")
    set_k(page, 4)
    fills = page.locator(".polygons").evaluate_all("paths => paths.map(path => getComputedStyle(path).fill)")
    colors = np.array([f"rgb{tuple(bytes.fromhex(color[1:]))}" for color in tree.cut(k=4).colors])
    row_tips = read_content(tmp_path / "map.html")["rowTips"]
    assert np.array(fills)[row_tips].tolist() == colors[tree.cut(k=4).labels].tolist()
    assert run_script(page, districts).labels.tolist() == tree.cut(k=4).labels.tolist()
    find_button(page, "Factor map").click()
    assert page.locator(".map .center").count() == 4
