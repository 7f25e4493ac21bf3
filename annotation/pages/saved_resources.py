"""The images, stylesheets and fonts that were saved with pages, by URL."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from urllib.parse import quote, unquote

from annotation.formats.assets import MAX_ASSET_BYTES
from annotation.formats.layout.resources import Resource, resolve_url
from annotation.importers.spool import Spool
from annotation.pages.crawler import MAX_REDIRECTS
from annotation.pages.http_client import REDIRECT_STATUSES, RawResponse, parse_web_url
from annotation.pages.responses import find_redirect, is_page_type
from jobs.errors import InputError

ASSET_SUFFIX = re.compile(r"\.(css|png|jpe?g|gif|webp|avif|bmp|ico|svg|woff2?|[ot]tf)$", re.IGNORECASE)
_TRACKING_PARAMETER = re.compile(r"(?:utm_\w+|fbclid|gclid|msclkid|srsltid)=")
# Browsers and engines differ on whether they percent-encode the characters !$'()*,-.:@_~
_OPTIONAL_ESCAPE = re.compile("%(?:2[14789ACDE]|3A|40|5F|7E)")


class SavedResources:
    """An index of what an import has read. A page can load nothing else, from the disk or the network."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._readers: dict[str, Callable[[], RawResponse]] = {}

    def add_file(self, url: str, read: Callable[[], RawResponse]) -> None:
        """Add a file, at the URL from `make_file_url`. It is read only if a page refers to it."""
        self._readers[_get_key(url)] = read

    def add_record(self, url: str, response: RawResponse) -> None:
        """Add a WARC record, if it may be an asset or redirect to one."""
        is_asset = response.status == 200 and not is_page_type(response.media_type)
        is_asset |= response.status == 200 and bool(ASSET_SUFFIX.search(url.partition("?")[0]))
        if (is_asset or response.status in REDIRECT_STATUSES) and len(response.content) <= MAX_ASSET_BYTES:
            self._readers.setdefault(_get_key(url), partial(self._spool.get, self._spool.put(response)))

    def create_loader(self, page: RawResponse) -> Callable[[str], Resource]:
        """Return the `ResourceLoader` of `page`, which prefers the parts of its own MHTML or web archive."""
        parts = {_get_key(part.url): part for part in reversed(page.parts)}

        def load_resource(url: str) -> Resource:
            for _ in range(MAX_REDIRECTS + 1):
                key = _get_key(url)
                read = self._readers.get(key)
                if key.startswith("file:"):  # wget keeps a query in the file's name, and a server ignores it
                    read = read or self._readers.get(key.partition("?")[0])
                if not (response := parts.get(key) or (read and read())):
                    break
                if response.status == 200:
                    # Chrome saves each <style> as a cid: part, whose URLs are relative to the page.
                    base_url = page.url if url.startswith("cid:") else url
                    return Resource(base_url, response.content, response.headers.get("Content-Type", ""))
                url = resolve_url("", find_redirect(url, response))
            raise InputError("it was not saved with the page")

        return load_resource


def make_file_url(input_index: int, name: str) -> str:
    """Return the URL of the file `name` within one of an import's directories or zip files."""
    return f"file://input-{input_index}/{quote(name, errors='replace')}"


def normalise_url(url: str) -> str:
    """Drop the scheme, fragment, trailing slash, tracking parameters and optional escapes; "" if invalid."""
    with suppress(InputError):
        target = parse_web_url(url)
        parameters = [part for part in (target.query or "").split("&") if not _TRACKING_PARAMETER.match(part)]
        resource = f"{str(target.path).rstrip('/')}?{'&'.join(parameters)}"
        return str(target.netloc) + _OPTIONAL_ESCAPE.sub(lambda escape: unquote(escape[0]), resource)
    return ""


def _get_key(url: str) -> str:
    # The scheme stays, or a redirect from http to https would lead to itself.
    return url.partition(":")[0] + normalise_url(url) if url.startswith("http") else unquote(url)
