"""The schedule of the tiles of a triangle."""

import numpy as np
import pytest

from klados.distance.kernels.triangle import for_each_tile
from klados.runtime.jobs import split_into_slices


def list_partners_by_block(block_count):
    partners = [[] for _ in range(block_count)]

    def record_tile(rows, columns):
        for block, partner in {(rows.start, columns.start), (columns.start, rows.start)}:
            previous_partners = partners[block]
            np.ones(1000).sum()  # releases the GIL, so a concurrent tile of this block would lose its update
            partners[block] = [*previous_partners, partner]

    for_each_tile("Testing", np.inf, split_into_slices(block_count, 1), record_tile)
    return partners


@pytest.mark.parametrize("block_count", [1, 2, 13, 20])
def test_each_block_visits_every_partner_once_in_same_order_on_any_thread_count(block_count, monkeypatch):
    monkeypatch.setenv("KLADOS_THREADS", "1")
    expected = list_partners_by_block(block_count)
    assert all(sorted(partners) == list(range(block_count)) for partners in expected)
    monkeypatch.setenv("KLADOS_THREADS", "16")
    assert list_partners_by_block(block_count) == expected
