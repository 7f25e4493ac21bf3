"""Turn a live or archived HTTP response into a page or a redirect, rejecting error pages."""

import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urldefrag, urljoin

from annotation.formats.html.extract import ExtractedPage, decode_text, extract_page
from annotation.formats.html.metadata import find_meta_refresh, parse_refresh
from annotation.formats.layout.capture import CapturedLayout, capture_layout
from annotation.formats.layout.resources import ResourceLoader
from annotation.pages.http_client import REDIRECT_STATUSES, RawResponse
from annotation.text.tokens import normalise_text
from jobs.errors import InputError

_SUCCESS = (200, 203)
_HTML = ("", "text/html", "application/xhtml+xml")
_READABLE = (*_HTML, "application/pdf")
_STUB_DELAY = 30  # seconds; a later refresh is a session timeout rather than a redirect
_NOTICE_LENGTH = 600  # a longer page with such a title is more likely about the error
_ERROR_TITLE = re.compile(
    r"(?:^|[|:–—-] )(?:(?:error|oops|sorry)\W+)?(?:(?:40[0-4]|410|50[0-3])\b\W*(?:error\W*)?(?:$|[|:–—-] )|"
    r"(?:\d{3}\W+)?(?:(?:page |file )?not found|access denied|forbidden|service unavailable|bad gateway|"
    r"internal server error|too many requests|just a moment|attention required|are you a (?:robot|human)|"
    r"robot check|captcha|seite nicht gefunden|page introuvable|página no encontrada)\W*(?:$|[|:–—-] ))",
    re.IGNORECASE,
)
_NEEDS_SCRIPT = re.compile(
    r"(?:enable|turn on|requires?) javascript|javascript (?:is )?(?:required|disabled)"
)
_REDIRECT_NOTICE = re.compile(
    r"(?:please wait\W+(?:while )?)?(?:redirecting(?=\W*$| to | you )|"
    r"you(?: are|['’]re| will)(?: now)? be(?:ing)? redirected)",
    re.IGNORECASE,
)


class CapturedPage(NamedTuple):
    page: ExtractedPage
    layout: CapturedLayout | None


def extract_response_page(response: RawResponse) -> ExtractedPage:
    """Return the page in `response`, or raise InputError if it is unusable as a body."""
    media_type, content_type = response.media_type, response.headers.get("Content-Type", "")
    if response.status not in _SUCCESS:
        raise InputError(response.status_message)
    if media_type == "text/plain":
        page = ExtractedPage("", normalise_text(decode_text(response.content, content_type)), "")
    elif media_type in _READABLE or response.content.startswith(b"%PDF-"):
        page = extract_page(response.content, content_type)
    else:
        raise InputError(f"it is not a web page or a PDF, but {normalise_text(media_type)[:60]}")
    if not page.body:
        raise InputError("the page has no text")
    if len(page.body) < _NOTICE_LENGTH:
        for line in (page.title, page.body.partition("\n")[0]):
            if _ERROR_TITLE.search(line):
                raise InputError(f"it is an error page: “{line[:80]}”")
        if len(page.body) < _NOTICE_LENGTH / 3 and _NEEDS_SCRIPT.search(page.body.lower()):
            raise InputError("the page shows nothing without JavaScript")
        if len(page.body) < _NOTICE_LENGTH / 3 and _REDIRECT_NOTICE.match(page.body):
            raise InputError(f"it only announces a redirect: “{page.body.splitlines()[0][:80]}”")
    return page


def is_page_type(media_type: str) -> bool:
    """Return whether a response of this media type may become a body."""
    return media_type in (*_READABLE, "text/plain")


def attach_layout(page: ExtractedPage, response: RawResponse, load_resource: ResourceLoader) -> CapturedPage:
    """Return `page`, which was extracted from `response`, with its layout if it is HTML."""
    if not page.snapshot or response.content.lstrip().startswith(b"%PDF-"):
        return CapturedPage(page, None)
    html = decode_text(response.content, response.headers.get("Content-Type", ""))
    return CapturedPage(page, capture_layout(html, response.url, page.body, load_resource))


def find_redirect(url: str, response: RawResponse, *, is_first_cookie: bool = False) -> str:
    """Return the URL that the response to `url` redirects to, by its status or by a refresh, or "".

    `is_first_cookie` says that the request had no cookie and the response set one, so a reload may differ.
    """
    if response.status in REDIRECT_STATUSES and "Location" in response.headers:
        location = response.headers["Location"]
        with suppress(UnicodeError):  # headers are read as Latin-1, but servers write an address in UTF-8
            location = location.encode("latin-1").decode()
        return _resolve_url(url, location)
    if response.status not in _SUCCESS or response.media_type not in _HTML:
        return ""
    content_type = response.headers.get("Content-Type", "")
    header = response.headers.get("Refresh", "")
    refresh = parse_refresh(header) or find_meta_refresh(response.content, content_type)
    if refresh is None or refresh.delay_seconds > _STUB_DELAY:
        return ""
    target = _resolve_url(_resolve_url(url, refresh.base_url), refresh.url) if refresh.url else url
    is_reload = urldefrag(target).url == urldefrag(url).url
    if refresh.delay_seconds <= 1 and not (refresh.noscript or is_reload):
        return target
    # Real pages also refresh: to reload live content, or to serve browsers without JavaScript.
    may_be_stub = is_first_cookie or not (is_reload and refresh.delay_seconds)
    is_stub = may_be_stub and len(extract_page(response.content, content_type).body) < _NOTICE_LENGTH
    return target if is_stub else ""


def _resolve_url(base: str, location: str) -> str:
    try:
        return urljoin(base, location)
    except ValueError as error:
        raise InputError("it redirects to a malformed address") from error
