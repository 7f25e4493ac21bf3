import gzip
import io
import json
import plistlib
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from annotation.models import Document, Role
from annotation.pages import importing
from jobs.errors import InputError
from tests.support.factories import add_member, add_pair, create_client, make_study
from tests.support.web import build_response, build_warc_record
from tests.support.workers import run_queued_jobs


@pytest.fixture
def study(db):
    study = make_study(queries=0)
    for key in ("007", "a.pdf", "x/y", "gone"):
        add_pair(study, "q", key, body="")
    add_pair(study, "q", "whole", body="Mine.")
    return study


def get_bodies():
    return dict(Document.objects.exclude(body="").values_list("key", "body"))


def get_fetch_errors():
    return dict(Document.objects.exclude(fetch_error="").values_list("key", "fetch_error"))


def test_files_of_a_directory_are_matched_by_name(study, tmp_path, capsys):
    files = {
        "deep/007.HTML.gz": gzip.compress("<p>Über sieben Brücken".encode("utf-16")),
        "a.pdf.html": b"<p>Not a PDF",
        "x/y.txt": b"Plain <text>",
        "gone_files/gone.html": b"<p>An advertisement's frame",
        "whole.html": b"<p>Theirs.",
        "7.html": b"<p>Nobody's",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    call_command("add_pages", "eggs", tmp_path, "--preview")
    assert "No document matches 7.html." in capsys.readouterr().out
    assert get_bodies() == {"whole": "Mine."}
    for _ in range(2):
        call_command("add_pages", "eggs", tmp_path)
    assert get_bodies() == {
        "007": "Über sieben Brücken",
        "a.pdf": "Not a PDF",
        "x/y": "Plain <text>",
        "whole": "Mine.",
    }


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_pages_of_a_warc_file_are_matched_by_url_or_trec_id(study, tmp_path, pack):
    records = [
        build_warc_record("https://example.org/007", b"GET /007 HTTP/1.1\r\n\r\n", "request"),
        build_warc_record("<http://EXAMPLE.org/007>", build_response(status=301, location="/new")),
        build_warc_record(
            "http://example.org/x/y", build_response(b"\x1f\x8b is not gzip", Content_Encoding="gzip")
        ),
        build_warc_record("http://example.org/x/y", b"no HTTP here"),
        build_warc_record(
            "http://example.org/new", build_response(gzip.compress(b"<p>Moved"), content_encoding="gzip")
        ),
        build_warc_record("http://example.net/", build_response("<p>By id"), extra="WARC-TREC-ID: a.pdf\r\n"),
        build_warc_record("https://example.org/x/y/", b"<p>A resource", "resource"),
        build_warc_record("https://example.org/gone", build_response("<p>Sorry about that", 404)),
    ]
    (path := tmp_path / "crawl.warc.gz").write_bytes(b"".join(map(pack, records)))
    call_command("add_pages", "eggs", path)
    assert get_bodies() == {"007": "Moved", "a.pdf": "By id", "x/y": "A resource", "whole": "Mine."}
    assert get_fetch_errors() == {"gone": "the server answered 404 Not Found"}


def test_a_page_that_is_cut_short_or_unpacks_without_end_is_not_stored(study, tmp_path):
    records = [
        build_warc_record(f"https://example.org/{key}", build_response("<p>" + "word " * 50))
        for key in ("x/y", "007")
    ]
    (tmp_path / "a.warc").write_bytes(b"".join(records)[:-30])
    (tmp_path / "gone.html.gz").write_bytes(gzip.compress(b" " * 30_000_000, 1))
    call_command("add_pages", "eggs", tmp_path)
    assert get_fetch_errors() == {
        "007": "the saved copy is cut short",
        "gone": "the page is larger than 20 MB",
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.warc",
            build_warc_record("https://example.org/007", build_response("<p>Good")) + b"junk",
            "after page 1: this is not",
        ),
        ("a.zip", b"PK and so on", "a.zip: this zip file is damaged"),
        ("other.html", b"<p>Text", "No page matches a document. Found other.html"),
    ],
)
def test_a_bad_archive_is_refused_and_changes_nothing(study, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CommandError, match=message):
        call_command("add_pages", "eggs", tmp_path / name)
    assert get_bodies() == {"whole": "Mine."}


def test_an_uploaded_zip_is_previewed_and_then_stored(study):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("pages/007.html", "<title>Bond</title><p>Shaken")
        archive.writestr("__MACOSX/pages/._007.html", "\0" * 99)
    admin = create_client(add_member(study, Role.ADMIN))
    preview = admin.post(
        "/studies/eggs/data/pages/", {"files": SimpleUploadedFile("p.zip", packed.getvalue())}
    )
    run_queued_jobs()
    assert "Bond" in admin.get(preview.url).text
    assert "007" not in get_bodies()
    admin.post(preview.url + "confirm/")
    run_queued_jobs()
    assert get_bodies()["007"] == "Shaken"


URL = "https://example.org/007"
MHTML = f"""From: <Saved by Blink>
Snapshot-Content-Location: {URL}
MIME-Version: 1.0
Content-Type: multipart/related; type="text/html"; boundary="b"

--b
Content-Type: text/html
Content-Transfer-Encoding: quoted-printable
Content-Location: {URL}

<p class=3D"x">Caf=C3=A9
--b--
"""
WEB_ARCHIVE = {
    "WebMainResource": {
        "WebResourceData": "<p>Café".encode("cp1252"),
        "WebResourceMIMEType": "text/html",
        "WebResourceTextEncodingName": "ISO-8859-1",
        "WebResourceURL": URL,
    }
}
BROWSER_FILES = {
    "Chrome.html": f"<!DOCTYPE html>\n<!-- saved from url=(0037){URL}?utm_source=x -->\n<p>Café".encode(),
    "SingleFile.html": f"<html><!--\n Page saved with SingleFile \n url: {URL} \n--><p>Café".encode(),
    "Firefox.htm": f'<link rel="canonical" href="{URL}/"><p>Café'.encode(),
    "Open Graph.html": f'<meta property="og:url" content="{URL}"><p>Café'.encode("utf-16"),
    "Chrome.mhtml": MHTML.encode(),
    "Safari.webarchive": plistlib.dumps(WEB_ARCHIVE, fmt=plistlib.FMT_BINARY),
}


@pytest.mark.parametrize("name", BROWSER_FILES)
def test_a_page_that_a_browser_saved_is_matched_by_its_own_url(study, tmp_path, name):
    (tmp_path / name).write_bytes(BROWSER_FILES[name])
    call_command("add_pages", "eggs", tmp_path / name)
    assert get_bodies() == {"007": "Café", "whole": "Mine."}


def test_a_canonical_url_never_overrides_better_evidence_or_matches_two_files(study, tmp_path, capsys):
    files = {
        "a.html": f'<link rel=canonical href="{URL}"><p>Canonical only',
        "b.html": f"<!-- saved from url=(0023){URL} --><p>Saved from",
        "part1.html": '<link rel=canonical href="https://example.org/gone"><p>One',
        "part2.html": '<link rel=canonical href="https://example.org/gone"><p>Two',
        "z.html": f'<!-- saved from url=(0030){URL}?page=2 --><link rel=canonical href="https://example.org/x/y">Z',
        ".DS_Store": "",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    call_command("add_pages", "eggs", tmp_path, "--json")
    assert get_bodies() == {"007": "Saved from", "whole": "Mine."}
    summary = json.loads(capsys.readouterr().out)
    assert summary["pages_of_no_document"] == 3
    assert summary["notes"][:2] == ["Read 5 files.", "Left out as hidden or in a *_files directory: 1 file."]
    assert "part1.html (another file also declares https://example.org/gone)" in summary["notes"][-1]


def test_an_empty_directory_is_an_error_also_beside_a_good_page(study, tmp_path):
    (tmp_path / "007.html").write_text("<p>Good")
    (tmp_path / "empty").mkdir()
    with pytest.raises(CommandError, match="empty: it holds no pages"):
        call_command("add_pages", "eggs", tmp_path / "007.html", tmp_path / "empty")


def test_an_upload_that_fails_after_storing_pages_says_so(study, monkeypatch):
    store = importing.store_pages

    def store_then_fail(*arguments):
        store(*arguments)
        raise InputError("The disk is full.")

    monkeypatch.setattr(importing, "store_pages", store_then_fail)
    admin = create_client(add_member(study, Role.ADMIN))
    preview = admin.post("/studies/eggs/data/pages/", {"files": SimpleUploadedFile("007.html", b"<p>Shaken")})
    run_queued_jobs()
    outcome = admin.post(preview.url + "confirm/")
    run_queued_jobs()
    assert get_bodies()["007"] == "Shaken"
    assert "Only a part was stored" in admin.get(outcome.url).text
