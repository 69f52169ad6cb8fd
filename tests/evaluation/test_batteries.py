"""Adjacent questions that share a stem are split into it and their items."""

import pytest

from klados.evaluation.batteries import split_stems

STEM = "How much do you trust each of these?"


@pytest.mark.parametrize(
    "template", ["{stem} - {item}", "{stem} {item}", "{stem} [{item}]", "[{item}] {stem}", "{item} - {stem}"]
)
def test_export_layouts_give_one_stem(template):
    items = ["The police", "The courts", "The U.S. Army"]
    texts = ["Age", *(template.format(stem=STEM, item=item) for item in items), "Town"]
    assert split_stems(texts) == [("", "Age"), *((STEM, item) for item in items), ("", "Town")]


def test_adjacent_batteries_keep_their_own_stems():
    stems = [f"Think of last year. How {words} each of these?" for words in ("often did you use", "did you like")]
    expected = [(stem, item) for stem in stems for item in ("Bus", "Tram", "Car")]
    assert split_stems([f"{stem} - {item}" for stem, item in expected]) == expected


def test_long_shared_start_is_a_stem_without_a_separator():
    expected = [("How often gone without …", "… food"), ("How often gone without …", "… water")]
    assert split_stems(["How often gone without food", "How often gone without water"]) == expected


@pytest.mark.parametrize(
    "texts", [["Trust police", "Trust courts"], ["No. of cars", "No. of bikes"], ["Area - km2", "Forest - km2"], [STEM]]
)
def test_short_or_unshared_text_is_not_split(texts):
    assert split_stems(texts) == [("", text) for text in texts]
