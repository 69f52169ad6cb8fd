"""Tables, and readers of an explorer's file and of its page, for the explorer's tests."""

import base64
import gzip
import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

ISOLATION_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def generate_survey(row_count=400):
    """Return a table with names, survey weights, and missing numbers and levels."""
    rng = np.random.default_rng(5)
    groups = rng.integers(4, size=row_count)
    table = {
        "name": [f"Person{row:04}" for row in range(row_count)],
        "age": np.round(rng.normal(30 + 9 * groups, 6), 1),
        "visits": np.where(rng.random(row_count) < 0.1, np.nan, rng.poisson(8 + 4 * (groups % 2))),
        "region": [None if rng.random() < 0.1 else "NESW"[(group + rng.integers(2)) % 4] for group in groups],
        "weight": rng.uniform(0.4, 2.5, row_count),
    }
    return pl.DataFrame(table, nan_to_null=True)


def read_content(path):
    """Return the data that the file at `path` holds."""
    encoded = re.search(r'id="content">([^<]*)<', Path(path).read_text("utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(encoded)))


@contextmanager
def launch_chromium():
    if not (executable := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=ISOLATION_FLAGS)


def read_crosstab(page):
    """Return the text of each cell below the crosstab's header, by row."""
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(".crosstab tbody tr").evaluate_all(script)


def read_sizes(page):
    return [int(text.replace(",", "")) for text in read_crosstab(page)[0][1:-1]]


def find_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def set_k(page, k):
    page.get_by_label("Clusters", exact=True).fill(str(k))


def name_cluster(page, cluster, name):
    field = page.get_by_label(f"Name of cluster {cluster}", exact=True)
    field.fill(name)
    field.press("Enter")


def download_file(page, button_name):
    with page.expect_download() as download:
        find_button(page, button_name).click()
    return download.value.path().read_text("utf-8")
