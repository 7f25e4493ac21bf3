"""Rewrite CSS so that it refers only to stored assets. tinycss2 tokenises it as a browser does."""

import re
from collections.abc import Iterator
from email.message import Message
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import tinycss2
from tinycss2.bytes import decode_stylesheet_bytes

from annotation.formats.assets import AssetFile
from annotation.formats.layout.resources import PageAssets, resolve_url

MAX_STYLESHEET_BYTES = 3_000_000
MAX_IMPORT_DEPTH = 5
LINK_ATTRIBUTE = "data-qrelab-href"  # replaces href, so that a link keeps its style and leads nowhere
_EMPTY_URL = "data:,"
_MAX_INLINE_URL_LENGTH = 4000
_INLINE_URL = re.compile(r"data:(?:image|font)/", re.IGNORECASE)
_LEGACY_FONT = re.compile(r"\.(?:eot|svg)(?:[?#]|$)", re.IGNORECASE)
_IMAGE_FUNCTIONS = ("url", "src", "image", "image-set", "-webkit-image-set")  # these take a URL as a string
_BRACKETS = {"{} block": "{}", "[] block": "[]", "() block": "()"}


class _Reference(NamedTuple):
    kind: Literal["stylesheet", "image", "font"]
    url: str


_Part = str | _Reference


class StyleRewriter:
    """Rewrites the CSS of one page, and adds what it refers to to `assets`."""

    def __init__(self, assets: PageAssets) -> None:
        self._assets = assets
        self._stylesheets: dict[str, AssetFile | None] = {}
        self.missing_urls: set[str] = set()  # of stylesheets

    def add_stylesheet(self, url: str, depth: int = 0) -> AssetFile | None:
        """Keep and return the stylesheet at `url`, or return None if there is none, or it imports itself."""
        if url in self._stylesheets:
            return self._stylesheets[url]
        self._stylesheets[url] = None
        resource = self._assets.load_resource(url) if depth <= MAX_IMPORT_DEPTH else None
        header = Message()
        header["Content-Type"] = resource.content_type if resource else ""
        is_error_page = header.get_content_type() == "text/html"
        if resource is None or is_error_page or len(resource.content) > MAX_STYLESHEET_BYTES:
            self.missing_urls.add(url)
            return None
        text, _ = decode_stylesheet_bytes(resource.content, header.get_content_charset())
        css = self.rewrite_css(text, resource.url, depth)
        self._stylesheets[url] = self._assets.add_file(AssetFile("text/css", css.encode(errors="replace")))
        return self._stylesheets[url]

    def rewrite_css(self, css: str, base_url: str, depth: int = 0) -> str:
        """Return a stylesheet or a declaration list in which each URL is a digest, a fragment or inline."""
        if len(css) > MAX_STYLESHEET_BYTES:  # as in single-file HTML, whose data: URLs are quick to tokenise
            css = css if len(re.sub(r";base64,[\w+/=]+", "", css)) <= MAX_STYLESHEET_BYTES else ""
        output: list[str] = []
        has_font = False  # of the formats that a `src` descriptor lists, one is enough
        for part in (_split_shared_css if len(css) > 2000 else _split_css)(css):
            if isinstance(part, str):
                output.append(part)
                has_font = has_font and not {";", "}"} & set(part)
                continue
            is_skipped = part.kind == "font" and (has_font or _LEGACY_FONT.search(part.url))
            url = _EMPTY_URL if is_skipped else self._rewrite_url(part, base_url, depth)
            has_font |= part.kind == "font" and url != _EMPTY_URL
            output.append(f'url("{tinycss2.serializer.serialize_string_value(url)}")')
        return "".join(output)

    def _rewrite_url(self, reference: _Reference, base_url: str, depth: int) -> str:
        kind, url = reference
        if kind == "stylesheet":
            file = self.add_stylesheet(resolve_url(base_url, url), depth=depth + 1)
            return file.digest if file else "data:text/css,"
        if url.startswith("#") or (_INLINE_URL.match(url) and len(url) <= _MAX_INLINE_URL_LENGTH):
            return url
        file = self._assets.add_media(resolve_url(base_url, url))
        fragment = "" if url.startswith("data:") else "".join(url.partition("#")[1:])
        return file.digest + fragment if file else _EMPTY_URL


def _split_css(css: str) -> tuple[_Part, ...]:
    """Return `css` as text and the references between it; nothing if it is nested too deep to read."""
    try:
        return tuple(_iter_parts(tinycss2.parse_component_value_list(css, skip_comments=True), "image"))
    except RecursionError:
        return ()


_split_shared_css = lru_cache(maxsize=32)(_split_css)  # the pages of a site share their stylesheets


def _iter_parts(tokens: list[Any], kind: Literal["image", "font"]) -> Iterator[_Part]:
    plain: list[Any] = []  # tokens that are copied; they are serialised together, to keep them separate
    at_rule = ""
    for previous, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "at-keyword":
            at_rule = token.lower_value
        replacement = _replace_token(token, at_rule, kind)
        if token.type == "ident" and token.lower_value in ("link", "any-link") and previous == ":":
            plain.pop()
            replacement = [f"[{LINK_ATTRIBUTE}]"]
        elif token.type == "ident" and token.lower_value == "iframe" and previous != ".":
            replacement = ["video"]  # see `markup._EMBEDDED_TAGS`
        if replacement is None:
            plain.append(token)
        else:
            yield tinycss2.serialize(plain)
            plain.clear()
            yield from replacement
        if token == ";" or token.type == "{} block":
            at_rule = ""
    yield tinycss2.serialize(plain)


def _replace_token(token: Any, at_rule: str, kind: Literal["image", "font"]) -> list[_Part] | None:
    """Return the parts that replace `token`, or None to copy it."""
    is_url = token.type == "url" or (token.type == "function" and token.lower_name in _IMAGE_FUNCTIONS)
    if at_rule == "import" and (is_url or token.type == "string"):
        return [_Reference("stylesheet", _find_url(token))]
    if is_url and at_rule == "namespace":  # it is only a name, and so is kept as a string
        return [f' "{tinycss2.serializer.serialize_string_value(_find_url(token))}"']
    if is_url:
        return [_Reference(kind, _find_url(token))]
    if token.type == "function":
        return [f"{tinycss2.serialize_identifier(token.name)}(", *_iter_parts(token.arguments, kind), ")"]
    if brackets := _BRACKETS.get(token.type):
        content = token.content
        if brackets == "[]" and content and content[0].type == "ident" and content[0].lower_value == "href":
            return [f"[{LINK_ATTRIBUTE}", *_iter_parts(content[1:], kind), "]"]
        return [brackets[0], *_iter_parts(content, "font" if at_rule == "font-face" else kind), brackets[1]]
    return None


def _find_url(token: Any) -> str:
    """Return the URL of a URL token or string, or the first one among a function's arguments, or ""."""
    if token.type in ("url", "string"):
        return str(token.value).strip()
    return next(filter(None, map(_find_url, token.arguments)), "") if token.type == "function" else ""
