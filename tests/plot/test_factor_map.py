"""The hulls, variables and labels of a factor map."""

import numpy as np
import polars as pl
import pytest
from matplotlib.path import Path

import klados as kl
from klados.data.codebook import Codebook
from klados.io.frames import attach_codebook

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


def get_texts(ax):
    return {text.get_text().replace("\n", " "): text for text in ax.texts}


def test_hulls_enclose_their_clusters_and_accept_collinear_rows(rng):
    labels = np.array([0] * 20 + [1] * 3 + [2, -1])
    values = rng.normal(size=(25, 2))
    values[20:23] = [[0, 0], [2, 2], [1, 1]]
    axes = kl.ordinate(values)
    polygon, segment = (patch.get_xy() for patch in axes.plot(labels, hulls=True).patches)
    center = polygon.mean(axis=0)
    assert Path(center + 1.001 * (polygon - center)).contains_points(axes.coordinates[:20]).all()
    assert set(map(tuple, polygon)) <= set(map(tuple, axes.coordinates[:20]))
    assert set(map(tuple, axes.coordinates[20:22])) <= set(map(tuple, segment))
    with pytest.raises(kl.InputError, match="labels is None"):
        axes.plot(hulls=True)


@pytest.mark.parametrize("metric", [None, "manhattan"])
def test_every_illustrative_column_is_drawn_with_its_whole_title(rng, metric, tmp_path):
    names = [f"Q{index}" for index in range(18)]
    titles = {
        name: f"People like {name} can be trusted, or you cannot be too careful in dealing with them" for name in names
    }
    frame = attach_codebook(pl.DataFrame(rng.normal(size=(60, 18)), names), Codebook(titles=titles))
    kl.ordinate(frame, illustrative=names[12:], metric=metric).save(tmp_path / "axes.json", rows=True)
    texts = get_texts(kl.load(tmp_path / "axes.json").plot(n_labels=3))
    styles = [texts[titles[name]].get_style() for name in names if titles[name] in texts]
    assert styles == ["normal"] * (len(styles) - 6) + ["italic"] * 6
    assert 6 < len(styles) <= 9


def test_shared_stem_appears_once_in_legend(rng):
    stem, items = "How much do you trust each of these institutions?", ["the police", "the courts", "parliament"]
    titles = {f"Q{index}": f"{stem} - {item}" for index, item in enumerate(items)}
    ax = kl.ordinate(attach_codebook(pl.DataFrame(rng.normal(size=(60, 3)), list(titles)), Codebook(titles))).plot()
    assert {f"[1] {item}" for item in items} <= set(get_texts(ax))
    assert ax.get_legend().get_texts()[-1].get_text().replace("\n", " ") == f"[1] {stem}"


def test_environment_arrows_have_lengths_in_proportion_to_r(rng):
    values = rng.normal(size=(40, 3))
    axes, environment = kl.ordinate(values), {"pH": values[:, 0], "slope": rng.normal(size=40)}
    table = axes.fit_environment(environment).to_frame()
    ax = axes.plot(environment=environment)
    tips = np.array([get_texts(ax)[name].xy for name in table["column"]])
    expected = table.select("axis_1", "axis_2").to_numpy() * np.sqrt(table["r2"].to_numpy())[:, None]
    assert np.allclose(tips / np.hypot(*tips[0]), expected / np.hypot(*expected[0]))
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts if text.get_text()]
    assert all(ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) for box in boxes)
    assert f"pH ({table['r2'][0]:.2f}, 0.001)" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_crowded_category_is_listed_but_drawn_only_by_itself(rng):
    axes, localities = kl.ordinate(rng.normal(size=(40, 3))), [f"Beech forest on slope {row % 10}" for row in range(40)]
    ax = axes.plot(environment={"locality": localities, "soil": ["peat", "loam"] * 20})
    assert ["soil: peat" in get_texts(ax), f"locality: {localities[0]}" in get_texts(ax)] == [True, False]
    assert ax.get_legend().get_texts()[-1].get_text().startswith("locality")
    assert f"locality: {localities[0]}" in get_texts(axes.plot(environment={"locality": localities}))


def test_many_clusters_have_direct_labels(rng):
    values = rng.normal(size=(150, 2))
    cut = kl.agglomerate(values).cut(k=50)
    assert set(cut.cluster_names) <= set(get_texts(cut.plot_map(values, n_labels=0)))


def test_only_significant_variables_are_drawn_among_many(rng):
    values = rng.normal(size=(40, 3))
    axes = kl.ordinate(values)
    fit = axes.fit_environment({"pH": values[:, 0], **{f"ion {index}": rng.normal(size=40) for index in range(11)}})
    table, ax = fit.to_frame(), axes.plot(environment=fit)
    assert set(get_texts(ax)) & set(table["column"]) == set(table.filter(table["p_value"] <= 0.05)["column"])
    assert "Not drawn" in [text.get_text() for text in ax.get_legend().get_texts()]
