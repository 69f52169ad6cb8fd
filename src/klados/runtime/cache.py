"""The disk cache of compiled kernels, which never returns stale code or another signature's.

Each overload is a separate file, named by its kernel, its configuration and the fingerprint of its code. There is no
shared index, so concurrent processes cannot conflict, and an unusable file is only a cache miss.

Entries are written to the first writable cache directory. They are read from that one, from the read-only ones that
precede it, which another user may have filled, and from the `precompiled` directory that a wheel may include.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

lazy from platformdirs import user_cache_path

from klados.runtime.files import write_atomically


class _Directories(NamedTuple):
    writable: Path | None
    readable: list[Path]  # in lookup order


def _iterate_parent_directories() -> Iterator[Path]:
    """Yield the candidates in order of preference. The iteration is lazy, so platformdirs is seldom imported."""
    if configured_directory := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(configured_directory).absolute()
    yield Path(__file__).parent / "__pycache__"
    with suppress(RuntimeError):  # the user has no home directory
        yield user_cache_path()


@cache
def _find_directories() -> _Directories:
    """Return the cache directories. The writable one is read first, so that its entries replace damaged ones."""
    name = f"klados-{sys.implementation.cache_tag}"
    readonly_directories = [Path(__file__).parent / "precompiled" / name]
    for parent in _iterate_parent_directories():
        directory = parent / name
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            if os.access(directory, os.W_OK):
                return _Directories(directory, [directory, *readonly_directories])
            readonly_directories.append(directory)
    return _Directories(None, readonly_directories)


def require_writable_directory() -> Path:
    """Return the directory that entries are written to. Raise FileNotFoundError if there is none."""
    if (directory := _find_directories().writable) is None:
        raise FileNotFoundError(
            f"No writable cache directory among {list(map(str, _iterate_parent_directories()))}. "
            "Set NUMBA_CACHE_DIR to a writable directory"
        )
    return directory


def _find_file(pattern: str) -> Path | None:
    """Return the first file in the readable directories that matches the glob `pattern`."""
    return next((path for directory in _find_directories().readable for path in directory.glob(pattern)), None)


def _get_qualified_name(function: Callable[..., object]) -> str:
    return f"{function.__module__}.{function.__qualname__}"


def has_entries(function: Callable[..., object]) -> bool:
    """Return True if any overload of `function` is cached."""
    return _find_file(f"{_get_qualified_name(function)}.*.nbc") is not None


class Entry(NamedTuple):
    """The cache file of one overload of a kernel.

    Attributes:
        configuration: The argument types, the CPU and the Numba version.
        fingerprint: A hash of all the code that it was compiled from.
    """

    function: Callable[..., object]
    configuration: str
    fingerprint: str

    @property
    def _prefix(self) -> str:
        return f"{_get_qualified_name(self.function)}.{sha256(self.configuration.encode()).hexdigest()[:20]}"

    @property
    def _file_name(self) -> str:
        return f"{self._prefix}.{self.fingerprint}.nbc"

    def exists(self) -> bool:
        return _find_file(self._file_name) is not None

    def read(self) -> bytes:
        if (path := _find_file(self._file_name)) is None:
            raise FileNotFoundError(f"No cache directory contains {self._file_name}.")
        return path.read_bytes()

    def write(self, code: bytes) -> None:
        """Save `code`, and delete the entries with other fingerprints. An OSError only causes recompilation later."""
        with suppress(OSError):
            directory = require_writable_directory()
            for stale_path in list(directory.glob(f"{self._prefix}.*.nbc")):
                stale_path.unlink(missing_ok=True)
            with write_atomically(directory / self._file_name) as temporary_path:
                temporary_path.write_bytes(code)
