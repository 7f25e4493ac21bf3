import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.urls import reverse

from annotation.formats import limits
from annotation.models import Pair, Role, Run
from jobs.models import Job
from tests.support.browser import find_accessibility_violations, sign_in
from tests.support.factories import add_member, add_pair, create_client, make_study
from tests.support.workers import run_queued_jobs

PAIRS = "qid;query;docno;text\nq9;<b>toast</b>;d9;Toast the bread.\n"


@pytest.fixture
def admin(study):
    return create_client(add_member(study, Role.ADMIN))


def run_preview(admin, route, **fields):
    """Submit an upload, run its preview job, and return the preview's URL."""
    response = admin.post(reverse(route, args=["eggs"]), fields)
    assert response.status_code == 302
    run_queued_jobs()
    return response.url


def make_upload(name, content):
    return SimpleUploadedFile(name, content.encode())


def test_an_upload_is_previewed_before_it_is_stored(page, study):
    add_pair(study, "q1", "unfetched", body="")
    sign_in(page, add_member(study, Role.ADMIN))
    page.goto(reverse("data", args=["eggs"]))
    assert "unfetched" in page.locator("section", has_text="1 document without text").inner_text()
    assert find_accessibility_violations(page) == []
    page.get_by_role("link", name="Search results").click()
    page.get_by_label("Table of pairs").set_input_files(
        {"name": "my pairs.csv", "mimeType": "text/csv", "buffer": PAIRS.encode()}
    )
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("heading", name="Reading the upload").wait_for()
    run_queued_jobs()
    page.get_by_role("cell", name="<b>toast</b>").wait_for()
    assert "my pairs.csv is utf-8 text, separated by semicolons" in page.inner_text("main")
    assert (find_accessibility_violations(page), study.pairs.count()) == ([], 7)
    page.get_by_role("button", name="Import").click()
    page.get_by_role("heading", name="Importing").wait_for()
    run_queued_jobs()
    assert study.pairs.get(document__key="d9").snippet == "Toast the bread."


def test_confirming_twice_starts_one_import(admin):
    url = run_preview(admin, "add-pairs", file=make_upload("pairs.csv", PAIRS))
    first = admin.post(url + "confirm/").url
    run_queued_jobs()
    assert admin.post(url + "confirm/").url == admin.get(url).url == first
    assert Job.objects.count() == 2


def test_a_bad_upload_shows_its_rows_and_cannot_be_confirmed(admin):
    url = run_preview(
        admin, "add-labels", file=make_upload("labels.csv", "qid,docno,judge,label\nq1,d1-1,a,9\nq1,x,a,1\n")
    )
    text = admin.get(url).text
    assert "labels.csv, row 2" in text
    assert "labels.csv, row 3" in text
    assert admin.post(url + "confirm/").url == url
    assert Job.objects.count() == 1


def test_a_collection_and_further_runs_can_be_uploaded(admin):
    collection = {
        "topics": make_upload("topics.tsv", "7\ttoast\n"),
        "documents": [make_upload("a.tsv", "x\tToast it.\n"), make_upload("b.tsv", "y\tButter the toast.\n")],
    }
    uploads = [
        ("add-collection", collection | {"split": "test", "depth": 10}),
        ("add-runs", {"runs": [make_upload("my system.run", "7 Q0 y 1 2.0 t\n")]}),
    ]
    for route, fields in uploads:
        admin.post(run_preview(admin, route, **fields) + "confirm/")
        assert [job.error for job in run_queued_jobs()] == [""]
    assert Pair.objects.filter(query__key="7").count() == 2
    assert sorted(Run.objects.values_list("name", flat=True)) == ["bm25", "my system"]


def test_an_upload_past_the_limit_is_refused(admin, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UPLOAD_BYTES", 10)
    response = admin.post(reverse("add-pairs", args=["eggs"]), {"file": make_upload("pairs.csv", PAIRS)})
    assert "too large to upload" in response.text
    assert not Job.objects.exists()


def test_another_studys_admin_cannot_see_or_confirm_an_upload(admin):
    url = run_preview(admin, "add-pairs", file=make_upload("pairs.csv", PAIRS)).replace("eggs", "other")
    other = create_client(add_member(make_study("other"), Role.ADMIN))
    assert (other.get(url).status_code, other.post(url + "confirm/").status_code) == (404, 404)


def test_old_uploads_are_removed_by_the_next(admin):
    old = default_storage.save("uploads/2020-01-01-abc", ContentFile(b"x"))
    run_preview(admin, "add-pairs", file=make_upload("pairs.csv", PAIRS))
    assert not default_storage.exists(old)


def test_a_queued_command_hands_its_file_to_the_worker(db, tmp_path):
    (tmp_path / "pairs.csv").write_text(PAIRS)
    call_command("import_pairs", "new", tmp_path / "pairs.csv", "--queue", "--grades=3", "--overlap=2")
    (tmp_path / "pairs.csv").unlink()
    run_queued_jobs()
    pair = Pair.objects.get(study__slug="new")
    assert (len(pair.study.grades), pair.open_slots) == (3, 2)


def test_a_refused_upload_has_no_retry_button_that_ignores_its_form(admin):
    url = run_preview(admin, "add-pairs", file=make_upload("pairs.csv", "qid,file\nq9,d9\n"))
    html = admin.get(url).text
    assert "no column for doc_id" in html
    assert "Preview again" in html
    assert "Retry" not in html
