"""The CPU and memory limits of this process."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

lazy import psutil

from klados.errors import InputError, TooLargeError

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_NO_LIMIT = 1 << 62  # cgroup v1 reports no limit as a larger number; reading a group's usage takes milliseconds
_MAX_UNCHECKED_BYTES = 64 << 20


def get_cpu_count() -> int:
    """Return KLADOS_THREADS if it is set, or else the CPU count that the affinity mask and cgroup quotas allow."""
    if setting := os.environ.get("KLADOS_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"KLADOS_THREADS is {setting!r}. Set it to an integer of at least 1.")
        return int(setting)
    affinity_count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min([affinity_count, *_read_cpu_quotas()])


def _list_cgroup_directories(controller: str) -> list[Path]:
    """Return the directories of this process's cgroup (v1 or v2) and its ancestors. Each may set a limit.

    No library reads the ancestors, where SLURM and systemd set their limits.
    """
    directories = []
    with suppress(OSError, ValueError):
        for line in _CGROUP_MEMBERSHIP_FILE.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                relative = Path(group.lstrip("/"))
                directories += [_CGROUP_ROOT / controllers / part for part in (relative, *relative.parents)]
    return directories


def _read_integers(directory: Path, *names: str) -> list[int]:
    """Return the integers in those of the files `names` that exist, or [] if one is `max` or −1 (unlimited)."""
    tokens = []
    for name in names:
        with suppress(OSError):
            tokens += (directory / name).read_text().split()
    return [int(token) for token in tokens] if all(map(str.isdecimal, tokens)) else []


@cache
def _read_cpu_quotas() -> list[int]:
    """Return the CPU quota of each enclosing cgroup that has one, rounded up to a CPU count."""
    limits = (
        _read_integers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        for group in _list_cgroup_directories("cpu")
    )
    return [-(-limit[0] // limit[1]) for limit in limits if len(limit) == 2]


def get_available_memory() -> int:
    """Return the free bytes, within the unused part of each enclosing cgroup's limit and of the address space limit."""
    free_bytes = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        usage, (address_space_limit, _) = process.memory_info(), process.rlimit(psutil.RLIMIT_AS)
        if address_space_limit != psutil.RLIM_INFINITY:
            free_bytes.append(address_space_limit - usage.vms)
        for group in _list_cgroup_directories("memory"):
            limits = _read_integers(group, "memory.max", "memory.limit_in_bytes")
            free_bytes += [limit - _read_cgroup_usage(group, usage.rss) for limit in limits if limit < _NO_LIMIT]
    return max(0, int(min(free_bytes)))


def _read_cgroup_usage(directory: Path, default: int) -> int:
    """Return the unreclaimable bytes of all processes in a cgroup and its descendants, or `default` if unreported."""
    usage = _read_integers(directory, "memory.current", "memory.usage_in_bytes")
    return max(0, usage[0] - _read_file_cache_size(directory)) if usage else default


def _read_file_cache_size(directory: Path) -> int:
    """Return the bytes of a cgroup's reclaimable file cache. The `file` and `cache` counters would include tmpfs."""
    with suppress(OSError, ValueError):
        counters = dict(line.split() for line in (directory / "memory.stat").read_text().splitlines())
        # In cgroup v1, only the `total_` counters include descendants.
        prefix = "total_" if "total_inactive_file" in counters else ""
        return sum(int(counters.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))
    return 0


def check_memory(required_bytes: float, purpose: str, hint: str | Callable[[float], str]) -> None:
    """Raise TooLargeError if `required_bytes` exceeds the available memory. Call it before allocating.

    Args:
        required_bytes: The estimated peak allocation.
        purpose: The operation, as the subject of the error message.
        hint: The advice in the message, or a function that builds it from the available fraction of `required_bytes`.
    """
    if required_bytes > _MAX_UNCHECKED_BYTES and required_bytes > (available_bytes := get_available_memory()):
        advice = hint if isinstance(hint, str) else hint(available_bytes / required_bytes)
        raise TooLargeError(
            f"{purpose} needs {_format_size(required_bytes)}, but {_format_size(available_bytes)} is available. "
            f"{advice}"
        )


def create_row_limit_hint(row_count: int, hint: str) -> Callable[[float], str]:
    """Return a hint for `check_memory` that estimates the maximum row count, if memory is quadratic in it."""

    def format_hint(available_fraction: float) -> str:
        max_rows = int(row_count * (0.85 * available_fraction) ** 0.5)  # the margin is for threads and compiled code
        return f"About {max_rows - max_rows % 100:,} rows would fit. {hint}"

    return format_hint


def _format_size(byte_count: float) -> str:
    return f"{byte_count / 2**30:,.1f} GiB" if byte_count >= 2**30 else f"{byte_count / 2**20:,.0f} MiB"
