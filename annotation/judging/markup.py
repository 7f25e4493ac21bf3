"""HTML for a result and its page, with the query's terms marked."""

import html
import re

from django.utils.encoding import uri_to_iri
from django.utils.safestring import SafeString

from annotation.text.tokens import compile_term_pattern

_TAG_PATTERN = re.compile(r"(<[^>]*>)")


def _mark_matches(text: str, pattern: re.Pattern[str]) -> str:
    parts: list[str] = []
    offset = 0
    for match in pattern.finditer(text):
        parts += html.escape(text[offset : match.start()]), "<mark>", html.escape(match[0]), "</mark>"
        offset = match.end()
    return "".join(parts) + html.escape(text[offset:])


def mark_query_terms(text: str, query: str) -> SafeString:
    """Escape `text` and wrap each term of `query` in <mark>."""
    return SafeString(_mark_matches(text, compile_term_pattern(query)))


def render_page_body(body: str, snapshot: str, query: str) -> SafeString:
    """Return a `.page-text` element whose text content is exactly `body`, with translation disabled."""
    pattern = compile_term_pattern(query)
    if not snapshot:
        content = _mark_matches(body, pattern)
        return SafeString(f'<div class="page-text plain" dir="auto" translate="no">{content}</div>')
    parts = _TAG_PATTERN.split(snapshot)
    parts[::2] = [_mark_matches(html.unescape(part), pattern) if part else "" for part in parts[::2]]
    return SafeString(f'<div class="page-text" dir="auto" translate="no">{"".join(parts)}</div>')


def build_result_context(query: str, url: str, title: str, snippet: str) -> dict[str, str]:
    """Return the `result` variable of parts/result.html."""
    title, snippet = mark_query_terms(title, query), mark_query_terms(snippet, query)
    return {"url": _decode_url(url), "title": title, "snippet": snippet}


def _decode_url(url: str) -> str:
    """Percent-decode `url` for display, unless the result would have unprintable characters."""
    decoded = uri_to_iri(url)
    return decoded if decoded.isprintable() else url


def is_http_url(url: str) -> bool:
    """Return whether the scheme of `url` is http or https."""
    return url.lower().startswith(("http://", "https://"))
