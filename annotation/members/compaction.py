"""Removal of deleted rows from the bytes of the SQLite database file and its write-ahead log.

`secure_delete` is insufficient: it skips the stale cell copies that B-tree rebalancing leaves in live pages,
and everything that was deleted before it was enabled. Only VACUUM rewrites every page.
"""

import logging
from pathlib import Path

from django.conf import settings
from django.db import OperationalError, connection, transaction

from jobs.errors import format_error

_CHECKPOINT_TIMEOUT_MS = 3000  # writers are blocked while the checkpoint waits for readers

logger = logging.getLogger(__name__)


def schedule_compaction() -> None:
    """Compact the database after the current transaction commits. A marker file makes `serve` retry it."""
    if connection.vendor == "sqlite":
        _get_marker_path().touch()
        transaction.on_commit(run_pending_compaction)


def is_compaction_pending() -> bool:
    """Return whether a scheduled compaction has not succeeded yet."""
    return connection.vendor == "sqlite" and _get_marker_path().exists()


def run_pending_compaction() -> None:
    """Rewrite the database and truncate its log, if scheduled. On failure the compaction stays pending."""
    if not is_compaction_pending():
        return
    try:
        with connection.cursor() as cursor:
            cursor.execute("VACUUM")
            (busy_timeout_ms,) = cursor.execute("PRAGMA busy_timeout").fetchone()
            cursor.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_TIMEOUT_MS}")
            try:
                is_blocked, *_ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            finally:
                cursor.execute(f"PRAGMA busy_timeout = {busy_timeout_ms}")
        if is_blocked:
            raise OperationalError("another connection is still reading the write-ahead log")
    except OperationalError as error:
        logger.warning("Database compaction failed and is retried within an hour. %s", format_error(error))
    else:
        _get_marker_path().unlink(missing_ok=True)


def _get_marker_path() -> Path:
    return Path(settings.HOME, "compaction.pending")
