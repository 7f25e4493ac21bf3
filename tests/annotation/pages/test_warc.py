import gzip
import io
import json
import zlib
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from annotation.models import Document
from tests.support.factories import add_pair, make_study
from tests.support.web import build_response, build_warc_record

CASE = Path(__file__).parents[2] / "cases/11-warc-with-bare-line-feeds"
HTML = "<p>Crème brûlée".encode()
GZIPPED = gzip.compress(HTML)
GOOD_RECORD = build_warc_record("https://example.org/b", build_response("<p>Good"))


@pytest.fixture
def add_pages(db, tmp_path):
    study = make_study(queries=0)
    for key in "ab":
        add_pair(study, "q", key, body="")

    def run(*contents):
        paths = [tmp_path / f"{index}.warc.gz" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        call_command("add_pages", "eggs", *paths, "--json", stdout=(output := io.StringIO()))
        return json.loads(output.getvalue())

    return run


def get_bodies():
    return dict(Document.objects.exclude(body="").values_list("key", "body"))


def make_clueweb09_record(doc_id, html, overrun=0):
    block = (
        b"HTTP/1.1 200 OK\nContent-Type: text/html\nContent-Encoding: gzip\nTransfer-Encoding: chunked\n\n"
    )
    header = f"WARC/0.18\nWARC-Type: response\nWARC-Target-URI: http://x.example/\nWARC-TREC-ID: {doc_id}\n"
    header += f"WARC-Date: 2009-03-65T08:43:19-0800\nContent-Length: {len(block + html) + overrun}\n\n"
    return header.encode() + block + html + b"\n\n"


def test_case_11_a_warc_with_bare_line_feeds_gives_both_pages(db):
    call_command("import_pairs", "s", CASE / "pairs.csv")
    call_command("add_pages", "s", CASE / "crawl.warc.gz")
    assert get_bodies() == {
        "c1": "Turn the compost every fortnight.",
        "c2": "Keep the compost damp, not wet.",
    }


def test_clueweb09_is_read_beside_a_standard_warc_and_the_summary_counts_both(add_pages):
    clueweb = gzip.compress(make_clueweb09_record("a", HTML) + make_clueweb09_record("a", b"<p>Again"))
    summary = add_pages(
        build_warc_record("https://example.org/b", b"GET /b", "request") + GOOD_RECORD, clueweb
    )
    assert get_bodies() == {"a": "Crème brûlée", "b": "Good"}
    assert summary["notes"] == [
        "Read 3 pages in 2 WARC files.",
        "Left out WARC records that hold no page: 1 request.",
        "Left out as duplicates: 1 page.",
    ]


def test_a_clueweb09_length_that_overruns_does_not_mix_two_pages(add_pages):
    add_pages(make_clueweb09_record("a", HTML, overrun=60) + make_clueweb09_record("other", b"<p>Other"))
    assert get_bodies() == {"a": "Crème brûlée"}


def test_a_clueweb22_record_is_utf8_html_without_an_http_header(add_pages):
    html = b"<meta charset=shift_jis>" + HTML
    add_pages(build_warc_record("https://other.example/", html, extra="ClueWeb22-ID: a\r\n"))
    assert get_bodies() == {"a": "Crème brûlée"}


@pytest.mark.parametrize(
    "response",
    [
        pytest.param(b"HTTP/2 200\r\ncontent-type: text/html\r\n\r\n" + HTML, id="HTTP/2"),
        pytest.param(b"HTTP/2.0 200 OK\r\n\r\n" + HTML, id="HTTP/2.0"),
        pytest.param(b"HTTP/3 103\r\nlink: </a>\r\n\r\nHTTP/3 200 \r\n\r\n" + HTML, id="interim response"),
        pytest.param(HTML, id="no header"),
        *(
            pytest.param(build_response(HTML, Content_Encoding=name), id=f"stale {name}")
            for name in ("gzip", "deflate", "br", "zstd")
        ),
        pytest.param(build_response(HTML, Transfer_Encoding="chunked"), id="stale chunked"),
        pytest.param(build_response(zlib.compress(HTML), Content_Encoding="deflate"), id="deflate"),
        pytest.param(
            build_response(GZIPPED, Content_Encoding="gzip", Transfer_Encoding="chunked"), id="only gzip"
        ),
        pytest.param(
            build_response(
                b"5\r\n%b\r\n%x\r\n%b\r\n0\r\n\r\n" % (GZIPPED[:5], len(GZIPPED) - 5, GZIPPED[5:]),
                Content_Encoding="gzip",
                Transfer_Encoding="chunked",
            ),
            id="chunked gzip",
        ),
    ],
)
def test_a_response_gives_the_same_page_however_it_was_recorded(add_pages, response):
    add_pages(build_warc_record("https://example.org/a", response))
    assert get_bodies() == {"a": "Crème brûlée"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(b"", "no record in it can be read", id="empty"),
        pytest.param(b"<html>404", "not a WARC file", id="not WARC"),
        pytest.param(build_warc_record("http://x.example/", b"Text", "conversion"), "no response", id="WET"),
        pytest.param(
            build_warc_record("http://x.example/", b"garbage"), "neither an HTTP response", id="not HTTP"
        ),
        pytest.param(
            build_warc_record(
                "http://x.example/", build_response(b"ff\r\n<p>Half", Transfer_Encoding="chunked")
            ),
            "truncated or malformed",
            id="truncated chunk",
        ),
        pytest.param(
            build_warc_record("http://x.example/", build_response(GZIPPED[:-14], Content_Encoding="gzip")),
            "gzip content is damaged",
            id="truncated gzip content",
        ),
        pytest.param(gzip.compress(make_clueweb09_record("a", HTML) * 2)[:-12], "damaged", id="truncated"),
    ],
)
def test_an_unreadable_archive_is_an_error_also_beside_a_good_one(add_pages, content, message):
    with pytest.raises(CommandError, match=rf"1\.warc\.gz.*{message}"):
        add_pages(GOOD_RECORD, content)
    assert get_bodies() == {}


def test_a_refresh_stub_leads_to_a_later_record_or_is_unusable(add_pages):
    summary = add_pages(
        build_warc_record(
            "https://example.org/a", build_response('<meta http-equiv=refresh content="0;url=/new">Wait')
        )
        + build_warc_record(
            "https://example.org/b", build_response('<meta http-equiv=refresh content="0;url=/lost">Wait')
        )
        + build_warc_record("https://example.org/new", build_response(HTML))
    )
    assert get_bodies() == {"a": "Crème brûlée"}
    assert "b: it redirects to https://example.org/lost, and no later page has that URL." in summary["notes"]


def test_an_import_without_a_usable_page_is_an_error(add_pages):
    with pytest.raises(CommandError, match=r"usable\.\na: the server answered 404"):
        add_pages(build_warc_record("https://example.org/a", build_response("<p>Sorry", 404)))


def test_a_crawlers_log_is_not_counted_as_a_page(add_pages):
    log_record = build_warc_record("metadata://gnu.org/software/wget/warc/wget.log", b"<p>Log", "resource")
    with pytest.raises(CommandError, match="no record in it can be read as a page"):
        add_pages(GOOD_RECORD, log_record)
    assert add_pages(GOOD_RECORD + log_record)["notes"] == [
        "Read 1 page in 1 WARC file.",
        "Left out WARC records that hold no page: 1 crawler log.",
    ]


def test_urls_match_whether_or_not_punctuation_is_percent_encoded(add_pages):
    Document.objects.filter(key="a").update(url="https://example.org/Egg_%28food%29%2c?tag=a%3Ab")
    Document.objects.filter(key="b").update(url="https://example.org/a%2Fb")
    add_pages(
        build_warc_record("https://example.org/Egg_(food),?tag=a:b", build_response("<p>Egg"))
        + build_warc_record("https://example.org/a/b", build_response("<p>Other"))
    )
    assert get_bodies() == {"a": "Egg"}
