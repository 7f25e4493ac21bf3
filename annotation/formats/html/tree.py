"""A tree of the visible elements of an HTML document."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Self

from resiliparse.parse.html import DOMNode, ElementNode, TextNode

from annotation.formats.html import limits
from annotation.text.tokens import parse_word_set
from jobs.errors import InputError

_INVISIBLE_TAGS = parse_word_set(
    "script style template title head meta link base svg annotation annotation-xml "
    "select datalist input textarea source track map noframes noembed rp rt"
)
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_HIDING_CLASSES = parse_word_set(
    "sr-only visually-hidden visuallyhidden screen-reader-text headerlink mw-editsection"
)
_MEDIA_TAGS = parse_word_set("img video audio iframe embed object canvas lite-youtube amp-youtube")
_TEXT_IMAGE_CLASSES = re.compile(r"\b(?:math|latex|emoji)\b")  # images whose alt text is the content
# These match lower-case text. With a literal at the start of each branch, `re` skips all other characters.
_VIDEO = re.compile(r"youtu|vimeo|dailymotion|video|player|brightcove|wistia|twitch|bilibili|\.mp4")
_PLAYER = re.compile(
    r"video[-_]?(?:player|embed|object|container)|youtube[-_]?player|embed[-_]youtube|jwplayer|data-video-?id"
)
_NOT_CONTENT = re.compile(
    r"doubleclick|googletag|adserv|/ads?/|/plugins/like|avatar|icon(?<!\wicon)s?\b|spacer"
)
_TINY_SIZE = re.compile("[0-3]?[0-9](?:px)?")


class HtmlNode:
    """An element. Its `children` never change, and `child_nodes` has those that are not text."""

    __slots__ = ("attributes", "child_nodes", "children", "tag")

    def __init__(
        self, tag: str, children: Sequence[HtmlNode | str] = (), attributes: dict[str, str] | None = None
    ) -> None:
        self.tag, self.children = tag, children
        self.attributes = {} if attributes is None else attributes
        self.child_nodes = [child for child in children if not isinstance(child, str)]

    def iter_nodes(self) -> Iterator[HtmlNode]:
        """Yield this node and its descendants in document order."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack += node.child_nodes[::-1]


class SourceText(str):
    """Text that knows the DOM node that it was copied from."""

    source: DOMNode

    def __new__(cls, source: DOMNode) -> Self:
        text = super().__new__(cls, source.text or "")
        text.source = source
        return text


class SourceMedia(HtmlNode):
    """A media node that knows its element."""

    def __init__(self, media: HtmlNode, source: ElementNode) -> None:
        super().__init__(media.tag, (), media.attributes)
        self.source = source
        self.markup = ""  # if set, it is rendered instead of the placeholder


def copy_visible_tree(
    root: ElementNode, *, include_hidden: bool = False, with_sources: bool = False
) -> HtmlNode | None:
    """Copy `root`, or return None if hidden. Media become empty image, video, audio or embed nodes.

    `with_sources` copies text as `SourceText` and media as `SourceMedia`.
    """

    def copy_element(element: ElementNode, depth: int) -> HtmlNode | None:
        if depth > limits.NESTING:
            raise InputError(limits.TOO_DEEP)
        tag = element.tag or ""
        if tag in _INVISIBLE_TAGS:
            return None
        attributes = {
            name: element.getattr(name) or "" for name in element.attribute_names[: limits.ATTRIBUTES]
        }
        if not include_hidden and _is_hidden(tag, attributes):
            return None
        if tag in _MEDIA_TAGS:
            if (
                tag == "img"
                and attributes.get("alt")
                and _TEXT_IMAGE_CLASSES.search(attributes.get("class", ""))
            ):
                return HtmlNode("span", [attributes["alt"]])
            media = _make_media_node(tag, attributes)
            return SourceMedia(media, element) if media and with_sources else media
        children: list[HtmlNode | str] = []
        child = None
        if with_sources or element.child_element_count or len(element.child_nodes) > 1:
            child = element.first_child  # `element.child_nodes` takes quadratic time
        elif text := element.text:  # faster than creating a Python object for the one text node
            children.append(text)
        while child is not None:
            if type(child) is TextNode:
                children.append(SourceText(child) if with_sources else child.text or "")
            elif type(child) is ElementNode and (copy := copy_element(child, depth + 1)):
                children.append(copy)
            child = child.next_sibling
        node = HtmlNode(tag, children, attributes)
        if tag in ("div", "figure") and _is_player_placeholder(node):
            return HtmlNode(tag, [HtmlNode("video", (), {"alt": ""}), *children], attributes)
        return node

    return copy_element(root, 0)


def _is_player_placeholder(node: HtmlNode) -> bool:
    """Return whether a script would have inserted a video into `node`."""
    attributes = node.attributes
    hints = " ".join([*attributes, attributes.get("class", ""), attributes.get("itemtype", "")])
    return bool(_PLAYER.search(hints.lower())) and all(part.tag != "video" for part in node.iter_nodes())


def _is_hidden(tag: str, attributes: dict[str, str]) -> bool:
    return (
        attributes.get("hidden", "until-found") != "until-found"
        or (tag == "dialog" and "open" not in attributes)
        or ("style" in attributes and bool(_HIDING_STYLE.search(attributes["style"])))
        or ("class" in attributes and not _HIDING_CLASSES.isdisjoint(attributes["class"].split()))
    )


def _make_media_node(tag: str, attributes: dict[str, str]) -> HtmlNode | None:
    hints = " ".join(
        [value[:300] for name, value in attributes.items() if name not in ("alt", "title")]
    ).lower()
    is_tiny = _TINY_SIZE.fullmatch(attributes.get("width", "")) or _TINY_SIZE.fullmatch(
        attributes.get("height", "")
    )
    if tag in ("video", "audio"):
        kind = tag
    elif tag not in ("img", "canvas") and _VIDEO.search(f"{tag} {hints}"):
        kind = "video"
    elif is_tiny or _NOT_CONTENT.search(hints):
        return None
    else:
        kind = "image" if tag in ("img", "canvas") else "embed"
    return HtmlNode(kind, [], {"alt": attributes.get("alt") or attributes.get("title", "")})
