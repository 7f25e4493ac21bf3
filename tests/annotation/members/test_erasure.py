"""Erasure of the bytes in the database file, of mentions by others, and of rows in later imports."""

import sqlite3
import subprocess
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection

from analysis.models import Report
from annotation.importers import tasks, uploads
from annotation.importers.labels import import_labels
from annotation.members import compaction
from annotation.members.erasure import erase_member
from annotation.members.invitations import create_invitation
from annotation.models import Adjudication, Batch, Role
from jobs.models import Job
from qrelab.server.maintenance import run_maintenance
from tests.stored.make import HERE
from tests.support.factories import add_judgment, add_member, create_client, make_study
from tests.support.site import Site

requires_sqlite = pytest.mark.skipif(connection.vendor != "sqlite", reason="reads the embedded database")


def read_database_bytes(database_path=None):
    """Return the database file and its write-ahead log, as a separate process reads them."""
    path = Path(database_path or connection.settings_dict["NAME"])
    # Closing a descriptor in this process would release SQLite's POSIX locks on the file.
    return subprocess.run(["cat", *path.parent.glob(f"{path.name}*")], capture_output=True, check=True).stdout


def add_private_member(study):
    member = add_member(study, Role.ADMIN, name="Zoe SECRET-name")
    pair = study.pairs.first()
    add_judgment(member, pair, 1, 2, note="SECRET-note " * 1000)  # long enough for overflow pages
    Adjudication.objects.create(pair=pair, member=member, utsb_label=2, note="SECRET-ruling")
    return member


def post_erasure(member, mode):
    admin = create_client(add_member(member.study, Role.ADMIN))
    form = {"erase": mode, "confirm": member.pseudonym}
    return admin.post(f"/studies/eggs/people/{member.pk}/", form, follow=True)


@requires_sqlite
@pytest.mark.parametrize("mode", ["all", "identity"])
def test_the_live_database_holds_no_erased_bytes(transactional_db, mode):
    # Reproduce the stale copies of a site that ran without secure_delete.
    connection.cursor().execute("PRAGMA secure_delete = OFF")
    member = add_private_member(make_study())
    member.judgments.update(note="SECRET-corrected-note")
    connection.cursor().execute("PRAGMA wal_checkpoint")
    connection.cursor().execute("PRAGMA secure_delete = ON")
    assert b"SECRET-note" in read_database_bytes()
    assert "still holds" not in post_erasure(member, mode).text
    content = read_database_bytes()
    assert b"SECRET" not in content
    assert member.pseudonym.encode() not in content


@requires_sqlite
def test_a_blocked_compaction_is_reported_and_retried(transactional_db, monkeypatch, settings, tmp_path):
    settings.HOME = tmp_path
    monkeypatch.setattr(compaction, "_CHECKPOINT_TIMEOUT_MS", 10)
    member = add_private_member(make_study())
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM annotation_member").fetchall()
        assert "still holds their deleted data" in post_erasure(member, "all").text
        assert b"SECRET" in read_database_bytes()
    run_maintenance()
    assert b"SECRET" not in read_database_bytes()
    assert not compaction.is_compaction_pending()


def test_an_upgrade_removes_the_bytes_of_earlier_erasures_and_restores_promoted_assessors(tmp_path):
    site = Site(tmp_path, embedded=True)
    with zipfile.ZipFile(HERE / "0.1.0.zip") as archive:
        database_path = archive.extract("qrelab.sqlite3", site.home)
    with closing(sqlite3.connect(database_path, isolation_level=None)) as database:
        database.execute("PRAGMA secure_delete = OFF")
        database.execute("UPDATE annotation_judgment SET note = ?", ["SECRET-note " * 1000])
        database.execute("UPDATE annotation_judgment SET note = ''")
        [(member_id,)] = database.execute(
            "UPDATE annotation_member SET role = 2, name = 'STORED-name'"
            " WHERE id = (SELECT member_id FROM annotation_submission) RETURNING id"
        )
    assert b"SECRET" in read_database_bytes(database_path)
    code = (
        "from annotation.payments.sheet import build_payment_sheet\n"
        "result = [row.member.pk for row in build_payment_sheet(Study.objects.get())]"
    )
    assert member_id in site.run_python(code)
    assert b"SECRET" not in read_database_bytes(database_path)

    assert b"STORED-name" in read_database_bytes(database_path)
    code = "from annotation.members.erasure import erase_member\n"
    site.run_python(f"{code}erase_member(Member.objects.get(pk={member_id}))")
    assert b"STORED-name" not in read_database_bytes(database_path)


def test_erasure_clears_only_the_notes_of_others_that_refer_to_the_member(study):
    zoe, admin = add_member(study, name="Zoe Private"), add_member(study, Role.ADMIN)
    pairs = list(study.pairs.order_by("pk"))
    for pair in pairs[:3]:
        add_judgment(zoe, pair, 1, 2, note="my doctor said so")
    notes = [
        "zoe misread it",
        'One note says "my doctor said so".',
        "Zoetropes are off topic",
        "As Zoe Private said elsewhere",
        f"Unlike {zoe.pseudonym}",
        "A private clinic",
    ]
    for pair, note in zip(pairs, notes, strict=True):
        Adjudication.objects.create(pair=pair, member=admin, utsb_label=1, note=note)
    create_invitation(study, note="for Zoe Private")
    erase_member(zoe)
    stored_notes = Adjudication.objects.order_by("pair").values_list("note", flat=True)
    assert list(stored_notes) == ["", "", "Zoetropes are off topic", "", "", "A private clinic"]
    assert study.invitations.get().note == ""


@pytest.mark.parametrize("keep_labels", [False, True])
@pytest.mark.parametrize("id_column", ["assessor", "pseudonym"])
def test_importing_a_label_file_again_omits_the_erased_assessor(study, keep_labels, id_column):
    rows = [
        {"query_id": "q1", "doc_id": doc_id, "assessor": name, "utsb_label": "4"}
        for doc_id in ("d1-1", "d1-2")
        for name in ("Zoe Private", "Bob")
    ]
    import_labels(study, rows, source="zoe_and_bob.csv")
    if id_column == "pseudonym":
        rows = [row | {"pseudonym": study.members.get(name=row["assessor"]).pseudonym} for row in rows]
    erase_member(study.members.get(name="Zoe Private"), keep_labels=keep_labels)
    assert not Batch.objects.filter(source__icontains="zoe").exists()

    summary = import_labels(study, rows, source="labels.csv")
    assert "2 rows of erased assessors left out." in summary.notes
    assert "Zoe" not in str(summary.to_json())
    assert not study.members.filter(name="Zoe Private").exists()
    assert study.judgments.counted().count() == (4 if keep_labels else 2)

    other_study = make_study("ham")
    import_labels(other_study, rows, source="labels.csv")
    assert other_study.judgments.count() == 4


def test_erasure_deletes_stored_reports_and_the_uploads_of_invalid_forms_but_not_of_other_jobs(study):
    Report.objects.create(study=study, revision=0, published=True)
    unclaimed = uploads.store_upload(ContentFile(b"Zoe Private", "labels.csv"))
    arguments = {"file": ContentFile(b"query_id", "pairs.csv")}
    job = tasks.queue_import(
        study, "annotation.importers.pairs.import_pairs_file", "pairs.csv", arguments, preview=False
    )
    probe_upload = uploads.store_upload(ContentFile(b"text,label", "task.csv"))
    Job.objects.create(owner="study:0", arguments={"uploaded": [probe_upload]})
    erase_member(add_member(study, name="Zoe Private"))
    assert default_storage.exists(probe_upload["keys"]["."])
    assert not Report.objects.exists()
    assert not default_storage.exists(unclaimed["keys"]["."])
    assert default_storage.exists(job.arguments["files"]["file"]["keys"]["."])
