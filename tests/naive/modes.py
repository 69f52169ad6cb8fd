from collections import Counter

import numpy as np


def compute_cost(rows, labels, weights=None, numeric=(), gamma=1.0):
    """Return the k-prototypes cost of `labels` with optimal centers. None and NaN are skipped."""
    weights, total = np.ones(len(rows)) if weights is None else weights, 0.0
    for cluster in set(labels):
        for j in range(len(rows[0])):
            cells = [(row[j], w) for row, w, label in zip(rows, weights, labels) if label == cluster and w]
            cells = [(x, w) for x, w in cells if x is not None and x == x]
            if cells and j in numeric:
                mean = sum(x * w for x, w in cells) / sum(w for _, w in cells)
                total += sum(w * (x - mean) ** 2 for x, w in cells)
            elif cells:
                counts = Counter()
                for x, w in cells:
                    counts[x] += w
                total += gamma * (counts.total() - max(counts.values()))
    return total


class TieError(Exception):
    """A row is equidistant from several modes. The paper breaks such ties at random, so the result is not unique."""


def run_online_kmodes(rows, k):
    """Run Clavijo and Granada's algorithm, initialized with the first `k` rows.

    A mode changes only when another level has a strictly greater count.
    """
    labels, modes = [*range(k), *[None] * (len(rows) - k)], [list(row) for row in rows[:k]]

    def update_mode(cluster):
        for j, mode in enumerate(modes[cluster]):
            counts = Counter(row[j] for row, label in zip(rows, labels) if label == cluster)
            if counts[mode] < max(counts.values()):
                modes[cluster][j] = min(level for level in counts if counts[level] == max(counts.values()))

    def assign_row(i):
        distances, current_label = [sum(x != y for x, y in zip(rows[i], mode)) for mode in modes], labels[i]
        if current_label is not None and distances[current_label] == min(distances):
            return False
        if distances.count(min(distances)) > 1:
            raise TieError
        labels[i] = distances.index(min(distances))
        for cluster in {current_label, labels[i]} - {None}:
            update_mode(cluster)
        return True

    for i in range(k, len(rows)):
        assign_row(i)
    while sum(assign_row(i) for i in range(len(rows))):
        pass
    return labels, modes
