"""Atomic writes: a transaction replaces all of its files or none."""

import errno
import os
import stat
import sys

import pytest

from klados.runtime.files import FileTransaction, write_atomically

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX file modes, links and pipes")


@pytest.fixture
def target(tmp_path):
    path = tmp_path / "output.txt"
    path.write_text("old")
    return path


def read_directory(directory):
    """Return the text of each file by name. A leftover staging directory raises an error."""
    return {path.name: path.read_text() for path in directory.iterdir()}


def stage_text(transaction, path, text):
    with transaction.stage(path) as staged_path:
        staged_path.write_text(text)


def test_target_is_replaced_only_when_block_ends(target, tmp_path):
    with write_atomically(target) as temporary_path:
        temporary_path.write_text("new")
        assert target.read_text() == "old"
    assert read_directory(tmp_path) == {"output.txt": "new"}


@pytest.mark.parametrize("error_type", [ValueError, KeyboardInterrupt])
def test_exception_preserves_target(error_type, target, tmp_path):
    with pytest.raises(error_type), write_atomically(target) as temporary_path:
        temporary_path.write_text("partial")
        raise error_type
    assert read_directory(tmp_path) == {"output.txt": "old"}


def test_sidecar_files_are_published(target, tmp_path):
    with write_atomically(target) as temporary_path:
        temporary_path.write_text("new")
        temporary_path.with_suffix(".idx").write_text("index")
    assert read_directory(tmp_path) == {"output.txt": "new", "output.idx": "index"}


def test_output_can_be_directory(tmp_path):
    with write_atomically(tmp_path / "dataset") as temporary_path:
        temporary_path.mkdir()
        (temporary_path / "part").write_text("rows")
    assert read_directory(tmp_path / "dataset") == {"part": "rows"}


@posix_only
def test_write_preserves_symbolic_link_and_file_mode(target, tmp_path):
    target.chmod(0o640)
    link = tmp_path / "link"
    link.symlink_to(target)
    with write_atomically(link) as temporary_path:
        temporary_path.write_text("new")
    assert (link.is_symlink(), target.read_text(), stat.S_IMODE(target.stat().st_mode)) == (True, "new", 0o640)


@posix_only
def test_pipe_is_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with write_atomically(pipe) as path:
        assert path == pipe
    assert pipe.is_fifo()


def test_error_names_target_instead_of_staging_path(tmp_path):
    target = tmp_path / "absent" / "output.txt"
    with pytest.raises(FileNotFoundError) as error, write_atomically(target):
        pass
    assert error.value.filename == str(target)


def test_error_about_another_file_keeps_its_name(target, tmp_path):
    with pytest.raises(FileNotFoundError) as error, write_atomically(target):
        (tmp_path / "input.txt").read_text()
    assert error.value.filename == str(tmp_path / "input.txt")


def test_commit_removes_and_publishes_before_in_place_updates(target, tmp_path):
    observed_texts = []
    with FileTransaction() as transaction:
        transaction.update_in_place(lambda: observed_texts.append((tmp_path / "new.txt").read_text()))
        stage_text(transaction, tmp_path / "new.txt", "new")
        transaction.remove([target, tmp_path / "absent.txt"])
    assert observed_texts == ["new"]
    assert read_directory(tmp_path) == {"new.txt": "new"}


def test_failed_update_rolls_back_every_change(target, tmp_path):
    def raise_error():
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "obsolete.txt").write_text("obsolete")
    with pytest.raises(OSError, match="No space"), FileTransaction() as transaction:
        stage_text(transaction, target, "new")
        stage_text(transaction, tmp_path / "new.txt", "new")
        transaction.remove([tmp_path / "obsolete.txt"])
        transaction.update_in_place(raise_error)
    assert read_directory(tmp_path) == {"output.txt": "old", "obsolete.txt": "obsolete"}


def test_failed_rename_rolls_back_earlier_file(target, tmp_path):
    directory = tmp_path / "directory"
    directory.mkdir()
    with pytest.raises(OSError) as error, FileTransaction() as transaction:
        stage_text(transaction, target, "new")
        stage_text(transaction, directory, "new")
    assert (error.value.filename, target.read_text()) == (str(directory), "old")
