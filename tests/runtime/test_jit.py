"""The decision to compile a kernel, and method dispatch on named tuples."""

from typing import NamedTuple

import numpy as np
import pytest
from jit_helpers import compile_function

from klados.runtime import jit
from klados.runtime.jobs import MAX_SMALL_JOB_SIZE, Job


@pytest.fixture
def kernel(monkeypatch):
    """A kernel with a stub compiler, which returns how it was executed."""
    monkeypatch.setattr(jit, "IS_JIT_FORCED", False)
    monkeypatch.setattr(jit, "IS_JIT_DISABLED", False)
    monkeypatch.setitem(vars(jit), "create_dispatcher", lambda *_: lambda value: "compiled")
    return jit.kernel(lambda value: "interpreted")


def test_kernel_is_compiled_above_size_threshold(kernel):
    array = np.empty(MAX_SMALL_JOB_SIZE // 2)
    assert kernel((array, array)) == "interpreted"
    assert kernel((array, array, np.empty(1))) == "compiled"


def test_job_size_overrides_argument_size(kernel):
    assert Job("Testing", 1).run(kernel, np.empty(MAX_SMALL_JOB_SIZE + 1)) == "interpreted"
    assert Job("Testing", MAX_SMALL_JOB_SIZE + 1).run(kernel, 0) == "compiled"


def test_kernel_is_compiled_once_interpreted_time_exceeds_compile_time(kernel):
    kernel.interpreted_seconds[(int,)] = 1000
    assert [kernel(0.5), kernel(1)] == ["interpreted", "compiled"]


@pytest.mark.parametrize(("is_disabled", "expected"), [(False, "compiled"), (True, "interpreted")])
def test_forced_compilation_yields_to_disabled_jit(is_disabled, expected, kernel, monkeypatch):
    monkeypatch.setattr(jit, "IS_JIT_FORCED", True)
    monkeypatch.setattr(jit, "IS_JIT_DISABLED", is_disabled)
    assert kernel(0) == expected


def test_interpreted_kernel_ignores_floating_point_errors(monkeypatch):
    monkeypatch.setattr(jit, "IS_JIT_DISABLED", True)
    with np.errstate(all="raise"):
        assert jit.kernel(lambda value: 1 / value)(np.float64(0)) == np.inf


@jit.method
def transform(formula, value):
    return value


class Identity(NamedTuple):
    factor: float


class Scaling(NamedTuple):
    factor: float

    def transform(self, value):
        return self.factor * value


@pytest.mark.parametrize("is_compiled", [False, pytest.param(True, marks=pytest.mark.large)])
def test_method_dispatches_to_override_or_default(is_compiled):
    def apply_both(scaling, identity):
        return transform(scaling, 3.0), transform(identity, 3.0)

    function = compile_function(apply_both) if is_compiled else apply_both
    assert function(Scaling(2.0), Identity(2.0)) == (6, 3)
