"""The fingerprint changes if and only if reachable code or constants change."""

from types import ModuleType

import pytest

from klados.runtime.fingerprint import compute_fingerprint

SOURCE = '''
import numpy as np
from typing import NamedTuple
from klados.runtime.jit import Kernel

SCALE = 2.0
TABLE = np.array([1, 2], "int64")
SERIES = (0.5, (0.25,))
UNUSED = 7

class Formula(NamedTuple):
    weight: float

    def evaluate(self, x):
        return x * 11

def helper(x, offset=3):
    return helper(x - 1) if x else offset * SCALE

def nested_helper():
    return 13

def root(x):
    """A docstring."""
    inner = lambda: nested_helper()
    return helper(x) + TABLE[0] + SERIES[0] + inner() + constants.LIMIT

root = Kernel(root, allocates=False)
'''


def hash_source(source, limit=1):
    constants = ModuleType("klados.example_constants")
    constants.LIMIT = limit
    namespace = {"__name__": "klados.example", "constants": constants}
    exec(source, namespace)
    return compute_fingerprint(namespace["root"].function, namespace["Formula"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("helper(x) +", "helper(x) -"),
        ("offset * SCALE", "offset / SCALE"),
        ("offset=3", "offset=4"),
        ("SCALE = 2.0", "SCALE = 2.5"),
        ("SCALE = 2.0", "SCALE = 2"),
        ("[1, 2]", "[1, 3]"),
        ('"int64"', '"uint64"'),
        ("0.25", "0.75"),
        ("return 13", "return 14"),
        ("x * 11", "x * 12"),
        ("weight: float", "exponent: float"),
    ],
)
def test_fingerprint_changes_with_reachable_code(old, new):
    assert hash_source(SOURCE.replace(old, new)) != hash_source(SOURCE)


def test_fingerprint_changes_with_attribute_of_referenced_module():
    assert hash_source(SOURCE, limit=2) != hash_source(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("A docstring.", "Another docstring."),
        ("def helper", "# A comment.\n\ndef helper"),
        ("UNUSED = 7", "UNUSED = 8"),
    ],
)
def test_fingerprint_ignores_prose_line_numbers_and_unreachable_code(old, new):
    assert old in SOURCE
    assert hash_source(SOURCE.replace(old, new)) == hash_source(SOURCE)


def test_fingerprint_is_equal_across_processes(python):
    script = """
from klados.runtime.fingerprint import compute_fingerprint
from klados.runtime.power import power
print(compute_fingerprint(power))
"""
    assert python(script, PYTHONHASHSEED="1") == python(script, PYTHONHASHSEED="2")
