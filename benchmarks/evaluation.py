"""Plots and evaluation: dendrograms, heat maps, leaf ordering, silhouettes and cluster descriptions."""

import io
from importlib import import_module

import numpy as np

import klados as kl
from benchmarks.harness import Case
from benchmarks.modes import generate_codes
from benchmarks.trees import generate_mixture


def render_png(draw_plot):
    ax = import_module("matplotlib.figure").Figure(figsize=(12, 5)).add_subplot()
    draw_plot(ax)
    ax.figure.savefig(io.BytesIO(), format="png")


def prepare_scipy_dendrogram(tree, **options):
    matrix, hierarchy = tree.to_scipy(), import_module("scipy.cluster.hierarchy")
    return lambda: render_png(lambda ax: hierarchy.dendrogram(matrix, ax=ax, **options))


for name_suffix, options in ("", {}), (", SciPy without labels", {"no_labels": True}):
    Case(
        f"explain dendrogram 10,000 leaves{name_suffix}",
        lambda rng: kl.agglomerate(generate_mixture(rng, 10_000, 3)),
        {
            "klados": lambda tree: lambda: render_png(lambda ax: tree.plot(5, ax, level=0)),
            "scipy": lambda tree, options=options: prepare_scipy_dendrogram(tree, **options),
        },
        3,
    )
Case(
    "explain silhouette 20,000x10",
    lambda rng: (generate_mixture(rng, 20_000, 10), rng.integers(8, size=20_000)),
    {
        "klados": lambda data: (lambda: kl.silhouette(*data), lambda widths: widths[:50]),
        "sklearn": lambda data: (
            lambda: import_module("sklearn.metrics").silhouette_samples(*data),
            lambda widths: widths[:50],
        ),
    },
    2,
)


def generate_labeled_survey(rng):
    categories, table = np.array(list("abcde")), generate_codes(rng, 10**6, 30, 10)
    return import_module("pandas").DataFrame(
        {f"q{index}": categories[column] for index, column in enumerate(table.T)}
    ), rng.integers(10, size=10**6)


Case(
    "explain describe 1,000,000x30",
    generate_labeled_survey,
    {
        "klados": lambda data: lambda: str(kl.describe(*data)),
        "pandas crosstab": lambda data: (
            lambda: [import_module("pandas").crosstab(data[1], data[0][name]) for name in data[0]]
        ),
    },
    1,
)


def generate_weighted_ratings(rng):
    frame = import_module("pandas").DataFrame(rng.integers(1, 6, (100_000, 50))).add_prefix("q")
    return frame, rng.integers(6, size=len(frame)), rng.lognormal(size=len(frame))


def tabulate_with_pandas(frame, labels, weights):
    """Compute the sums behind percentages, bases and effective bases, without the tests that Klados adds."""
    crosstab = import_module("pandas").crosstab
    return [crosstab(frame[name], labels, weights**power, aggfunc="sum") for name in frame for power in range(3)]


Case(
    "explain banner 100,000x50",
    generate_weighted_ratings,
    {
        "klados": lambda data: lambda: kl.describe(data[0], data[1], weights=data[2], types="rating").crosstab,
        "pandas crosstab": lambda data: lambda: tabulate_with_pandas(*data),
    },
    2,
)


def generate_long_battery(rng):
    points = np.array(["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"])
    frame = import_module("pandas").DataFrame(rng.choice(points, (300, 500))).add_prefix("q")
    return frame, rng.integers(6, size=len(frame)), rng.lognormal(size=len(frame))


Case(
    "explain banner 300x500",
    generate_long_battery,
    {
        "klados": lambda data: lambda: kl.describe(data[0], data[1], weights=data[2]).crosstab,
        "pandas crosstab": lambda data: lambda: tabulate_with_pandas(*data),
    },
    2,
)


def generate_segmented_survey(rng):
    frame = import_module("pandas").DataFrame(generate_codes(rng, 2000, 20, 5)).add_prefix("q")
    return frame, kl.kmodes(frame, 5).labels


def select_with_sklearn(frame, labels):
    """Select six columns once, where Klados selects them for all rows and for each fold."""
    classifier = import_module("sklearn.discriminant_analysis").LinearDiscriminantAnalysis()
    selector = import_module("sklearn.feature_selection").SequentialFeatureSelector
    return selector(classifier, n_features_to_select=6).fit(frame, labels)


Case(
    "explain typing tool 2,000x20",
    generate_segmented_survey,
    {
        "klados": lambda data: lambda: kl.fit_typing_tool(*data, max_columns=6),
        "sklearn": lambda data: lambda: select_with_sklearn(*data),
    },
    1,
)
Case(
    "explain optimal order 2,000x10",
    lambda rng: generate_mixture(rng, 2000, 10),
    {
        "klados": lambda x: lambda: kl.agglomerate(x).optimal_order(),
        "scipy": lambda x: lambda: import_module("scipy.cluster.hierarchy").linkage(x, "ward", optimal_ordering=True),
    },
    2,
)


def create_clustermap_contender(library):
    def prepare_call(x):
        def render_clustermap():
            figure = import_module(library).clustermap(x).figure
            figure.savefig(io.BytesIO(), format="png")
            import_module("matplotlib.pyplot").close(figure)

        return render_clustermap

    return prepare_call


Case(
    "explain clustermap 5,000x100",
    lambda rng: rng.normal(size=(5000, 100)) + rng.normal(size=(10, 100))[rng.integers(10, size=5000)],
    {"klados": create_clustermap_contender("klados"), "seaborn": create_clustermap_contender("seaborn")},
    3,
)
