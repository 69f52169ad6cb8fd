"""Write files atomically: every file of a transaction is replaced, or none is."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

type PathLike = str | os.PathLike[str]

_STAGING_PREFIX = ".klados-"


class FileTransaction:
    """Collects changes to files, and applies them when the `with` block ends without an exception.

    Each output is written in a private staging directory beside its target, so that a rename can publish it.
    """

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._staged_paths: dict[Path, Path] = {}  # by target
        self._obsolete_paths: list[Path] = []
        self._in_place_updates: list[Callable[[], None]] = []

    def __enter__(self) -> FileTransaction:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            if exception_type is None:
                self._commit()

    @contextmanager
    def stage(self, path: PathLike) -> Iterator[Path]:
        """Yield the path at which to create the file or directory `path`. Sidecar files beside it are published too."""
        target = Path(path).expanduser()
        if target.exists() and not (target.is_file() or target.is_dir()):
            yield target  # a pipe or a device cannot be replaced
            return
        target = target.resolve()
        with _attribute_errors_to(path):
            staging_directory = self.create_directory_beside(target)
            try:
                yield staging_directory / target.name
            except Exception:
                _check_free_space(staging_directory)  # GDAL reports a full disk as a fault of the data
                raise
            _check_free_space(staging_directory)  # pyreadstat does not report it
        for staged_path in sorted(staging_directory.iterdir()):
            self._staged_paths[target.with_name(staged_path.name)] = staged_path

    def remove(self, paths: Iterable[Path]) -> None:
        """Delete `paths` on commit, before the staged files are published."""
        self._obsolete_paths += paths

    def update_in_place(self, update: Callable[[], None]) -> None:
        """Call `update` last on commit. It must be atomic itself, since it is not rolled back."""
        self._in_place_updates.append(update)

    def enter_context[T](self, resource: AbstractContextManager[T]) -> T:
        """Keep `resource` open until the transaction ends."""
        return self._cleanup.enter_context(resource)

    def create_directory_beside(self, path: Path) -> Path:
        """Return a private directory, which is deleted when the transaction ends."""
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=path.parent)))

    def _commit(self) -> None:
        for target, staged_path in self._staged_paths.items():
            if target.is_file():
                shutil.copymode(target, staged_path)
        # A single rename needs no backup, so concurrent readers always find the file.
        needs_backup = len(self._staged_paths) + len(self._obsolete_paths) + len(self._in_place_updates) > 1
        with ExitStack() as rollback:
            for path in [*self._obsolete_paths, *self._staged_paths] if needs_backup else self._obsolete_paths:
                if path.is_file():
                    with _attribute_errors_to(path):
                        backup_path = path.replace(self.create_directory_beside(path) / path.name)
                    rollback.callback(backup_path.replace, path)
            for target, staged_path in self._staged_paths.items():
                with _attribute_errors_to(target):
                    staged_path.replace(target)
                if needs_backup:
                    rollback.callback(target.replace, staged_path)
            for update in self._in_place_updates:
                update()
            rollback.pop_all()


def _check_free_space(directory: Path) -> None:
    """Raise OSError if a file in `directory` cannot grow by one byte, since its writer may then have truncated it."""
    for path in filter(Path.is_file, directory.iterdir()):
        with path.open("ab", buffering=0) as file:
            size = file.tell()
            file.write(b"\0")
            file.truncate(size)


@contextmanager
def _attribute_errors_to(path: PathLike) -> Iterator[None]:
    """Name `path` in an OSError, in place of a staging path that the user never chose."""
    try:
        yield
    except OSError as error:
        if error.filename is not None and _STAGING_PREFIX not in str(error.filename):
            raise
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block raises no exception."""
    with FileTransaction() as transaction, transaction.stage(path) as staged_path:
        yield staged_path
