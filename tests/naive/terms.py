"""Seeded documents, and the definitions of keyness and of spherical k-means."""

import math

import numpy as np


def generate_counts(row_count=90, column_count=150, topic_count=3, seed=0):
    """Return the dense counts of short texts, and their topics. The first 5 terms are common to all topics."""
    rng = np.random.default_rng(seed)
    topics, counts = np.arange(row_count) % topic_count, np.zeros((row_count, column_count))
    width = (column_count - 5) // topic_count
    probabilities = 1 / np.arange(1, width + 1)
    for row, topic in enumerate(topics):
        terms = 5 + topic * width + rng.choice(width, 8, p=probabilities / probabilities.sum())
        np.add.at(counts[row], [*terms, *rng.integers(5, size=2)], 1)
    return counts, topics


def compute_keyness(counts, is_member, term, weights):
    """Return G² for the table of (cluster, other clusters) by (term, other terms)."""
    totals = [weights[rows] @ counts[rows] for rows in (is_member, ~is_member)]
    table = np.array([[row[term], row.sum() - row[term]] for row in totals])
    return 2 * sum(
        table[i, j] * math.log(table[i, j] * table.sum() / table[i].sum() / table[:, j].sum())
        for i in range(2)
        for j in range(2)
        if table[i, j]
    )


def compute_centers(rows, labels, weights, is_spherical):
    """Return the rows as they are clustered, and the centre of each cluster."""
    if is_spherical:
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    centers = np.array([np.average(rows[labels == c], 0, weights[labels == c]) for c in range(labels.max() + 1)])
    return rows, centers / np.linalg.norm(centers, axis=1, keepdims=True) if is_spherical else centers


def compute_cost(rows, labels, weights, is_spherical):
    rows, centers = compute_centers(rows, labels, weights, is_spherical)
    return weights @ ((rows - centers[labels]) ** 2).sum(axis=1)
