"""Copies of the database, staged in directories that the next command deletes if a process is killed."""

import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings
from django.db import connection

DATABASE_FILE_NAME = "qrelab.sqlite3"
_PREFIX = ".copying-"
_STALE_SECONDS = 24 * 3600


def copy_database(target: Path) -> None:
    """Write a consistent snapshot to `target` atomically, without blocking writers."""
    target.parent.mkdir(exist_ok=True)
    with create_staging_directory(target.parent) as directory, connection.cursor() as cursor:
        cursor.execute("VACUUM INTO %s", [str(directory / DATABASE_FILE_NAME)])
        sync_and_move(directory / DATABASE_FILE_NAME, target)


def sync_and_move(source: Path, target: Path) -> None:
    """Make `source` private, flush it to disk, and move it to `target`."""
    source.chmod(0o600)
    with source.open("rb") as file:
        os.fsync(file.fileno())
    shutil.move(source, target)


@contextmanager
def create_staging_directory(parent: Path) -> Iterator[Path]:
    """Yield a private directory in `parent`, and delete it on exit. A symlink in the home records it."""
    directory = parent.resolve() / f"{_PREFIX}{secrets.token_hex(8)}"
    symlink = Path(settings.HOME, f"{directory.name}.link")
    with _lock_home(fcntl.LOCK_SH):
        symlink.symlink_to(directory)
        try:
            directory.mkdir(mode=0o700)
            yield directory
        finally:
            _delete_directory(symlink)


def delete_orphaned_directories() -> None:
    """Delete the staging directories of killed processes, unless a live process has one open."""
    home = Path(settings.HOME)
    # Version 0.2.0 left plain directories under these patterns.
    patterns = [f"{_PREFIX}*", f"backups/{_PREFIX}*", ".restoring-*"]
    if paths := [path for pattern in patterns for path in home.glob(pattern)]:
        with suppress(BlockingIOError), _lock_home(fcntl.LOCK_EX | fcntl.LOCK_NB):
            for path in paths:
                _delete_directory(path)


def delete_stale_directories(parent: Path) -> None:
    """Delete unrecorded staging directories in `parent`. A recent one may belong to another site."""
    for path in parent.glob(f"{_PREFIX}*/"):
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - _STALE_SECONDS:
                shutil.rmtree(path, ignore_errors=True)


def _delete_directory(path: Path) -> None:
    """Delete a directory, or a symlink and its target. Keep a symlink to an unmounted disk."""
    directory = path.resolve()
    if directory.name.startswith((_PREFIX, ".restoring-")):
        shutil.rmtree(directory, ignore_errors=True)
    is_nested = directory.parent.name.startswith(_PREFIX)  # the outer directory has its own symlink
    if path.is_symlink() and (is_nested or directory.parent.exists()) and not directory.exists():
        path.unlink(missing_ok=True)


@contextmanager
def _lock_home(operation: int) -> Iterator[None]:
    descriptor = os.open(settings.HOME, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)
