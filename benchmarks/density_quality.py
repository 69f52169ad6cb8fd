"""The mean adjusted Rand index of the density and Genie trees on Gagolewski's suite.

Usage: `python -m benchmarks.density_quality DIRECTORY`, for a clone of github.com/gagolews/clustering-data-v1.

As in the suite's reports, a set scores the best of its reference labelings, whose noise rows are ignored. The sets are
sorted by name. The constants of `hierarchy.density` were tuned on every other one, starting with the first.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

import klados as kl

BATTERIES = "fcps", "graves", "other", "sipu", "uci", "wut"
MAX_ROW_COUNT = 10_000


def score_dataset(table, references):
    density, genie = kl.agglomerate(table, "density"), kl.agglomerate(table, "genie")
    label_functions = {
        "density, k given": lambda k: density.cut(k=k).labels,
        "density, no k": lambda k: density.cut().labels,
        "cut_density": lambda k: density.cut_density().labels,
        "genie, k given": lambda k: genie.cut(k=k).labels,
        "genie, no k": lambda k: genie.cut().labels,
    }
    return {
        name: max(adjusted_rand_score(labels[labels > 0], function(labels.max())[labels > 0]) for labels in references)
        for name, function in label_functions.items()
    }


def load_datasets(directory):
    for path in sorted(path for battery in BATTERIES for path in (directory / battery).glob("*.data.gz")):
        if len(table := np.loadtxt(path)) <= MAX_ROW_COUNT:
            label_paths = path.parent.glob(path.name.replace(".data.", ".labels*."))
            yield table, [np.loadtxt(label_path, int) for label_path in label_paths]


if __name__ == "__main__":
    scores = [score_dataset(*dataset) for dataset in load_datasets(Path(sys.argv[1]))]
    print(f"{len(scores)} sets: tuning half, held-out half, all")
    for name in scores[0]:
        values = np.array([score[name] for score in scores])
        print(f"{name}: {values[::2].mean():.3f}, {values[1::2].mean():.3f}, {values.mean():.3f}")
