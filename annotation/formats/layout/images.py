"""Choose the file of an <img> element, as a browser that had run the page's lazy loader would."""

import re
from collections.abc import Iterator

from resiliparse.parse.html import ElementNode

LAZY_ATTRIBUTES = ("data-src", "data-lazy-src", "data-original", "data-lazy")
_CANDIDATE = re.compile(r"[\s,]*+(\S*[^\s,])(?:,+|\s++(?:([0-9]{1,5})w)?[^,]*+|$)")
_PREFERRED_WIDTH = 1200  # in pixels
_PIXEL_SIZES = ("0", "1", "0px", "1px")


def is_image(element: ElementNode) -> bool:
    """Return whether `element` is an <img>, or an <object> or <embed> that shows an image, often an SVG."""
    is_embedded = element.tag in ("object", "embed") and (element.getattr("type") or "").startswith("image/")
    return is_embedded or element.tag == "img"


def iter_image_urls(image: ElementNode) -> Iterator[str]:
    """Yield the relative URLs of `image`, best first. An archive may hold only the one that was shown."""
    if image.getattr("width") in _PIXEL_SIZES and image.getattr("height") in _PIXEL_SIZES:
        return  # a tracking pixel
    yield from (image.getattr(name) or "" for name in LAZY_ATTRIBUTES)
    source = image.getattr("src") or image.getattr("data") or ""
    parent = image.parent_element
    sources = parent.query_selector_all("source")[:] if parent and parent.tag == "picture" else []
    alternatives = [
        url
        for element in [image, *sources]
        for name in ("data-srcset", "data-lazy-srcset", "srcset")
        for url in _parse_srcset(element.getattr(name) or "")
    ]
    is_placeholder = source.startswith("data:")
    yield from [*alternatives, source] if is_placeholder else [source, *alternatives]


def _parse_srcset(srcset: str) -> list[str]:
    candidates = _CANDIDATE.findall(srcset[:5000])
    return [url for url, _ in sorted(candidates, key=lambda pair: abs(int(pair[1] or 0) - _PREFERRED_WIDTH))]
