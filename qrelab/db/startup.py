"""Making the database ready for a command: creating it, or backing it up and migrating it."""

import fcntl
import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.utils import timezone
from filelock import FileLock

from jobs.errors import InputError
from qrelab.db.copying import copy_database, delete_orphaned_directories
lazy from annotation.members.compaction import schedule_compaction

_ADVISORY_LOCK = 0x7172656C


def open_database(*, migrate: bool = False) -> None:
    """Apply pending migrations, and hold a shared lock on the site until this process exits."""
    delete_orphaned_directories()
    with FileLock(settings.HOME / "start.lock"):
        if _has_pending_migrations():
            if connection.vendor == "sqlite":
                _migrate_sqlite()
            else:
                _migrate_postgresql(allow_upgrade=migrate)
        descriptor = _open_use_lock()
        os.set_inheritable(descriptor, True)  # `serve` keeps the lock when it execs the supervisor
        fcntl.flock(descriptor, fcntl.LOCK_SH)


@contextmanager
def lock_site_exclusively(purpose: str) -> Iterator[None]:
    """Hold the site's lock, or raise InputError (ending in `purpose`) if another command has it."""
    with os.fdopen(_open_use_lock()) as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another qrelab command is using {settings.HOME}. Stop it {purpose}.") from None
        yield


def _open_use_lock() -> int:
    return os.open(settings.HOME / "use.lock", os.O_RDWR | os.O_CREAT, 0o600)


def _get_applied_migrations() -> set[tuple[str, str]]:
    if "django_migrations" not in connection.introspection.table_names():
        return set()
    with connection.cursor() as cursor:
        cursor.execute("SELECT app, name FROM django_migrations")
        return set(cursor.fetchall())


def _has_pending_migrations() -> bool:
    """Compare file names with the applied migrations, since loading them would slow every command."""
    known = {
        (app.label, module.name)
        for app in apps.get_app_configs()
        for module in pkgutil.iter_modules([str(Path(app.path, "migrations"))])
    }
    applied = _get_applied_migrations()
    if applied - known:
        app, name = max(applied - known)
        raise InputError(f"The database is from a newer Qrelab (it has {app}.{name}). Upgrade this one.")
    return bool(known - applied)


def _migrate_sqlite() -> None:
    with lock_site_exclusively("so that this version can upgrade the database"):
        if is_upgrade := bool(_get_applied_migrations()):
            copy = settings.HOME / "backups" / f"before-upgrade-{timezone.now():%Y-%m-%d-%H%M%S}.sqlite3"
            copy_database(copy)
            print(f"Upgrading the database. The old one is kept as {copy}", file=sys.stderr)
        call_command("migrate", verbosity=0, skip_checks=True)
        if is_upgrade:
            schedule_compaction()  # older versions left the bytes of erased rows in the file


def _migrate_postgresql(*, allow_upgrade: bool) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SET lock_timeout = 0")  # until the connection is closed below
        cursor.execute("SELECT pg_advisory_lock(%s)", [_ADVISORY_LOCK])  # other machines may be starting too
    try:
        if _has_pending_migrations():
            if _get_applied_migrations() and not allow_upgrade:
                raise InputError("The database is from an older Qrelab. Back it up and run `qrelab migrate`.")
            call_command("migrate", verbosity=0, skip_checks=True)
    finally:
        connection.close()
