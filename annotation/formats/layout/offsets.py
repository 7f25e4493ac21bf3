"""Find the range of the body that each text node of the page became."""

import re
from collections.abc import Iterator

from resiliparse.parse.html import DOMNode

from annotation.formats.html.snapshot import is_data_table
from annotation.formats.html.tree import HtmlNode, SourceText
from annotation.text.tokens import clean_text


def locate_text_nodes(content: HtmlNode, body: str) -> dict[DOMNode, tuple[int, int]]:
    """Return the [start, end) in `body` of each `SourceText` in `content`, which `body` was rendered from.

    Rendering changes only white space, so the texts are consumed in order and never searched for: a sentence
    that occurs twice cannot be confused with its copy.
    """
    offsets = [match.start() for match in re.finditer(r"\S", body)]
    characters = "".join(body.split())
    ranges: dict[DOMNode, tuple[int, int]] = {}
    position = 0
    for text in _iter_texts(content):
        expected = "".join(clean_text(text).split())
        if not characters.startswith(expected, position):
            return {}
        if expected and isinstance(text, SourceText):
            ranges.setdefault(text.source, (offsets[position], offsets[position + len(expected) - 1] + 1))
        position += len(expected)
    return ranges


def _iter_texts(node: HtmlNode) -> Iterator[str]:
    """Yield the texts under `node` in the order of `snapshot.render_snapshot`."""
    children = node.children
    if node.tag == "table" and is_data_table(node):
        children = [*sorted(node.child_nodes, key=lambda child: child.tag != "caption")]
    for child in children:
        if isinstance(child, str):
            yield child
        else:
            yield from _iter_texts(child)
