"""Extract the title, body and snapshot from HTML or a PDF."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from resiliparse.parse.html import HTMLTree

from annotation.formats.html import limits, snapshot
from annotation.formats.html.charsets import decode_page
from annotation.formats.html.main_content import extract_main_content
from annotation.formats.html.parsing import parse_html
from annotation.formats.html.tree import HtmlNode, copy_visible_tree
from annotation.text.tokens import normalise_text, tokenise_text
from jobs.errors import InputError

_BINARY = re.compile("[\x00-\x08\x0e-\x1a]")
_SNAPSHOT = re.compile(r'<[a-z]+ [^>]*(?:dir="(?:ltr|rtl)">|role="img")')
_MIN_CONTENT_TOKENS = 20


class ExtractedPage(NamedTuple):
    title: str
    body: str
    snapshot: str


def extract_page(source: bytes | str, content_type: str = "") -> ExtractedPage:
    """Return the content of HTML or a PDF. `content_type` is the Content-Type header's value, if any."""
    if len(source) > limits.PAGE_BYTES:
        raise InputError(limits.TOO_LARGE)
    if isinstance(source, str):
        if page := _read_exported_snapshot(source):
            return page
        title, content = _read_html(source)
    elif source.lstrip().startswith(b"%PDF-"):
        from annotation.formats.html.pdf import read_pdf  # PDFium is slow to import

        title, paragraphs = read_pdf(source)
        content = HtmlNode("body", [HtmlNode("p", [paragraph]) for paragraph in paragraphs])
    else:
        title, content = _read_html(decode_text(source, content_type))
    markup, body = snapshot.render_snapshot(content)
    return ExtractedPage(" ".join(normalise_text(title).split()), body, markup if body else "")


def decode_text(source: bytes, content_type: str = "") -> str:
    """Decode `source` as a browser does, or raise InputError if it is binary."""
    text = decode_page(source, content_type)
    if len(_BINARY.findall(text[:2000])) > 20:
        raise InputError("it is not text, HTML or a PDF")
    return text


def _read_exported_snapshot(html: str) -> ExtractedPage | None:
    """Return `html` unchanged if it is an exported snapshot, which renders to itself; otherwise None."""
    if _SNAPSHOT.match(html) and (tree := parse_html(html).body) and (root := copy_visible_tree(tree)):
        markup, body = snapshot.rerender_snapshot(root)
        if markup == html:
            return ExtractedPage("", body, markup if body else "")
    return None


def _read_html(html: str) -> tuple[str, HtmlNode]:
    document = parse_html(html)
    return document.title or "", find_content(document)


def find_content(document: HTMLTree, *, with_sources: bool = False) -> HtmlNode:
    """Return the tree that the body is rendered from. For `with_sources`, see `copy_visible_tree`."""
    if document.body is None:
        return HtmlNode("body", [*_iter_description_nodes(document)])
    body = copy_visible_tree(document.body, with_sources=with_sources)
    if not body or not _has_text(body):  # hidden until a script runs
        body = copy_visible_tree(document.body, include_hidden=True, with_sources=with_sources)
    content = extract_main_content(body or HtmlNode("body"))
    if len(tokenise_text(" ".join(snapshot.get_raw_text(content).split())[:2000])) < _MIN_CONTENT_TOKENS:
        content = HtmlNode("body", [content, *_iter_description_nodes(document)])
    return content


def _has_text(root: HtmlNode) -> bool:
    return any(
        isinstance(child, str) and child.strip() for node in root.iter_nodes() for child in node.children
    )


def _iter_description_nodes(document: HTMLTree) -> Iterator[HtmlNode]:
    """Yield the metadata description of a script-rendered page, such as a video's."""
    if document.head is None:
        return
    if document.head.query_selector('meta[property^="og:video"]'):
        yield HtmlNode("video", [], {"alt": ""})
    if meta := document.head.query_selector('meta[name="description" i], meta[property="og:description"]'):
        yield HtmlNode("p", [meta.getattr("content") or ""])
