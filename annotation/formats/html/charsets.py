"""Decode a page's bytes as a browser does."""

from w3lib.encoding import html_to_unicode


def decode_page(content: bytes, content_type: str = "") -> str:
    """Decode `content` by the WHATWG rules; `content_type` is the value of its Content-Type header, if any.

    The order of precedence is byte-order mark, header, `<meta>`, then detection. Invalid bytes become U+FFFD.
    """
    return html_to_unicode(content_type, content)[1]
