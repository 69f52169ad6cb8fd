"""The explorer of a 50,000 × 30 table, which has no peer.

The targets are a file under 2 MB, opening in under 1 s, and redrawing a cut in under 100 ms, in Chromium.
"""

import shutil
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
lazy from playwright.sync_api import sync_playwright

import klados as kl
from benchmarks.harness import Case

ROW_COUNT = 50_000
MAX_FILE_BYTES = 2_000_000
BROWSER_START_MILLISECONDS = 2000  # Chromium's own start-up keeps both cores busy after its first tab opens
# Resolves to the page's clock, in seconds, once the next frame is painted.
AFTER_PAINT = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000))))"
SET_K = f"""async k => {{
    const [input, start] = [document.querySelector(".toolbar input"), performance.now() / 1000];
    input.value = k;
    input.dispatchEvent(new Event("input"));
    return await {AFTER_PAINT} - start;
}}"""


def generate_tree(rng):
    """Return a tree and its table of 20 numeric and 10 nominal columns. Ward's tree of five axes is quick to build."""
    factors = rng.normal(size=(8, 4))[rng.integers(8, size=ROW_COUNT)] * 2 + rng.normal(size=(ROW_COUNT, 4))
    values = (factors @ rng.normal(size=(4, 30)) + rng.normal(size=(ROW_COUNT, 30))).T
    numbers = {f"x{j}": column for j, column in enumerate(values[:20])}
    levels = {f"c{j}": np.array(list("abcde"))[np.digitize(x, [-4, -1, 1, 4])] for j, x in enumerate(values[20:])}
    table = pl.DataFrame(numbers | levels)
    return kl.agglomerate(kl.ordinate(table, 5)), table


@contextmanager
def write_page(tree, table):
    with TemporaryDirectory() as directory:
        path = Path(directory, "explore.html")
        tree.write_explorer(path, table)
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise AssertionError(f"The file has {size:,} bytes, over the target of {MAX_FILE_BYTES:,}.")
        yield path


def prepare_writing(tree_and_table):
    def measure_size():
        with write_page(*tree_and_table) as path:
            return path.stat().st_size

    return measure_size, lambda size: size


def measure_page(tree, table):
    """Return the seconds until the page is painted, and the longest redraw of a cut into 2 to 20 clusters."""
    with write_page(tree, table) as path, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.wait_for_timeout(BROWSER_START_MILLISECONDS)
        page.goto(path.as_uri())
        opening = page.wait_for_function(f"() => document.querySelector('.card') && {AFTER_PAINT}").json_value()
        return {"opening": opening, "redraw": max(page.evaluate(SET_K, k) for k in range(2, 21))}


def prepare_page_timing(phase, tree_and_table):
    return lambda: measure_page(*tree_and_table)[phase]


Case("explorer write 50,000x30", generate_tree, {"klados": prepare_writing})
for phase in "opening", "redraw":
    Case(
        f"explorer {phase} 50,000x30",
        generate_tree,
        {"klados": partial(prepare_page_timing, phase)},
        is_self_timed=True,
    )
