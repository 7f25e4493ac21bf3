"""Load the images, fonts and stylesheets of one page, within its limits."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urljoin

from annotation.formats.assets import AssetFile, decode_data_url, read_image_or_font
from jobs.errors import InputError

MAX_PAGE_ASSETS = 300
MAX_PAGE_ASSET_BYTES = 50_000_000


class Resource(NamedTuple):
    url: str  # after any redirects
    content: bytes
    content_type: str = ""


ResourceLoader = Callable[[str], Resource]  # takes an absolute URL, and raises InputError if it has none


def resolve_url(base_url: str, reference: str) -> str:
    """Return the absolute URL of `reference` without its fragment, or "" if it is empty or malformed."""
    reference = reference.strip()
    if reference[:5].lower() == "data:":
        return "data:" + reference[5:]
    with suppress(ValueError):
        if reference := reference.partition("#")[0]:
            return urljoin(base_url, reference)
    return ""


class PageAssets:
    """Loads each URL once, and collects the files that the page's markup refers to by digest."""

    def __init__(self, load_resource: ResourceLoader) -> None:
        self._load_resource = load_resource
        self._resources: dict[str, Resource | None] = {}
        self._media: dict[str, AssetFile | None] = {}
        self._request_count = self._byte_count = 0
        self.files: dict[str, AssetFile] = {}

    def load_resource(self, url: str) -> Resource | None:
        """Return the resource at the absolute `url`, or None if it is unavailable or over a limit."""
        if url not in self._resources:
            self._resources[url] = None
            if url and self._request_count < MAX_PAGE_ASSETS and self._byte_count < MAX_PAGE_ASSET_BYTES:
                self._request_count += 1
                with suppress(InputError):
                    is_inline = url.startswith("data:")
                    resource = Resource("", decode_data_url(url)) if is_inline else self._load_resource(url)
                    self._byte_count += len(resource.content)
                    if self._byte_count <= MAX_PAGE_ASSET_BYTES:
                        self._resources[url] = resource
        return self._resources[url]

    def add_media(self, url: str) -> AssetFile | None:
        """Keep and return the image or font at `url`, or return None if there is none."""
        if url not in self._media:
            self._media[url] = None
            if resource := self.load_resource(url):
                with suppress(InputError):
                    self._media[url] = self.add_file(read_image_or_font(resource.content))
        return self._media[url]

    def add_file(self, file: AssetFile) -> AssetFile:
        """Keep and return `file`."""
        return self.files.setdefault(file.digest, file)
