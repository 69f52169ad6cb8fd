"""The process-wide limit on BLAS threads."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from klados.runtime import blas
from klados.runtime.jobs import MAX_SMALL_JOB_SIZE


@pytest.fixture
def active_limits(monkeypatch):
    limits = []

    @contextmanager
    def apply_limit(**options):
        limits.append(options)
        yield
        limits.pop()

    monkeypatch.setattr(blas, "_get_limit_function", lambda _: apply_limit)
    return limits


def test_small_job_sets_no_limit(active_limits):
    with blas.limit_blas_threads(MAX_SMALL_JOB_SIZE):
        assert not active_limits


def test_limit_lasts_until_last_overlapping_caller_exits(active_limits):
    with ExitStack() as first_caller, ExitStack() as second_caller:
        first_caller.enter_context(blas.limit_blas_threads(MAX_SMALL_JOB_SIZE + 1))
        second_caller.enter_context(blas.limit_blas_threads(MAX_SMALL_JOB_SIZE + 1))
        first_caller.close()
        assert active_limits == [{"limits": 1, "user_api": "blas"}]
    assert not active_limits


def test_limit_reaches_blas_library_that_is_imported_later():
    script = """
import numpy, threadpoolctl
from klados.runtime.blas import limit_blas_threads
with limit_blas_threads(1e9):
    pass
import scipy.linalg
with limit_blas_threads(1e9):
    assert {library["num_threads"] for library in threadpoolctl.threadpool_info()} == {1}
"""
    subprocess.run([sys.executable, "-c", script], check=True)
