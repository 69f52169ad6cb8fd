"""CPU and memory limits, read from fake cgroup files."""

import os
import sys
from types import SimpleNamespace

import psutil
import pytest

import klados as kl
from klados.runtime import resources

MIB = 1 << 20
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs cgroups")


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def write_cgroup(request, tmp_path, monkeypatch):
    """Put the process in the fake cgroup `job/step`, and return a function that writes one level's files, in MiB."""
    is_v1 = request.param == 1
    (tmp_path / "cgroup").write_text("4:memory:/job/step\n0::/\n" if is_v1 else "0::/job/step\n")
    monkeypatch.setattr(resources, "_CGROUP_MEMBERSHIP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=65536 * MIB))

    def write(path, limit, usage=None, active_file=0, inactive_file=0, shmem=0):
        cache = (active_file + inactive_file + shmem) * MIB
        counters = {"active_file": active_file * MIB, "inactive_file": inactive_file * MIB, "shmem": shmem * MIB}
        if is_v1:
            directory, usage_file = tmp_path / "memory" / path, "memory.usage_in_bytes"
            files = {"memory.limit_in_bytes": 2**63 - 4096 if limit is None else limit * MIB}
            totals = {f"total_{name}": value for name, value in counters.items()}
            counters = dict.fromkeys(counters, 0) | totals | {"total_cache": cache}
        else:
            directory, usage_file = tmp_path / path, "memory.current"
            files = {"memory.max": "max" if limit is None else limit * MIB}
            counters |= {"file": cache}
        if usage is not None:
            files[usage_file] = usage * MIB
            files["memory.stat"] = "\n".join(f"{name} {value}" for name, value in counters.items())
        directory.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (directory / name).write_text(f"{content}\n")

    return write


@linux_only
@pytest.mark.parametrize("path", ["", "job", "job/step"])
def test_available_memory_subtracts_cgroup_usage_at_each_level(path, write_cgroup):
    write_cgroup("", None, usage=9000)
    write_cgroup("job", 16384, usage=3584)
    write_cgroup("job/step", 2048, usage=100)
    write_cgroup(path, 4096, usage=3584)
    assert resources.get_available_memory() == 512 * MIB
    with pytest.raises(kl.TooLargeError, match="512 MiB is available"):
        resources.check_memory(1024 * MIB, "The job", "Use fewer rows.")


@linux_only
def test_available_memory_includes_file_cache_but_not_shared_memory(write_cgroup):
    write_cgroup("job", 4096, usage=4000, active_file=1000, inactive_file=2000, shmem=500)
    assert resources.get_available_memory() == 3096 * MIB


@linux_only
def test_available_memory_is_zero_above_cgroup_limit(write_cgroup):
    write_cgroup("job", 4096, usage=4100)
    assert resources.get_available_memory() == 0


@linux_only
def test_available_memory_subtracts_rss_without_usage_file(write_cgroup):
    write_cgroup("job", 32768)
    expected = 32768 * MIB - psutil.Process().memory_info().rss
    assert resources.get_available_memory() == pytest.approx(expected, abs=8 * MIB)


@linux_only
def test_available_memory_respects_address_space_limit(write_cgroup, monkeypatch):
    usage = SimpleNamespace(vms=300 * MIB, rss=100 * MIB)
    process = SimpleNamespace(memory_info=lambda: usage, rlimit=lambda _: (1000 * MIB, psutil.RLIM_INFINITY))
    monkeypatch.setattr(psutil, "Process", lambda: process)
    assert resources.get_available_memory() == 700 * MIB


@pytest.fixture
def cgroup_root(tmp_path, monkeypatch):
    """A fake cgroup tree with no limits, for a process that may run on 8 CPUs."""
    monkeypatch.delenv("KLADOS_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    monkeypatch.setattr(resources, "_CGROUP_MEMBERSHIP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    resources._read_cpu_quotas.cache_clear()
    yield tmp_path
    resources._read_cpu_quotas.cache_clear()


@linux_only
@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("", {}, 8),
        ("malformed", {}, 8),
        ("0::/job/step", {"job/step/cpu.max": "max 100000"}, 8),
        ("0::/job/step", {"job/step/cpu.max": "250000 100000"}, 3),
        ("0::/job/step", {"job/step/cpu.max": "400000 100000", "job/cpu.max": "200000 100000"}, 2),
        ("0::/job", {"job/cpu.max": "1600000 100000"}, 8),
        ("3:cpu:/job", {"cpu/job/cpu.cfs_quota_us": "50000", "cpu/job/cpu.cfs_period_us": "100000"}, 1),
        ("3:cpu:/job", {"cpu/job/cpu.cfs_quota_us": "-1", "cpu/job/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_cpu_count_is_minimum_of_affinity_and_quotas(membership, files, expected, cgroup_root):
    for name, content in {"cgroup": membership, **files}.items():
        (cgroup_root / name).parent.mkdir(parents=True, exist_ok=True)
        (cgroup_root / name).write_text(content)
    assert resources.get_cpu_count() == expected


def test_cpu_count_uses_environment_variable(monkeypatch):
    monkeypatch.setenv("KLADOS_THREADS", "37")
    assert resources.get_cpu_count() == 37


@pytest.mark.parametrize("value", ["0", "-1", "1.5", "all"])
def test_cpu_count_rejects_invalid_environment_variable(value, monkeypatch):
    monkeypatch.setenv("KLADOS_THREADS", value)
    with pytest.raises(kl.InputError, match=f"KLADOS_THREADS is '{value}'"):
        resources.get_cpu_count()


@pytest.mark.parametrize(("required_mib", "available_mib"), [(64, 0), (512, 512)])
def test_memory_check_accepts_small_or_fitting_request(required_mib, available_mib, monkeypatch):
    monkeypatch.setattr(resources, "get_available_memory", lambda: available_mib * MIB)
    resources.check_memory(required_mib * MIB, "The job", "Use fewer rows.")


def test_memory_error_reports_sizes_and_row_limit(monkeypatch):
    monkeypatch.setattr(resources, "get_available_memory", lambda: 512 * MIB)
    with pytest.raises(kl.TooLargeError) as error:
        resources.check_memory(2048 * MIB, "The job", resources.create_row_limit_hint(10_000, "Sample them."))
    assert (
        str(error.value) == "The job needs 2.0 GiB, but 512 MiB is available. About 4,600 rows would fit. Sample them."
    )
