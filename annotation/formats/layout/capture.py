"""Capture the layout and images of an HTML page whose body has been extracted."""

import re
from html import escape
from typing import NamedTuple

from annotation.formats.assets import AssetFile
from annotation.formats.html.extract import find_content
from annotation.formats.html.parsing import parse_html
from annotation.formats.html.snapshot import render_snapshot
from annotation.formats.html.tree import SourceMedia
from annotation.formats.layout.images import is_image
from annotation.formats.layout.markup import LayoutWriter
from annotation.formats.layout.offsets import locate_text_nodes
from annotation.formats.layout.resources import PageAssets, ResourceLoader
from annotation.text.tokens import clean_text

# The doctype decides whether the browser renders in quirks mode.
_DOCTYPE = re.compile(r"""(?>\s|<!--.*?-->|<\?[^>]*>)*+(<!doctype[\w\s"'/.:+-]{0,300}>)""", re.I | re.S)
_MAX_ALT_LENGTH = 300


class CapturedLayout(NamedTuple):
    html: AssetFile
    snapshot: str  # with an <img> for each image that was kept
    assets: list[AssetFile]
    missing_count: int  # of the images and stylesheets that could not be kept


def capture_layout(html: str, url: str, body: str, load_resource: ResourceLoader) -> CapturedLayout | None:
    """Return the layout of the page `html` at `url`, or None if it shows no part of `body`."""
    document = parse_html(html)
    content = find_content(document, with_sources=True)
    if not (ranges := locate_text_nodes(content, body)):
        return None
    assets = PageAssets(load_resource)
    writer = LayoutWriter(document, url, assets)
    for node in content.iter_nodes():  # these images are loaded before those of menus and footers
        if not (isinstance(node, SourceMedia) and (element := node.source) and is_image(element)):
            continue
        if file := writer.add_image(element):
            node.markup = _render_image(file, node.attributes["alt"], element.getattr("width") or "")
    snapshot, text = render_snapshot(content)
    if text != body or not snapshot:
        return None
    doctype = _DOCTYPE.match(html[:100_000])
    markup = writer.write_document(doctype[1] if doctype else "", ranges)
    page = AssetFile("text/html", markup.encode(errors="replace"))
    return CapturedLayout(page, snapshot, list(assets.files.values()), writer.missing_count)


def _render_image(file: AssetFile, alt: str, width: str) -> str:
    alt = " ".join(clean_text(alt).split())[:_MAX_ALT_LENGTH] or "Image"
    size = f' width="{width}"' if re.fullmatch("[0-9]{1,4}", width) else ""
    return f'<img src="{file.digest}" alt="{escape(alt)}"{size}>'
