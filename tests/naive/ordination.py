"""Ordination from its definitions, with a dense indicator matrix."""

import numpy as np


def compute_factorial_axes(numeric_values, categorical_columns, weights, method):
    """Return the eigenvalues and row coordinates. None counts as a level in `categorical_columns`."""
    row_weights = weights / weights.sum()
    blocks = []
    for column in numeric_values.T:
        is_observed = ~np.isnan(column)
        centered = np.where(is_observed, column - np.average(column[is_observed], weights=row_weights[is_observed]), 0)
        blocks.append(centered / np.sqrt(row_weights @ centered**2))
    for column in categorical_columns:
        for level in set(column):
            indicator = np.array([cell == level for cell in column], float)
            if frequency := row_weights @ indicator:
                blocks.append(
                    (indicator - frequency) / np.sqrt(frequency * (len(categorical_columns) if method == "mca" else 1))
                )
    table = np.column_stack(blocks)
    _, singular_values, vectors = np.linalg.svd(table * np.sqrt(row_weights)[:, None], full_matrices=False)
    return singular_values**2, table @ vectors.T


def compute_principal_coordinates(square, weights):
    row_weights = weights / weights.sum()
    centering = np.eye(len(row_weights)) - row_weights
    products = -centering @ square**2 @ centering.T / 2
    values, vectors = np.linalg.eigh(products * np.sqrt(np.outer(row_weights, row_weights)))
    values, vectors = values[::-1], vectors[:, ::-1]
    return values, products @ (vectors[:, :8] * np.sqrt(row_weights)[:, None]) / np.sqrt(values[:8])
