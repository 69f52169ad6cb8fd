"""Run the manual's examples, and copy the figures that it shows to docs/pictures.

Usage: `python examples/render_figures.py`.
"""

import re
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parent.parent


def capture_explorer(page_path, picture_path):
    """Take a screenshot of the explorer at `page_path`, with three named clusters."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1366, "height": 852})
        tab.goto(page_path.resolve().as_uri())
        tab.get_by_label("Clusters", exact=True).fill("3")
        for cluster, name in enumerate(["Home", "Culture", "Outdoors"]):
            tab.get_by_label(f"Name of cluster {cluster}").fill(name)
            tab.keyboard.press("Tab")
        tab.locator("h1").click()
        tab.screenshot(path=picture_path)


for page in sorted(ROOT.glob("docs/**/*.md")):
    text = page.read_text("utf-8")
    with TemporaryDirectory() as working_directory, chdir(working_directory):
        Path("examples").symlink_to(ROOT / "examples")
        exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
        plt.close("all")
        if page.name == "explorer.md":
            capture_explorer(Path("explore.html"), "explorer.png")
        for file_name in re.findall(r"pictures/([\w-]+\.png)", text):
            if Path(file_name).exists():
                shutil.copy(file_name, ROOT / "docs" / "pictures")
