import sqlite3
import threading
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection

from annotation.models import Pair
from jobs.errors import InputError
from jobs.progress import ignore_progress
from qrelab import backup
from tests.support.factories import add_judgment, add_member, make_study
from tests.support.site import Site

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor != "sqlite", reason="backs up the embedded database"),
]


@pytest.fixture(autouse=True)
def temporary_home(settings, tmp_path):
    settings.HOME, settings.MEDIA_ROOT = tmp_path, tmp_path / "files"


def test_an_archive_of_a_site_in_use_is_consistent_and_never_restored_over_a_site(tmp_path, settings):
    study = make_study()
    pair, done = Pair.objects.first(), threading.Event()

    def add_judgments():
        while not done.is_set():
            with study.lock_for_write():
                add_judgment(add_member(study), pair, 1, 2)
        connection.close()

    def change_files(stage, *counts):
        if stage == "Copying the database":
            default_storage.delete("early.txt")
            default_storage.save("late/né.txt", ContentFile(b"late"))

    add_judgment(add_member(study), pair, 1, 2)
    default_storage.save("early.txt", ContentFile(b"early"))
    writer_thread, archive = threading.Thread(target=add_judgments), tmp_path / "site.zip"
    writer_thread.start()
    backup.write_archive(archive, change_files)
    done.set()
    writer_thread.join()
    assert archive.stat().st_mode & 0o077 == 0

    new_site = Site(tmp_path / "new", embedded=True)
    new_site.run("restore", archive)
    members, judgments = new_site.run_python("result = Member.objects.count(), Judgment.objects.count()")
    assert members == judgments > 0
    assert (new_site.home / "secret_key").read_text() == settings.SECRET_KEY
    assert [(new_site.home / "files" / name).read_text() for name in ("early.txt", "late/né.txt")] == [
        "early",
        "late",
    ]
    assert "already holds a site" in new_site.run("restore", archive, check=False).stderr


def test_a_backup_overwrites_nothing(tmp_path):
    (tmp_path / "thesis.zip").write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        backup.write_archive(tmp_path / "thesis.zip", ignore_progress)
    assert (tmp_path / "thesis.zip").read_text() == "mine"


@pytest.mark.parametrize("damage", ["truncated", "a changed byte", "another zip", "text"])
def test_an_invalid_backup_is_rejected_and_changes_nothing(tmp_path, damage):
    archive = tmp_path / "site.zip"
    backup.write_archive(archive, ignore_progress)
    content = archive.read_bytes()
    if damage == "another zip":
        with zipfile.ZipFile(archive, "w") as other:
            other.writestr("files/notes.txt", "hello")
    else:
        changed = content[:500] + bytes([content[500] ^ 1]) + content[501:]
        archive.write_bytes(
            {"truncated": content[:-200], "a changed byte": changed, "text": b"hello"}[damage]
        )
    with pytest.raises(InputError, match=r"site\.zip is not a valid Qrelab backup"):
        backup.restore_backup(archive, ignore_progress)
    assert {path.name for path in tmp_path.iterdir()} == {"site.zip", "use.lock"}


def test_a_few_daily_copies_are_kept_and_one_can_be_restored(tmp_path):
    make_study()
    directory = tmp_path / "backups"
    directory.mkdir()
    for name in ["before-upgrade-2001", *(f"daily-2001-01-0{day}" for day in range(1, 8))]:
        (directory / f"{name}.sqlite3").touch()
    backup.create_daily_copy()
    upgrade, *old, today = sorted(directory.iterdir())
    assert [path.stem[-2:] for path in [upgrade, *old]] == ["01", "04", "05", "06", "07"]

    new_site = Site(tmp_path / "new", embedded=True)
    new_site.run("restore", today)
    with closing(sqlite3.connect(new_site.home / "qrelab.sqlite3")) as restored:
        assert restored.execute("SELECT count(*) FROM annotation_pair").fetchone() == (6,)


def test_a_daily_copy_never_fills_the_disk(tmp_path, monkeypatch):
    size = Path(connection.settings_dict["NAME"]).stat().st_size
    monkeypatch.setattr("qrelab.home.get_free_bytes", lambda: size)
    with pytest.raises(InputError, match="too little disk space"):
        backup.create_daily_copy()
