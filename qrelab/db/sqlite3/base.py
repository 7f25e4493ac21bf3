"""A queue for SQLite's one write lock.

SQLite has none: a writer that finds the lock taken sleeps, for longer each time, so the lock is often
idle while a writer waits for seconds. Here one writer per process polls two file locks at a
short fixed interval, because a blocking `flock` has no timeout.
"""

# mypy: disable-error-code="misc"
# (Django's type stubs lack the methods that a backend overrides.)

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from django.db import OperationalError
from django.db.backends.sqlite3 import base

from qrelab.db.suspension import defer_suspension
from qrelab.db.transactions import TransactionWrapper

_POLL_SECONDS = 0.0001
_SLOW_POLL_SECONDS = 0.01
_LONG_WAIT_SECONDS = 0.5  # the wait after which polling slows down
_TIMEOUT_MESSAGE = "database is locked: timed out waiting for another writer to end its transaction"
_process_write_lock = threading.Lock()


class DatabaseWrapper(TransactionWrapper, base.DatabaseWrapper):
    def _start_transaction_under_autocommit(self) -> None:
        timeout = self._lock_timeout_override or self.settings_dict["OPTIONS"]["timeout"]
        deadline = time.monotonic() + timeout
        with ExitStack() as resources:
            resources.enter_context(defer_suspension())
            if not _process_write_lock.acquire(timeout=timeout):
                raise OperationalError(_TIMEOUT_MESSAGE)
            resources.callback(_process_write_lock.release)
            # Only the holder of one lock waits for the other, so the last writer cannot jump the queue.
            with self._acquire_file_lock("next", deadline):
                resources.enter_context(self._acquire_file_lock("writer", deadline))
            with self._limit_busy_timeout(deadline):
                super()._start_transaction_under_autocommit()
            self._transaction_resources = resources.pop_all()

    @contextmanager
    def _acquire_file_lock(self, name: str, deadline: float) -> Iterator[None]:
        descriptor = os.open(f"{self.settings_dict['NAME']}-{name}.lock", os.O_RDONLY | os.O_CREAT, 0o600)
        try:
            _poll_file_lock(descriptor, deadline)
            yield
        finally:
            os.close(descriptor)

    @contextmanager
    def _limit_busy_timeout(self, deadline: float) -> Iterator[None]:
        """Apply `deadline` to SQLite's own lock too, which another program may hold."""
        default_seconds = self.settings_dict["OPTIONS"]["timeout"]
        remaining_seconds = deadline - time.monotonic()
        if remaining_seconds > default_seconds - _LONG_WAIT_SECONDS:
            yield
            return
        self.connection.execute(f"PRAGMA busy_timeout = {int(remaining_seconds * 1000)}")
        try:
            yield
        finally:
            self.connection.execute(f"PRAGMA busy_timeout = {int(default_seconds * 1000)}")


def _poll_file_lock(descriptor: int, deadline: float) -> None:
    """Lock `descriptor` exclusively, or raise OperationalError at `deadline` on the monotonic clock."""
    slow_after = time.monotonic() + _LONG_WAIT_SECONDS
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if (now := time.monotonic()) > deadline:
            raise OperationalError(_TIMEOUT_MESSAGE)
        time.sleep(_POLL_SECONDS if now < slow_after else _SLOW_POLL_SECONDS)
