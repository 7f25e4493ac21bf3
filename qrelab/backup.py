"""Backups of a site on SQLite: daily copies of its database, and archives of the whole site."""

import filecmp
import os
import shutil
import sqlite3
import warnings
import zlib
from contextlib import closing, suppress
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from django.conf import settings
from django.db import DatabaseError, connection
from django.utils import timezone

from jobs.errors import InputError
from jobs.progress import Progress
from qrelab import home
from qrelab.db import copying
from qrelab.db.copying import DATABASE_FILE_NAME, copy_database, create_staging_directory, sync_and_move
from qrelab.db.startup import lock_site_exclusively

DAILY_COPIES = 5
_KEY_FILE_NAME = "secret_key"
_FileVersions = set[tuple[Path, int, int]]  # path, modification time and size


def create_daily_copy() -> None:
    """Copy the database unless today's copy exists, and keep the newest `DAILY_COPIES` copies."""
    directory = settings.HOME / "backups"
    target = directory / f"daily-{timezone.now():%Y-%m-%d}.sqlite3"
    if connection.vendor != "sqlite" or target.exists():
        return
    if home.get_free_bytes() < 2 * (_get_database_path().stat().st_size + home.RESERVE_BYTES):
        raise InputError("A copy would leave too little disk space for new labels.")
    copy_database(target)
    for old_copy in sorted(directory.glob("daily-*.sqlite3"))[:-DAILY_COPIES]:
        old_copy.unlink()


def write_archive(target: Path, progress: Progress) -> None:
    """Write the database, files and secret key to the new zip file `target`."""
    _require_sqlite()
    if target.exists():
        raise InputError(f"{target} exists already. Choose another name.")
    if not target.parent.is_dir():
        raise InputError(f"There is no directory {target.parent}.")
    if target.resolve().is_relative_to(settings.MEDIA_ROOT.resolve()):
        raise InputError(f"{target} is inside the directory being archived. Choose another path.")
    copying.delete_stale_directories(target.parent)
    with create_staging_directory(target.parent) as directory:
        zip_path, database = directory / "archive", directory / DATABASE_FILE_NAME
        with ZipFile(zip_path, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            # Files change meanwhile. Each one that the copy references exists either before or after it.
            added: _FileVersions = set()
            _add_files(archive, added, progress)
            progress("Copying the database")
            copy_database(database)
            _add_files(archive, added, progress)
            archive.write(database, DATABASE_FILE_NAME)
            archive.writestr(_KEY_FILE_NAME, settings.SECRET_KEY)
        sync_and_move(zip_path, target)


def restore_backup(source: Path, progress: Progress) -> None:
    """Restore an archive, or a copy of the database alone, into a home that has no site."""
    _require_sqlite()
    copying.delete_orphaned_directories()
    with lock_site_exclusively("before restoring"), create_staging_directory(settings.HOME) as directory:
        _require_empty()
        progress("Unpacking")
        try:
            with source.open("rb") as file:
                is_database = file.read(16) == b"SQLite format 3\0"
            if is_database:
                shutil.copyfile(source, directory / DATABASE_FILE_NAME)
            else:
                with ZipFile(source) as archive:
                    archive.extractall(directory)
            progress("Checking the database")
            _check_integrity(directory / DATABASE_FILE_NAME)
        except (BadZipFile, zlib.error, sqlite3.DatabaseError) as error:
            raise InputError(f"{source} is not a valid Qrelab backup: {error}.") from None
        _install_files(directory)


def _add_files(archive: ZipFile, added: _FileVersions, progress: Progress) -> None:
    paths = [Path(directory, name) for directory, _, names in os.walk(settings.MEDIA_ROOT) for name in names]
    for done, path in enumerate(paths):
        progress("Copying files", done, len(paths))
        with suppress(FileNotFoundError), warnings.catch_warnings(action="ignore"):
            stat = path.stat()
            version = (path, stat.st_mtime_ns, stat.st_size)
            if version not in added:  # a file that changed is added again, and the later one is restored
                archive.write(path, "files" / path.relative_to(settings.MEDIA_ROOT))
                added.add(version)


def _check_integrity(database: Path) -> None:
    with closing(sqlite3.connect(database)) as copy:
        copy.execute("SELECT count(*) FROM annotation_study")
        if copy.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("its database is damaged")


def _install_files(directory: Path) -> None:
    """Move the unpacked files into the home, the database last, so an interrupted restore can be rerun."""
    files = directory / "files"
    for path in files.rglob("*"):
        target = settings.MEDIA_ROOT / path.relative_to(files)
        if path.is_file() and target.exists() and not filecmp.cmp(path, target, shallow=False):
            raise InputError(f"{target} exists and differs from the backup's file. Restore into a new home.")
    if files.exists():
        shutil.copytree(files, settings.MEDIA_ROOT, copy_function=shutil.move, dirs_exist_ok=True)
    if (directory / _KEY_FILE_NAME).exists():
        sync_and_move(directory / _KEY_FILE_NAME, settings.HOME / _KEY_FILE_NAME)
    connection.close()
    for suffix in ("-wal", "-shm"):
        Path(f"{_get_database_path()}{suffix}").unlink(missing_ok=True)
    sync_and_move(directory / DATABASE_FILE_NAME, _get_database_path())


def _get_database_path() -> Path:
    return Path(connection.settings_dict["NAME"])


def _require_sqlite() -> None:
    if connection.vendor != "sqlite":
        raise InputError("This site is on PostgreSQL: use pg_dump and pg_restore, and copy its files.")


def _require_empty() -> None:
    advice = f"Restore into a new QRELAB_HOME, or move away {_get_database_path()} and its -wal file."
    try:
        with connection.cursor() as cursor:
            for table in {"annotation_study", "auth_user"} & set(connection.introspection.table_names()):
                if cursor.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone():
                    raise InputError(f"{settings.HOME} already holds a site. {advice}")
    except DatabaseError:
        raise InputError(f"{settings.HOME} holds a database that cannot be read. {advice}") from None
