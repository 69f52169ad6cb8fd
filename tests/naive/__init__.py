"""Slow reference implementations, written from the definitions. They do not import Klados."""


def is_same_partition(labels, other_labels):
    pairs = set(zip(list(labels), list(other_labels), strict=True))
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
