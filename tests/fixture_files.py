"""Paths of the repository's test data, and loaders for the reference results."""

import json
from pathlib import Path

import klados as kl

ROOT = Path(__file__).parent.parent
REFERENCE_DIRECTORY = ROOT / "tests" / "reference"
SAVED_DIRECTORY = ROOT / "tests" / "saved"


def load_r_reference(name):
    """Load a JSON file of R's reference results for the synthetic tables."""
    return json.loads((REFERENCE_DIRECTORY / f"{name}.json").read_text("utf-8"))


def read_reference_table(name):
    return kl.read(REFERENCE_DIRECTORY / f"{name}.csv")
