"""Read the HTTP responses in a WARC file, including the malformed ones of ClueWeb and common crawlers."""

import gzip
import http.client
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from types import SimpleNamespace
from typing import IO, Any

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType
from urllib3 import HTTPHeaderDict, HTTPResponse, exceptions

from annotation.formats.html import limits
from annotation.pages import http_client
from jobs.errors import InputError

PAGE_TYPES = (WarcRecordType.response, WarcRecordType.resource)
_GZIP_MAGIC = b"\x1f\x8b"
_STATUS_LINE = re.compile(rb"HTTP/[0-9](?:\.[0-9])? +([0-9]{3})[^\n]*\n")
_CHUNK_SIZE = re.compile(rb"[0-9a-fA-F]{1,8} *(?:;[^\r\n]*)?\r\n")
_MARKUP = re.compile(rb"(?:\xef\xbb\xbf)?\s*<")


def read_records(open_stream: Callable[[], IO[bytes]]) -> Iterator[WarcRecord]:
    """Yield every record, each readable until the next is taken. Raise OSError or EOFError for damage."""
    with open_stream() as stream:
        is_gzip = stream.read(2) == _GZIP_MAGIC
        stream.seek(0)
        first = next(ArchiveIterator(stream, parse_http=False), None)
        # ClueWeb09 ends its lines with a bare LF. Quirks mode reads that, but also skips damage silently.
        quirks_mode = first is not None and first.record_type == WarcRecordType.unknown
    with open_stream() as stream:
        # Unlike FastWARC's decompressor, Python's raises for a truncated file in quirks mode too.
        source: Any = gzip.GzipFile(fileobj=stream) if is_gzip else stream
        for record in ArchiveIterator(source, parse_http=False, quirks_mode=quirks_mode):
            if record.record_type == WarcRecordType.unknown and not (quirks_mode or record.content_length):
                raise OSError("A record's header is malformed.")
            yield record


def get_doc_id(record: WarcRecord) -> str:
    """Return the record's TREC or ClueWeb22 id, or ""."""
    return record.headers.get("WARC-TREC-ID") or record.headers.get("ClueWeb22-ID") or ""


def read_response(record: WarcRecord) -> http_client.RawResponse:
    """Read a record of one of `PAGE_TYPES`, or raise InputError with the cause.

    FastWARC can parse HTTP too, but then one malformed response ends the whole archive.
    """
    if record.content_length > limits.PAGE_BYTES:
        raise InputError(limits.TOO_LARGE)
    content = record.reader.read()
    if "WARC-Truncated" in record.headers or len(content) < record.content_length:
        raise InputError("the saved copy is cut short")
    if record.headers.status_line == "WARC/0.18":  # a Content-Length in ClueWeb09 can overrun its record
        content = content.partition(b"\nWARC/0.18\n")[0]
    content_type = record.headers.get("Content-Type") or ""
    is_http = record.record_type == WarcRecordType.response
    if is_http and _STATUS_LINE.match(content):
        return _parse_response(content)
    if "ClueWeb22-ID" in record.headers:  # bare HTML in UTF-8, whatever its <meta> declares
        content_type = "text/html; charset=utf-8"
    elif is_http and content_type.startswith("application/http"):
        if not _MARKUP.match(content):
            raise InputError("the record holds neither an HTTP response nor HTML")
        content_type = ""
    return http_client.RawResponse(200, {"Content-Type": content_type}, content)


def _parse_response(recorded: bytes) -> http_client.RawResponse:
    """Archives often keep the headers of content that they store decoded, so each header is only a hint."""
    stream, status = BytesIO(recorded), 0
    try:
        while status < 200:  # skips interim responses, such as 100 and 103
            if not (status_line := _STATUS_LINE.match(stream.readline())):
                raise http.client.BadStatusLine("")
            status, headers = int(status_line[1]), HTTPHeaderDict(http.client.parse_headers(stream).items())
        content = stream.read()
        if "chunked" in headers.get("Transfer-Encoding", "").lower() and _CHUNK_SIZE.match(content):
            content = _join_chunks(content)
    except (http.client.HTTPException, ValueError) as error:
        raise InputError("the stored HTTP response is truncated or malformed") from error
    return http_client.RawResponse(status, headers, _decompress(content, headers.get("Content-Encoding", "")))


def _join_chunks(content: bytes) -> bytes:
    recorded = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + content
    socket: Any = SimpleNamespace(makefile=lambda mode: BytesIO(recorded))
    response = http.client.HTTPResponse(socket)
    response.begin()
    return response.read()


def _decompress(content: bytes, content_encoding: str) -> bytes:
    if content.startswith(_GZIP_MAGIC):  # urllib3 would accept a truncated stream
        decompressor = zlib.decompressobj(wbits=31)
        with suppress(zlib.error):
            content = decompressor.decompress(content, limits.PAGE_BYTES)
        if not decompressor.eof:
            is_too_large = len(content) >= limits.PAGE_BYTES
            raise InputError(limits.TOO_LARGE if is_too_large else "the stored gzip content is damaged")
        return content
    with suppress(exceptions.DecodeError):
        response = HTTPResponse(
            BytesIO(content), {"Content-Encoding": content_encoding}, preload_content=False
        )
        return http_client.read_limited_response(response).content
    return content
