"""The disk cache of compiled kernels: hits, stale and damaged entries, and unwritable directories."""

import errno
import sys
from pathlib import Path
from types import ModuleType

import pytest

from klados.runtime import cache, jit, jobs

MODULE_NAME = "klados.example_kernels"  # the fingerprint covers only the code of this package


@pytest.fixture(autouse=True)
def cache_parent(tmp_path, monkeypatch):
    """Redirect all three candidate directories into `tmp_path`, and return the first."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "configured"))
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "package" / "cache.py"))
    monkeypatch.setitem(vars(cache), "user_cache_path", lambda: tmp_path / "user")
    cache._find_directories.cache_clear()
    yield tmp_path / "configured"
    cache._find_directories.cache_clear()


def block_directories(root, names):
    """Create files at the directories' paths. Unlike permissions, that also stops root."""
    for name in names:
        (root / name).touch()


def example_kernel():
    pass


def create_entry(configuration="float64", fingerprint="current"):
    return cache.Entry(example_kernel, configuration, fingerprint)


def test_entry_is_read_as_written():
    assert not cache.has_entries(example_kernel)
    create_entry().write(b"code")
    assert cache.has_entries(example_kernel)
    assert create_entry().read() == b"code"
    assert not create_entry(configuration="int64").exists()
    assert not create_entry(fingerprint="other").exists()


def test_write_deletes_stale_entry_of_same_configuration_only():
    stale_entry, other_entry = create_entry(fingerprint="stale"), create_entry("int64", "stale")
    for entry in stale_entry, other_entry, create_entry():
        entry.write(b"code")
    assert (stale_entry.exists(), other_entry.exists(), create_entry().exists()) == (False, True, True)


@pytest.mark.parametrize(
    ("blocked_names", "expected_name"),
    [([], "configured"), (["configured"], "package"), (["configured", "package"], "user")],
)
def test_cache_uses_first_writable_directory(blocked_names, expected_name, tmp_path):
    block_directories(tmp_path, blocked_names)
    create_entry().write(b"code")
    assert [path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("*.nbc")] == [expected_name]


def write_precompiled_entry(tmp_path):
    """Write an entry, and move it to where a wheel has its entries."""
    create_entry().write(b"precompiled")
    (tmp_path / "package").mkdir()
    (tmp_path / "configured").rename(tmp_path / "package" / "precompiled")
    cache._find_directories.cache_clear()


def test_precompiled_entry_is_read_without_writable_directory(tmp_path):
    write_precompiled_entry(tmp_path)
    block_directories(tmp_path, ["configured", "package/__pycache__", "user"])
    assert cache.has_entries(example_kernel)
    assert create_entry().read() == b"precompiled"
    assert not create_entry(configuration="another CPU").exists()


def test_written_entry_overrides_precompiled_entry_without_deleting_it(tmp_path):
    write_precompiled_entry(tmp_path)
    create_entry().write(b"recompiled")
    assert create_entry().read() == b"recompiled"
    create_entry(fingerprint="edited").write(b"code")
    assert create_entry().read() == b"precompiled"


def test_entry_in_read_only_directory_is_read(cache_parent, monkeypatch):
    create_entry().write(b"code")
    monkeypatch.setattr(cache.os, "access", lambda path, mode: not path.is_relative_to(cache_parent))
    cache._find_directories.cache_clear()
    assert not cache.require_writable_directory().is_relative_to(cache_parent)
    assert create_entry().read() == b"code"


def test_cache_is_empty_without_home_directory(tmp_path, monkeypatch):
    def raise_error():
        raise RuntimeError("could not determine the home directory")

    block_directories(tmp_path, ["configured", "package"])
    monkeypatch.setitem(vars(cache), "user_cache_path", raise_error)
    create_entry().write(b"code")
    assert not create_entry().exists()
    assert not cache.has_entries(example_kernel)


def test_failed_write_leaves_no_file(cache_parent, monkeypatch):
    def raise_error(path, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_error)
    create_entry().write(b"code")
    assert list(cache_parent.glob("*/*")) == []


@pytest.fixture
def run_new_kernel(monkeypatch):
    """Return a function that defines a kernel as a new process would, and returns `(kernel(value), was_compiled)`."""
    monkeypatch.setattr(jit, "IS_JIT_FORCED", True)

    def run(factor=2, value=3.0):
        module, stages = ModuleType(MODULE_NAME), []
        monkeypatch.setitem(sys.modules, MODULE_NAME, module)
        exec(f"FACTOR = {factor}\ndef scale(value):\n    return value * FACTOR", vars(module))
        with jobs.progress(lambda stage, _: stages.append(stage)):
            return jit.lean_kernel(module.scale)(value), jobs.COMPILING_STAGE in stages

    return run


@pytest.mark.large
def test_kernel_is_compiled_once_for_each_signature(run_new_kernel):
    assert [run_new_kernel(value=value) for value in (3.0, 4, 3.0, 4)] == [(6, True), (8, True), (6, False), (8, False)]


@pytest.mark.large
def test_changed_constant_recompiles_kernel(run_new_kernel, cache_parent):
    assert [run_new_kernel(factor) for factor in (2, 5)] == [(6, True), (15, True)]
    assert len(list(cache_parent.rglob("*.nbc"))) == 1


@pytest.mark.large
@pytest.mark.parametrize("damage", ["empty", "truncated", "zeroed", "text", "unknown_protocol", "missing_module"])
def test_damaged_entry_is_recompiled_and_replaced(damage, run_new_kernel, cache_parent):
    run_new_kernel()
    (path,) = cache_parent.rglob("*.nbc")
    code = path.read_bytes()
    contents = {
        "empty": b"",
        "truncated": code[: len(code) // 2],
        "zeroed": bytes(len(code)),
        "text": b"Invalid data\n",
        "unknown_protocol": b"\x80\xff" + code[2:],
        "missing_module": b"cklados.removed_module\nFormula\n.",
    }
    path.write_bytes(contents[damage])
    assert [run_new_kernel(), run_new_kernel()] == [(6, True), (6, False)]


@pytest.mark.large
def test_kernel_compiles_without_writable_directory(run_new_kernel, tmp_path):
    block_directories(tmp_path, ["configured", "package", "user"])
    assert [run_new_kernel(), run_new_kernel()] == [(6, True), (6, True)]


@pytest.mark.large
def test_small_call_with_uncached_signature_is_not_compiled(run_new_kernel, monkeypatch):
    run_new_kernel(value=3.0)
    monkeypatch.setattr(jit, "IS_JIT_FORCED", False)
    assert run_new_kernel(value=4) == (8, False)


@pytest.mark.large
def test_uncached_signature_is_looked_up_on_disk_once(run_new_kernel, monkeypatch):
    run_new_kernel(value=3.0)
    monkeypatch.setattr(jit, "IS_JIT_FORCED", False)
    lookups = []
    monkeypatch.setattr(cache.Entry, "exists", lambda entry: lookups.append(entry))
    kernel = jit.lean_kernel(sys.modules[MODULE_NAME].scale)
    assert [kernel(4), kernel(5)] == [8, 10]
    assert len(lookups) == 1
