"""The maintenance that `serve` runs every hour."""

import logging

from django.db import Error, connection

from annotation.assets.storing import delete_unused_assets
from annotation.lifecycle.studies import queue_pending_purge
from annotation.members.compaction import run_pending_compaction
from jobs.errors import InputError, format_error
from qrelab import backup, home
from qrelab.auth import SessionStore

logger = logging.getLogger(__name__)


def run_maintenance() -> None:
    """Renew the disk reserve, finish pending deletions, make a daily copy, and delete what has expired."""
    try:
        if connection.vendor == "sqlite":
            home.create_disk_reserve()
        SessionStore.clear_expired()
        queue_pending_purge()
        run_pending_compaction()
        backup.create_daily_copy()
        delete_unused_assets()
    except (InputError, OSError, Error) as error:
        logger.warning("Maintenance failed before the daily database copy. %s", format_error(error))
