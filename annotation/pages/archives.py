"""Read saved pages from single files, directories, zip files and WARC files."""

import email
import gzip
import io
import plistlib
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from fastwarc.warc import WarcRecord

from annotation.formats.errors import format_count
from annotation.formats.files import check_unpacked_size
from annotation.formats.html import limits
from annotation.formats.limits import MAX_FILE_BYTES
from annotation.pages import warc
from annotation.pages.http_client import RawResponse
from annotation.pages.responses import is_page_type
from annotation.pages.saved_resources import ASSET_SUFFIX, SavedResources, make_file_url
from jobs.errors import InputError

_WARC = re.compile(r"\.warc(\.(gz|lz4|zst))?$", re.IGNORECASE)
_PAGE_SUFFIX = re.compile(r"\.(x?html?|mht(ml)?|webarchive|pdf|txt)$", re.IGNORECASE)
# The target URIs of records that wget, Heritrix and Browsertrix write about the crawl itself.
_CRAWLER_LOG_PREFIXES = ("metadata:", "dns:", "urn:pageinfo:")
_READ_ERRORS = (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError)
_Opener = Callable[[], IO[bytes]]


class SavedPage(NamedTuple):
    location: str  # for messages
    ids: list[str]  # candidate document ids, most likely first
    url: str  # of a WARC record; "" for a file, whose content may declare one
    read: Callable[[], RawResponse]  # valid only until the next page is yielded
    is_asset: bool = False  # an image, stylesheet or font, which needs no document


class ArchiveReader:
    """Yields saved pages, and counts what it reads and what it leaves out."""

    def __init__(self, open_files: ExitStack, resources: SavedResources | None) -> None:
        """Add all that may be an asset to `resources`, which can read it until `open_files` is closed."""
        self._open_files, self._resources = open_files, resources
        self._input_count = self._asset_record_count = 0
        self._file_count = self._warc_count = self._record_count = self._ignored_count = 0
        self._other_records = Counter[str]()

    def read_pages(self, path: Path) -> Iterator[SavedPage]:
        """Yield the pages in `path`, or raise InputError if it is missing, damaged or has none."""
        count_before = self._file_count + self._record_count + self._asset_record_count
        self._input_count += 1
        if path.is_dir():
            yield from self._read_files(_list_files(path, path))
        elif not path.is_file():
            raise InputError(f"{path}: there is no such file or directory.")
        elif path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path.name}: the file is larger than {MAX_FILE_BYTES // 10**9} GB.")
        elif path.suffix.lower() in (".zip", ".wacz"):
            yield from self._read_zip(path)
        else:
            for name, open_stream in _list_files(path.with_name(f"{path.stem}_files"), path.parent):
                self._add_resource(name, open_stream)
            yield from self._read_file(path.name, partial(io.FileIO, path))
        if self._file_count + self._record_count + self._asset_record_count == count_before:
            raise InputError(f"{path.resolve().name}: it holds no pages.")

    def describe(self) -> list[str]:
        """Return one note on what was read, and one on each kind of input that was left out."""
        sources = [format_count(self._file_count, "file")] if self._file_count else []
        if self._warc_count:
            warc_files = format_count(self._warc_count, "WARC file")
            assets = f" and {format_count(self._asset_record_count, 'asset')}" * bool(
                self._asset_record_count
            )
            sources.append(f"{format_count(self._record_count, 'page')}{assets} in {warc_files}")
        notes = [f"Read {' and '.join(sources)}."]
        if self._other_records:
            types = ", ".join(f"{count:,} {name}" for name, count in self._other_records.most_common())
            notes.append(f"Left out WARC records that hold no page: {types}.")
        if self._ignored_count:
            ignored = format_count(self._ignored_count, "file")
            notes.append(f"Left out as hidden or in a *_files directory: {ignored}.")
        return notes

    def _read_files(self, files: Iterable[tuple[str, _Opener]]) -> Iterator[SavedPage]:
        for name, open_stream in files:
            self._add_resource(name, open_stream)
            if not self._ignore_file(name):
                yield from self._read_file(name, open_stream)

    def _add_resource(self, name: str, open_stream: _Opener) -> None:
        if self._resources and not _is_hidden(name):
            url = make_file_url(self._input_count, name)
            self._resources.add_file(url, partial(_read_saved_file, name, open_stream, url))

    def _ignore_file(self, name: str) -> bool:
        """Count and ignore hidden files, and the images and frames that a browser saves beside a page."""
        is_ignored = _is_hidden(name) or any(
            directory.endswith("_files") for directory in name.split("/")[:-1]
        )
        self._ignored_count += is_ignored
        return is_ignored

    def _read_zip(self, path: Path) -> Iterator[SavedPage]:
        try:
            archive = self._open_files.enter_context(zipfile.ZipFile(path))
            members = sorted(archive.infolist(), key=lambda member: member.filename)
            unpacked = sum(member.file_size for member in members)
            check_unpacked_size(path.name, unpacked, path.stat().st_size, MAX_FILE_BYTES)
            if path.suffix.lower() == ".wacz":  # its other members are indexes
                members = [member for member in members if _WARC.search(member.filename)]
            files = (member for member in members if not member.is_dir())
            yield from self._read_files((file.filename, partial(archive.open, file)) for file in files)
        except _READ_ERRORS as error:
            raise InputError(f"{path.name}: this zip file is damaged or needs a password.") from error

    def _read_file(self, name: str, open_stream: _Opener) -> Iterator[SavedPage]:
        if _WARC.search(name):
            yield from self._read_warc(name, open_stream)
            return
        self._file_count += 1
        parts = name.removesuffix(".gz").split("/")
        tails = ["/".join(parts[start:]) for start in range(len(parts))]
        ids = [name, *(form for tail in tails for form in (tail, _PAGE_SUFFIX.sub("", tail)))]
        read = partial(_read_saved_file, name, open_stream, make_file_url(self._input_count, name))
        is_asset = bool(ASSET_SUFFIX.search(name.partition("?")[0]))
        yield SavedPage(name, ids, "", read, is_asset)

    def _read_warc(self, name: str, open_stream: _Opener) -> Iterator[SavedPage]:
        self._warc_count += 1
        page_count, is_readable = 0, False
        cause = "it has no response or resource record of a page"
        try:
            for record in warc.read_records(open_stream):
                if record.record_type not in warc.PAGE_TYPES:
                    self._other_records[str(record.record_type)] += 1
                    continue
                url = (record.headers.get("WARC-Target-URI") or "").strip("<>")
                ids = [doc_id] if (doc_id := warc.get_doc_id(record)) else []
                if not ids and url.startswith(_CRAWLER_LOG_PREFIXES):
                    self._other_records["crawler log"] += 1
                    continue
                read: Callable[[], RawResponse] = partial(_read_record, record, url)
                is_asset = False
                # A record can be read only once, so its outcome is replayed.
                if not is_readable or self._resources:
                    try:
                        response = read()
                    except InputError as error:
                        read, cause = partial(_replay_outcome, error), f"in the last, {error}"
                    else:
                        read, is_readable = partial(_replay_outcome, response), True
                        is_asset = not is_page_type(response.media_type)
                        if self._resources:
                            self._resources.add_record(url, response)
                page_count += not is_asset
                self._asset_record_count += is_asset
                yield SavedPage(f"{name}, page {page_count}", ids, url, read, is_asset)
        except _READ_ERRORS as error:
            location = f"{name}, after page {page_count}"
            raise InputError(f"{location}: this is not a WARC file, or it is damaged.") from error
        if not is_readable:
            raise InputError(f"{name}: no record in it can be read as a page: {cause}.")
        self._record_count += page_count


def _list_files(directory: Path, root: Path) -> Iterator[tuple[str, _Opener]]:
    """Yield the files under `directory`, if it exists, by their paths relative to `root`."""
    for file in sorted(directory.rglob("*")):
        if file.is_file():
            yield file.relative_to(root).as_posix(), partial(io.FileIO, file)


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in name.split("/"))


def _read_record(record: WarcRecord, url: str) -> RawResponse:
    return warc.read_response(record)._replace(url=url)


def _replay_outcome(outcome: RawResponse | InputError) -> RawResponse:
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


def _read_saved_file(name: str, open_stream: _Opener, url: str) -> RawResponse:
    try:
        with open_stream() as stream:
            source = gzip.GzipFile(fileobj=stream) if name.endswith(".gz") else stream
            content = source.read(limits.PAGE_BYTES + 1)
    except _READ_ERRORS as error:
        raise InputError("the saved copy is damaged") from error
    if len(content) > limits.PAGE_BYTES:
        raise InputError(limits.TOO_LARGE)
    suffix = Path(name.removesuffix(".gz")).suffix.lower()
    if suffix in (".mht", ".mhtml"):
        return _read_mhtml(content)
    if suffix == ".webarchive":
        return _read_webarchive(content)
    return RawResponse(200, {"Content-Type": "text/plain"} if suffix == ".txt" else {}, content, url)


def _read_mhtml(content: bytes) -> RawResponse:
    """Return a page that Chrome or Edge saved as a single file."""
    parts = []
    for part in email.message_from_bytes(content).walk():
        if isinstance(payload := part.get_payload(decode=True), bytes):
            headers = {name: str(part.get(name, "")) for name in ("Content-Type", "Content-Location")}
            content_id = str(part.get("Content-ID", "")).strip("<>")
            url = re.sub(r"\r?\n\s*", "", headers["Content-Location"]) or f"cid:{content_id}"
            parts.append(RawResponse(200, headers, payload, url))
    for page in parts:
        if page.media_type == "text/html":
            return page._replace(parts=tuple(part for part in parts if part is not page))
    raise InputError("the MHTML file has no HTML part")


def _read_webarchive(content: bytes) -> RawResponse:
    """Return a page that Safari saved."""

    def read_resource(resource: dict[str, Any]) -> RawResponse:
        url, charset = str(resource["WebResourceURL"]), resource.get("WebResourceTextEncodingName", "")
        headers = {
            "Content-Type": f"{resource['WebResourceMIMEType']}; charset={charset}",
            "Content-Location": url,
        }
        return RawResponse(200, headers, b"" + resource["WebResourceData"], url)

    try:
        archive = plistlib.loads(content, fmt=plistlib.FMT_BINARY)
        parts = tuple(map(read_resource, archive.get("WebSubresources", [])))
        return read_resource(archive["WebMainResource"])._replace(parts=parts)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError("the web archive is damaged") from error
