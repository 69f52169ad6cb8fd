"""`klados compile`, and the coverage of its warm-up workload."""

import pytest
from fixture_files import ROOT

from klados.cli import warm_up
from klados.cli.actions import compile as compile_action
from klados.cli.warm_up import TableSpec
from klados.runtime import cache, jit


@pytest.fixture
def called_overloads(monkeypatch):
    """A set that collects the name and the Numba signature of every kernel call."""
    import numba

    overloads, call_kernel = set(), jit.Kernel.__call__

    def record_call(kernel, *arguments, **options):
        overloads.add((kernel.__module__, kernel.__name__, numba.typeof((*arguments, *options.values(), None))))
        return call_kernel(kernel, *arguments, **options)

    monkeypatch.setattr(jit.Kernel, "__call__", record_call)
    return overloads


@pytest.mark.large
def test_warm_up_covers_default_commands_on_other_tables(called_overloads, cli, rng):
    for task in warm_up.TASKS:
        warm_up.run_task(task)
    warm_overloads = set(called_overloads)

    table = TableSpec(700, 4, 5, level_count=7, missing_fraction=0.1).generate_frame(rng)
    table.with_columns(weight=rng.uniform(0.5, 2, len(table))).write_csv("weighted.csv")
    for arguments in ["weighted.csv", "--weights", "weight"], [ROOT / "examples" / "vegetation.csv"]:
        for command in "tree", "modes", "medoids", "axes":
            assert cli(command, *arguments, "--save", "model.json").code == 0
            assert cli("predict", "model.json", arguments[0]).code == 0
    assert called_overloads - warm_overloads == set()


@pytest.fixture
def cache_parent(tmp_path, monkeypatch):
    """An empty cache for this process and its workers."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    cache._find_directories.cache_clear()
    yield tmp_path / "cache"
    cache._find_directories.cache_clear()


@pytest.mark.large
def test_compile_command_runs_remaining_tasks_after_failure(cli, cache_parent, monkeypatch):
    monkeypatch.setenv("KLADOS_COMPILE", "0")
    monkeypatch.setenv("KLADOS_THREADS", "1")
    tasks = [[(TableSpec(20, 2), [command_line])] for command_line in ("tree absent.csv", "distances {table}")]
    monkeypatch.setattr(compile_action, "TASKS", tasks)
    result = cli("compile")
    assert result.code == 1
    assert "absent.csv" in result.err
    assert list(cache_parent.rglob("*_fill_distances*.nbc"))


def test_compile_command_rejects_disabled_jit(cli, monkeypatch):
    monkeypatch.setattr(jit, "IS_JIT_DISABLED", True)
    assert "NUMBA_DISABLE_JIT is set" in cli("compile").err


def test_compile_command_requires_writable_directory(cli, cache_parent, monkeypatch):
    monkeypatch.setattr(jit, "IS_JIT_DISABLED", False)
    cache_parent.touch()
    monkeypatch.setattr(cache, "_iterate_parent_directories", lambda: [cache_parent])
    assert cli("compile").err.endswith("Set NUMBA_CACHE_DIR to a writable directory.\n")
