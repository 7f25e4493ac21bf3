"""The URLs that an HTML page declares: its refresh target, its source and its canonical URL."""

import re
from typing import NamedTuple

from annotation.formats.html.charsets import decode_page
from annotation.formats.html.parsing import parse_html

_REFRESH_META = re.compile(r"""http-equiv\s*+=\s*+["']?refresh""", re.IGNORECASE)
_REFRESH_VALUE = re.compile(
    r"\s*+(?=[0-9.])(?P<delay>[0-9]{0,9})[0-9.]*+\s*+[;,]?\s*+(?:url\s*+=\s*+)?(?P<url>.*)",
    re.IGNORECASE | re.DOTALL,
)
# Chrome, Edge and Internet Explorer write the first comment; the SingleFile extension writes the second.
_SAVED_FROM = re.compile(r"<!-- saved from url=\([0-9]+\)(\S+)|Page saved with SingleFile\s+url: (\S+)")
_HEAD_BYTES = 500_000


class MetaRefresh(NamedTuple):
    delay_seconds: int
    url: str  # relative or absolute; "" reloads the page
    noscript: bool = False  # applies only to a browser without JavaScript
    base_url: str = ""  # the href of <base>, against which a non-empty `url` is resolved


def parse_refresh(value: str) -> MetaRefresh | None:
    """Parse the value of a Refresh header or meta tag, or return None if it is malformed."""
    if not (match := _REFRESH_VALUE.match(value)):
        return None
    url = match["url"].strip()
    return MetaRefresh(
        int(match["delay"] or 0), url[1:].partition(url[0])[0] if url[:1] in ("'", '"') else url
    )


def find_meta_refresh(content: bytes, content_type: str) -> MetaRefresh | None:
    """Return the page's first meta refresh, preferring one outside <noscript>."""
    if not _REFRESH_META.search(html := decode_page(content, content_type)):
        return None
    root = parse_html(html).document
    base = root and root.query_selector("base[href]")
    base_url = (base.getattr("href") or "").strip() if base else ""
    for selector, noscript in [(":not(noscript *)", False), ("", True)]:
        meta = root and root.query_selector(f'meta[http-equiv="refresh" i]{selector}')
        if meta and (refresh := parse_refresh(meta.getattr("content") or "")):
            return refresh._replace(noscript=noscript, base_url=base_url)
    return None


def find_saved_url(content: bytes) -> str:
    """Return the URL in the comment that a browser writes when it saves a page, or ""."""
    match = _SAVED_FROM.search(decode_page(content[:_HEAD_BYTES]))
    return (match[1] or match[2]) if match else ""


def find_canonical_url(content: bytes) -> str:
    """Return the page's canonical link, or else its og:url, or ""."""
    root = parse_html(decode_page(content[:_HEAD_BYTES])).document
    for selector, attribute in [('link[rel="canonical" i]', "href"), ('meta[property="og:url"]', "content")]:
        if root and (element := root.query_selector(selector)) and (url := element.getattr(attribute)):
            return url.strip()
    return ""
