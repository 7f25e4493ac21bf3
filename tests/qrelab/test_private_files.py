"""No file of a site is readable by other users, and no copy of its database outlives a killed command."""

import os
import signal
import sys
import time

import pytest

from qrelab.db import copying
from tests.support.site import ROOT, Site

# Runs `qrelab ARGUMENTS`, and sends itself SIGKILL just before a finished copy would be moved into position.
KILLED_COMMAND = """
import os, shutil, signal
from qrelab.cli import main
shutil.move = lambda *arguments: os.kill(os.getpid(), signal.SIGKILL)
main()
"""
WITH_DEFAULT_UMASK = ("sh", "-c", 'umask 022; exec "$@"', "sh", sys.executable, ROOT / "manage.py")


def list_readable_paths(home):
    return sorted(path.name for path in home.rglob("*") if path.stat().st_mode & 0o077)


def test_every_file_is_private_in_a_new_site_and_in_an_existing_one(tmp_path):
    site = Site(tmp_path, embedded=True, program=WITH_DEFAULT_UMASK)
    site.home.mkdir()
    site.home.chmod(0o755)
    site.run_python(
        "from django.core.files.base import ContentFile\n"
        "from django.core.files.storage import default_storage\n"
        "from jobs import broker; from qrelab import backup\n"
        "default_storage.save('uploads/labels.csv', ContentFile(b'Zoe'))\n"
        "broker.create_queues(); backup.create_daily_copy()"
    )
    assert (site.home / "files/uploads/labels.csv").exists()
    assert list_readable_paths(site.home) == []

    (site.home / "thesis.tex").touch()
    for path in site.home.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    site.run("--version")
    assert list_readable_paths(site.home) == ["thesis.tex"]


def test_the_next_command_deletes_the_copies_of_a_killed_backup_or_restore(tmp_path):
    def run_and_kill(site, *arguments):
        killed_site = Site(site.directory, embedded=True, program=(sys.executable, "-c", KILLED_COMMAND))
        killed_site.env["PYTHONPATH"] = str(ROOT)
        assert killed_site.run(*arguments, check=False).returncode == -signal.SIGKILL

    site = Site(tmp_path / "old", embedded=True).copy_migrated_database()
    output_directory = tmp_path / "archives"
    output_directory.mkdir()
    run_and_kill(site, "backup", output_directory)
    assert list(output_directory.rglob("qrelab.sqlite3"))
    site.run("backup", tmp_path / "site.zip")
    assert [*output_directory.iterdir(), *site.home.glob(".*")] == []

    new_site = Site(tmp_path / "new", embedded=True)
    run_and_kill(new_site, "restore", tmp_path / "site.zip")
    assert list(new_site.home.glob(".*/qrelab.sqlite3"))
    new_site.run("restore", tmp_path / "site.zip")
    assert list(new_site.home.glob(".*")) == []


@pytest.mark.parametrize("name", [".restoring-abc", "backups/.copying-abc"])
def test_cleanup_deletes_directories_of_older_versions_but_none_in_use(settings, tmp_path, name):
    settings.HOME = tmp_path
    (tmp_path / name).mkdir(parents=True)
    with copying.create_staging_directory(tmp_path) as directory:
        copying.delete_orphaned_directories()
        assert directory.exists()
    copying.delete_orphaned_directories()
    assert list(tmp_path.rglob(".*")) == []


def test_an_unrecorded_directory_beside_the_archives_is_deleted_after_a_day(tmp_path):
    for name, age_hours in [(".copying-old", 25), (".copying-recent", 1)]:
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (0, time.time() - 3600 * age_hours))
    copying.delete_stale_directories(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [".copying-recent"]
