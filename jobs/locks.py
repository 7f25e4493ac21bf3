"""Named locks that all of a site's processes share, and that end with the process that holds them."""

import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.db import DatabaseError, connection
from filelock import FileLock, Timeout

_POLL_SECONDS = 0.1


@contextmanager
def hold_lock(name: str, on_busy: Callable[[], None]) -> Iterator[None]:
    """Hold a file lock (SQLite) or an advisory lock (PostgreSQL).

    While another process holds it, `on_busy` is called repeatedly. It may raise, to stop waiting.
    """
    lock = _SqliteLock(name) if connection.vendor == "sqlite" else _AdvisoryLock(name)
    while not lock.try_acquire():
        on_busy()
        time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()


class _SqliteLock:
    def __init__(self, name: str) -> None:
        self._lock = FileLock(settings.HOME / f"{name}.lock")

    def try_acquire(self) -> bool:
        with suppress(Timeout):
            self._lock.acquire(blocking=False)
        return self._lock.is_locked

    def release(self) -> None:
        self._lock.release()


class _AdvisoryLock:
    def __init__(self, name: str) -> None:
        self._id = zlib.crc32(name.encode())

    def try_acquire(self) -> bool:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_lock(%s)", [self._id])
            return bool(cursor.fetchone()[0])

    def release(self) -> None:
        with suppress(DatabaseError), connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [self._id])
