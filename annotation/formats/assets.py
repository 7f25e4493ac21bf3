"""Identify images and fonts by their content, since file names and Content-Type headers are unreliable."""

import hashlib
import re
from base64 import b64decode
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from urllib.parse import unquote_to_bytes

lazy from PIL import Image

from jobs.errors import InputError

MAX_ASSET_BYTES = 10_000_000
MAX_IMAGE_PIXELS = 50_000_000
_IMAGE_FORMATS = ["PNG", "JPEG", "GIF", "WEBP", "AVIF", "BMP", "ICO"]
_SVG = re.compile(
    rb"(?:\xef\xbb\xbf)?(?>\s*+(?:<!--.*?-->|<[?!][^>\[]*+(?:\[.*?\]\s*+)?>))*+\s*+<svg\b", re.S
)
_FONT_TYPES = {b"wOFF": "font/woff", b"wOF2": "font/woff2", b"OTTO": "font/otf", b"\0\1\0\0": "font/ttf"}


@dataclass(frozen=True)
class AssetFile:
    media_type: str
    content: bytes

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the content, in hexadecimal."""
        return hashlib.sha256(self.content).hexdigest()


def read_image(content: bytes) -> AssetFile:
    """Return `content` with its media type, or raise InputError unless it is an image that browsers show."""
    if len(content) > MAX_ASSET_BYTES:
        raise InputError(f"the image is larger than {MAX_ASSET_BYTES // 10**6} MB")
    if _SVG.match(content[:10_000]):
        return AssetFile("image/svg+xml", content)
    too_large = f"the image has more than {MAX_IMAGE_PIXELS // 10**6} million pixels"
    try:
        image = Image.open(BytesIO(content), formats=_IMAGE_FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError("it is not a PNG, JPEG, GIF, WebP, AVIF, BMP, ICO or SVG image") from error
    if image.width * image.height > MAX_IMAGE_PIXELS:
        raise InputError(too_large)
    return AssetFile("image/jpeg" if image.format == "MPO" else Image.MIME[str(image.format)], content)


def read_image_or_font(content: bytes) -> AssetFile:
    """Like `read_image`, but also accept a web font."""
    if (font_type := _FONT_TYPES.get(content[:4])) and len(content) <= MAX_ASSET_BYTES:
        return AssetFile(font_type, content)
    return read_image(content)


def decode_data_url(url: str) -> bytes:
    """Return the content of a `data:` URL, or raise InputError if its Base64 is invalid."""
    header, _, data = url.partition(",")
    content = unquote_to_bytes(data)
    try:
        return b64decode(content + b"==") if header.strip().lower().endswith("base64") else content
    except ValueError as error:
        raise InputError("the data: URL is not valid Base64") from error
