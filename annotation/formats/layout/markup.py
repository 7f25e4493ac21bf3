"""Serialise a parsed page as a self-contained HTML document that refers to its assets by digest.

A comment `<!--START END-->` precedes each text node that is part of the body, and gives its range there.
Unlike a wrapper element, a comment changes neither selectors nor layout.
"""

import re
from collections.abc import Mapping
from html import escape

from resiliparse.parse.html import DOMNode, ElementNode, HTMLTree

from annotation.formats.assets import AssetFile
from annotation.formats.html import limits
from annotation.formats.layout.images import LAZY_ATTRIBUTES, is_image, iter_image_urls
from annotation.formats.layout.resources import PageAssets, resolve_url
from annotation.formats.layout.sanitising import CSS_ATTRIBUTES, MATH_TAGS, SVG_TAGS, create_cleaner
from annotation.formats.layout.stylesheets import LINK_ATTRIBUTE, StyleRewriter
from annotation.text.tokens import clean_text, parse_word_set

_OMITTED_TAGS = parse_word_set(
    "script style template title meta link base noframes noembed source track param map datalist desc "
    "annotation annotation-xml foreignobject audio"
)
# Each becomes an empty <video>, which has the same default size and can show nothing from elsewhere.
_EMBEDDED_TAGS = parse_word_set("iframe embed object video canvas")
_RENAMED_TAGS = {"xmp": "pre", "listing": "pre", "plaintext": "pre"} | dict.fromkeys(_EMBEDDED_TAGS, "video")
_VOID_TAGS = parse_word_set("br col hr img input wbr")
_ATTRIBUTE_NAME = re.compile(r"(?!data-qrelab)[a-zA-Z][\w:-]*", re.ASCII)
_REPLACED_ATTRIBUTES = {"src", "poster", "href", "xlink:href", "data-srcset", *LAZY_ATTRIBUTES}
_MAX_HREF_LENGTH = 300


class LayoutWriter:
    def __init__(self, document: HTMLTree, url: str, assets: PageAssets) -> None:
        self._document, self._assets = document, assets
        self._styles = StyleRewriter(assets)
        bases = self._select("base[href]")
        self._base_url = (bases and resolve_url(url, bases[0].getattr("href") or "")) or url
        self._missing_images: set[str] = set()
        self._shown_digests: set[str] = set()
        self._tags: set[str] = set()
        self._style_elements = list(filter(_is_applied, self._select('link[rel~="stylesheet" i], style')))
        # Stylesheets are requested first, since a page that reaches a limit can best spare other assets.
        for element in self._style_elements:
            assets.load_resource(resolve_url(self._base_url, element.getattr("href") or ""))

    @property
    def missing_count(self) -> int:
        """The number of images and stylesheets that could not be kept."""
        return len(self._missing_images) + len(self._styles.missing_urls)

    def add_image(self, image: ElementNode) -> AssetFile | None:
        """Keep and return the file of the <img> element `image`, or return None if it is unavailable."""
        urls = [
            url for reference in iter_image_urls(image) if (url := resolve_url(self._base_url, reference))
        ]
        for url in urls:
            if (file := self._assets.add_media(url)) and file.media_type.startswith("image/"):
                return file
        self._missing_images.update(urls[:1])
        return None

    def write_document(self, doctype: str, ranges: Mapping[DOMNode, tuple[int, int]]) -> str:
        """Return the sanitised document, with a comment for each text node in `ranges`."""
        [root], [body] = self._select(":root"), self._select(":root > body")
        content = self._write_children(body, ranges)
        head = "".join(map(self._write_style_element, self._style_elements))
        cleaner = create_cleaner(self._tags)

        def clean_attributes(element: ElementNode) -> str:  # nh3 reads only fragments
            return cleaner.clean(f"<div{self._write_attributes(element)}>")[len("<div") : -len("></div>")]

        return (
            f"{doctype}<html{clean_attributes(root)}><head>{head}</head>"
            f"<body{clean_attributes(body)}>{cleaner.clean(content)}</body></html>"
        )

    def _select(self, selector: str) -> list[ElementNode]:
        root = self._document.document
        # Iterating the result itself repeats the query for each element.
        return list(root.query_selector_all(selector)[:]) if root else []

    def _write_style_element(self, element: ElementNode) -> str:
        media = element.getattr("media") or "all"
        if "media" in (element.getattr("onload") or ""):  # the idiom that loads a stylesheet asynchronously
            media = "all"
        if element.tag == "style":
            css = self._styles.rewrite_css(element.text or "", self._base_url).replace("</", r"\3c /")
            return f'<style media="{escape(media)}">{css}</style>'
        file = self._styles.add_stylesheet(resolve_url(self._base_url, element.getattr("href") or ""))
        return f'<link rel="stylesheet" media="{escape(media)}" href="{file.digest}">' if file else ""

    def _write_children(self, body: ElementNode, ranges: Mapping[DOMNode, tuple[int, int]]) -> str:
        parts: list[str] = []
        # No recursion: `limits.NESTING` applies only to visible elements.
        stack: list[DOMNode | str | None] = [body.first_child]
        while stack:
            node = stack.pop()
            if node is None or isinstance(node, str):
                parts.append(node or "")
                continue
            stack.append(node.next_sibling)
            if node.tag == "#text":
                text = escape(clean_text(node.text or ""), quote=False)
                parts.append("<!--{} {}-->{}<!---->".format(*ranges[node], text) if node in ranges else text)
            elif isinstance(node, ElementNode) and (tags := self._write_tags(node)):
                parts.append(tags[0])
                stack += [tags[1], None if node.tag in _EMBEDDED_TAGS else node.first_child]
        return "".join(parts)

    def _write_tags(self, element: ElementNode) -> tuple[str, str] | None:
        """Return the start and end tags of `element`, or None to omit it with its content."""
        tag = element.tag or ""
        if tag in _OMITTED_TAGS:
            return None
        # nh3 removes an element that is in the wrong namespace together with its text.
        is_misplaced = (tag in MATH_TAGS) != element.matches("math *")
        is_misplaced |= tag in SVG_TAGS and not element.matches("svg *")
        if tag == "noscript" or is_misplaced or not _ATTRIBUTE_NAME.fullmatch(tag):
            return "", ""
        added: dict[str, str] = {}
        href = element.getattr("href") or element.getattr("xlink:href") or ""
        if is_image(element) and (file := self.add_image(element)):
            tag = "img"
            parent = element.parent_element
            if parent and parent.tag == "noscript" and file.digest in self._shown_digests:
                return None  # the fallback of a lazily loaded image
            self._shown_digests.add(file.digest)
            added["src"] = file.digest
            if any(map(element.hasattr, LAZY_ATTRIBUTES)):
                added["data-qrelab-lazy"] = ""
        elif tag == "a" and element.hasattr("href"):
            added[LINK_ATTRIBUTE] = href[:_MAX_HREF_LENGTH]
        elif tag == "use":
            added["href"] = href
        elif tag == "video" and (poster := self._add_media(element.getattr("poster") or "")):
            added["poster"] = poster.digest
        tag = _RENAMED_TAGS.get(tag, tag)
        self._tags.add(tag)
        start = f"<{tag}{self._write_attributes(element, added)}>"
        # The parser drops a newline that follows <pre>.
        return start + "\n" * (tag == "pre"), "" if tag in _VOID_TAGS else f"</{tag}>"

    def _write_attributes(self, element: ElementNode, added: Mapping[str, str] = {}) -> str:
        attributes = {
            name: element.getattr(name) or ""
            for name in element.attribute_names[: limits.ATTRIBUTES]
            if name not in _REPLACED_ATTRIBUTES and _ATTRIBUTE_NAME.fullmatch(name)
        }
        for name, value in attributes.items():
            if name.lower() in CSS_ATTRIBUTES and "(" in value:  # no URL can be written without one
                attributes[name] = self._styles.rewrite_css(value, self._base_url)
        if background := self._add_media(attributes.get("background", "")):
            attributes["style"] = f"background-image:url({background.digest});{attributes.get('style', '')}"
        return "".join(f' {name}="{escape(value)}"' for name, value in {**attributes, **added}.items())

    def _add_media(self, reference: str) -> AssetFile | None:
        return self._assets.add_media(resolve_url(self._base_url, reference))


def _is_applied(element: ElementNode) -> bool:
    """Return whether a browser applies this <link> or <style> on a screen."""
    if element.tag == "link" and (element.hasattr("disabled") or not element.getattr("href")):
        return False
    is_print = (element.getattr("media") or "").strip().lower() == "print" and not element.hasattr("onload")
    is_css = (element.getattr("type") or "text/css").lower().startswith("text/css")
    return is_css and not is_print and "alternate" not in (element.getattr("rel") or "").lower()
