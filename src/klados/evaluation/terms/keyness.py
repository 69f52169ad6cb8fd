"""Keyness: how much more of a cluster's total a term makes up than of the other clusters' total.

It is the log-likelihood ratio G² of a 2 × 2 table (Dunning, 1993). A term that is frequent everywhere scores 0,
whatever the length of each cluster's texts, and a rare term scores little. The ranking has no unit.
"""

import numpy as np
lazy from scipy.special import rel_entr

from klados.runtime.arrays import Array

DEFAULT_TERM_COUNT = 10
_MIN_RATE_RATIO = 1 + 1e-9  # a lower ratio to the overall rate may be rounding error


def rank_terms(totals: Array, is_candidate: Array, max_count: int) -> list[tuple[Array, Array]]:
    """Return each cluster's over-represented terms, by descending keyness, and their keyness.

    Args:
        totals: By cluster and term, the non-negative sum of the values.
        is_candidate: By cluster and term, whether the term may be listed.
    """
    grand_total = totals.sum() or 1.0
    term_shares, ranked = totals.sum(axis=0) / grand_total, []
    for cluster_totals, candidates in zip(totals, is_candidate):
        shares = cluster_totals / grand_total
        cluster_share = shares.sum()
        terms = np.flatnonzero(candidates & (shares > _MIN_RATE_RATIO * cluster_share * term_shares))
        keyness = 2 * grand_total * _compute_mutual_information(shares[terms], term_shares[terms], cluster_share)
        order = np.argsort(-keyness, kind="stable")[:max_count]
        ranked.append((terms[order], keyness[order]))
    return ranked


def _compute_mutual_information(joint_shares: Array, term_shares: Array, cluster_share: float) -> Array:
    other_share = 1 - cluster_share
    cells = (
        (joint_shares, cluster_share * term_shares),
        (term_shares - joint_shares, other_share * term_shares),
        (cluster_share - joint_shares, cluster_share * (1 - term_shares)),
        (other_share - term_shares + joint_shares, other_share * (1 - term_shares)),
    )
    tiny = np.finfo(float).tiny  # rounding can make an empty cell negative
    return np.asarray(sum(rel_entr(np.maximum(share, 0), np.maximum(expected, tiny)) for share, expected in cells))
