import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from annotation.importers.tasks import replace_flags
from annotation.models import Role
from jobs.models import Job
from tests.support.browser import find_accessibility_violations, sign_in
from tests.support.factories import add_member, create_client, make_study
from tests.support.workers import run_queued_jobs


@pytest.fixture
def admin(study):
    return create_client(add_member(study, Role.ADMIN))


def find_kept_tokens(response):
    return re.findall(r'name="kept" value="([^"]+)"', response.text)


def test_a_refused_upload_is_corrected_without_choosing_the_file_again(page, study):
    def preview(button_name):
        page.get_by_role("button", name=button_name).click()
        page.get_by_role("heading", name="Reading the upload").wait_for()
        run_queued_jobs()
        page.reload()

    content = "qid,query,file,text,colour\nq9,thé,d9,Steep the leaves in the water.,red\n".encode("mac-roman")
    sign_in(page, add_member(study, Role.ADMIN))
    page.goto(reverse("add-pairs", args=["eggs"]))
    page.get_by_label("Table of pairs").set_input_files(
        {"name": "a.csv", "mimeType": "text/csv", "buffer": content}
    )
    page.get_by_label("Encoding").select_option("mac-roman")
    preview("Preview")
    assert "Name it with the setting “Columns”." in page.inner_text("main")
    assert find_accessibility_violations(page) == []
    page.get_by_label("file", exact=True).select_option(label="doc_id")
    preview("Preview again")
    assert "file as doc_id, text as body. Left out: colour." in page.inner_text("main")
    page.get_by_text("Change the columns or settings").click()
    page.get_by_label("colour").select_option(label="title")
    preview("Preview again")
    page.get_by_role("button", name="Import").click()
    page.get_by_role("heading", name="Importing").wait_for()
    run_queued_jobs()
    pair = study.pairs.get(document__key="d9")
    assert (pair.query.text, pair.title) == ("thé", "red")


def test_an_invalid_form_keeps_its_files_for_this_study_only(admin, study):
    url = reverse("add-labels", args=["eggs"])
    response = admin.post(url, {"file": SimpleUploadedFile("qrels.txt", b"q1 0 d1-1 2\n"), "grades": 1})
    tokens = find_kept_tokens(response)
    assert (response.status_code, len(tokens)) == (400, 1)
    assert "required" not in re.search('<input type="file"[^>]*>', response.text)[0]
    other_admin = create_client(add_member(make_study("other"), Role.ADMIN))
    assert other_admin.post(url.replace("eggs", "other"), {"kept": tokens}).status_code == 400
    admin.post(url, {"kept": tokens, "grades": 3})
    (job,) = run_queued_jobs()
    assert job.result["rows"] == [["q1", "d1-1", "2"]]


def test_a_new_file_replaces_the_kept_ones_of_its_field(admin):
    url = reverse("add-runs", args=["eggs"])
    files = [SimpleUploadedFile(name, b"broken\n") for name in ("a.run", "b.run")]
    outcome_url = admin.post(url, {"runs": files}).url
    run_queued_jobs()
    tokens = find_kept_tokens(admin.get(outcome_url))
    admin.post(url, {"kept": tokens[1:]})
    admin.post(url, {"kept": tokens, "runs": [SimpleUploadedFile("c.run", b"broken\n")]})
    assert [job.arguments["title"] for job in Job.objects.order_by("pk")] == [
        "a.run, b.run",
        "b.run",
        "c.run",
    ]


@pytest.mark.parametrize(
    ("content", "expected_label"),
    [
        (b"q1 0 d1-1 2\n", "Grades on the file's scale: 3"),
        (b"qid,docno,judge,label\nq1,x,ann,1\n", "Skip labels of pairs that the study lacks"),
        (b"qid,docno,judge,label\nq1,d1-1,ann,-1\n", "Value that means no label: -1"),
        (b"qid,file,label\nq1,x,1\n", "Columns"),
        (b"qid,docno,label\nq1,caf\xc3\xa9,1\nq1,it\x92s,1\n", "Encoding"),
    ],
)
def test_an_error_on_a_page_names_the_form_field_and_no_flag(admin, content, expected_label):
    admin.post(reverse("add-labels", args=["eggs"]), {"file": SimpleUploadedFile("labels.txt", content)})
    (job,) = run_queued_jobs()
    assert f"the setting “{expected_label}”" in job.error
    assert "--" not in job.error


def test_flag_replacement_handles_choices_and_leaves_quoted_data():
    labels = {"--order-by": "Order", "--order-by rank": "Order: Rank"}
    message = "id is '--order-by'. Give --order-by rank, or --order-by to choose."
    expected = "id is '--order-by'. Give the setting “Order: Rank”, or the setting “Order” to choose."
    assert replace_flags(message, labels) == expected
