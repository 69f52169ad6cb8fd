"""Find the batteries of a questionnaire: runs of adjacent questions whose texts share a *stem*.

The rest of a question's text is its *item*. A stem and an item together hold every word of the text.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# What exports put between a stem and an item: a dash, a bar, a bracket, or the end of a sentence.
_SEPARATOR = re.compile(
    r"\s+[-–—|]\s+|\s*(?=\[)|(?<=\])\s*|(?<=[?:…])\s+(?![-–—|]\s)|(?<=\w{3}\.)\s+(?=[A-Z])|(?<=\.\.\.)\s*"
)
_WORD_BOUNDARY = re.compile(r"\s+")
_MIN_WORD_COUNT = 4  # of a stem that no separator ends, or that follows its items


class SplitText(NamedTuple):
    stem: str  # empty outside a battery
    item: str


def split_stems(texts: Sequence[str]) -> list[SplitText]:
    """Return the stem and the item of each of `texts`. A stem at a separator has priority over one between words."""
    splits = [SplitText("", text) for text in texts]
    for list_splits in _iterate_separator_splits, _iterate_word_splits:
        candidates = [{} if stem else dict(list_splits(text)) for stem, text in splits]
        for index, split in _choose_stems(candidates):
            splits[index] = split
    return splits


def _choose_stems(candidates: Sequence[dict[str, str]]) -> Iterator[tuple[int, SplitText]]:
    """Yield the index and split of each text in a battery. `candidates` has each text's item for each possible stem."""
    start = 0
    while start < len(candidates):
        stops = {stem: _find_run_stop(candidates, stem, start) for stem in candidates[start]}
        saved_lengths = {stem: len(stem) * (stop - start - 1) for stem, stop in stops.items() if stop > start + 1}
        if not saved_lengths:
            start += 1
            continue
        stem = max(saved_lengths, key=saved_lengths.__getitem__)
        yield from ((index, SplitText(stem, candidates[index][stem])) for index in range(start, stops[stem]))
        start = stops[stem]


def _find_run_stop(candidates: Sequence[dict[str, str]], stem: str, start: int) -> int:
    return next((index for index in range(start, len(candidates)) if stem not in candidates[index]), len(candidates))


def _iterate_separator_splits(text: str) -> Iterator[SplitText]:
    for head, tail in _iterate_parts(text, _SEPARATOR):
        if not head.endswith("]"):
            yield SplitText(head.removesuffix(":"), _strip_brackets(tail))
        if len(tail.split()) >= _MIN_WORD_COUNT and not tail.startswith("["):
            yield SplitText(tail, _strip_brackets(head))


def _iterate_word_splits(text: str) -> Iterator[SplitText]:
    for head, tail in _iterate_parts(text, _WORD_BOUNDARY):
        if len(head.split()) >= _MIN_WORD_COUNT:
            yield SplitText(f"{head} …", f"… {tail}")


def _iterate_parts(text: str, separator: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    for match in separator.finditer(text):
        if match.start() > 0 and match.end() < len(text):
            yield text[: match.start()].rstrip(), text[match.end() :].lstrip()


def _strip_brackets(item: str) -> str:
    return match[1] if (match := re.fullmatch(r"\[([^\]]+)\]", item)) else item
