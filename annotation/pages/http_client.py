"""All outbound HTTP: single requests to public addresses, limited in size and time.

The socket is opened here, to the IP address that was checked. So DNS rebinding cannot change the address,
proxy variables are ignored, and the caller follows each redirect with another request.
"""

import http.client
import os
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from email.message import Message
from functools import cache
from http.cookiejar import CookieJar
from threading import Timer
from types import SimpleNamespace
from typing import Any, NamedTuple
from urllib.request import Request

import certifi
from requests import RequestException
from requests_hardened.ip_filter import InvalidIPAddress, filter_host
from urllib3 import HTTPHeaderDict, HTTPResponse, Retry, exceptions
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util import Url, parse_url

from annotation.formats.html import limits
from jobs.errors import InputError

USER_AGENT = "Qrelab"
TIMEOUT_SECONDS = 30.0  # for a whole request
PRIVATE_HOSTS = "QRELAB_PRIVATE_HOSTS"
REDIRECT_STATUSES = (301, 302, 303, 307, 308)
THROTTLE_STATUSES = (429, 503)
_DEFAULT_PORTS = {"http": 80, "https": 443}
_NETWORK_ERRORS = (OSError, ValueError, http.client.HTTPException, exceptions.HTTPError)
_HEADERS = {"User-Agent": f"{USER_AGENT} (relevance research)", "Accept-Encoding": "gzip"}
_HEADERS["Connection"] = "close"


class UnreachableError(InputError):
    """The server sent no complete response."""


class RawResponse(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes
    url: str = ""  # after any redirects, where the caller knows it
    parts: tuple[RawResponse, ...] = ()  # the other resources in an MHTML file or a web archive

    @property
    def status_message(self) -> str:
        return f"the server answered {self.status} {http.client.responses.get(self.status, '')}".strip()

    @property
    def retry_after(self) -> float:
        """The Retry-After header in seconds, or 0."""
        with suppress(exceptions.InvalidHeader, ValueError, OverflowError):
            return Retry().parse_retry_after(self.headers.get("Retry-After", "0"))
        return 0

    @property
    def media_type(self) -> str:
        """The Content-Type header without its parameters, or "" if it is missing or malformed."""
        header = Message()
        header["Content-Type"] = content_type = self.headers.get("Content-Type", "")
        return header.get_content_type() if "/" in content_type else ""


def parse_web_url(url: str) -> Url:
    """Return `url` without a fragment, credentials or default port, or raise InputError if not HTTP(S)."""
    with suppress(ValueError):
        parts = parse_url(url.strip())
        if parts.scheme in _DEFAULT_PORTS and parts.host:
            port = None if parts.port == _DEFAULT_PORTS[parts.scheme] else parts.port
            return Url(parts.scheme, None, parts.host, port, parts.path or "/", parts.query)
    raise InputError("the address is not an http or https URL")


def fetch_url(url: str, headers: Mapping[str, str] | None = None, body: bytes | None = None) -> RawResponse:
    """GET `url`, or POST `body` to it, without following redirects.

    Raise InputError if it is private, too large or unreachable.
    """
    target = parse_web_url(url)
    host, port = str(target.host).strip("[]"), target.port or _DEFAULT_PORTS[str(target.scheme)]
    is_https = target.scheme == "https"
    deadline = time.monotonic() + TIMEOUT_SECONDS
    connect = HTTPSConnection if is_https else HTTPConnection
    try:
        with _open_socket(host, port, deadline) as sock, closing(connect(host, port, timeout=None)) as client:
            client.sock = _get_tls_context().wrap_socket(sock, server_hostname=host) if is_https else sock
            method, all_headers = "GET" if body is None else "POST", _HEADERS | dict(headers or {})
            client.request(method, target.request_uri, body, all_headers, preload_content=False)
            with client.getresponse() as stream:
                if (stream.length_remaining or 0) > limits.PAGE_BYTES:
                    raise InputError(limits.TOO_LARGE)
                response = read_limited_response(stream)
        if time.monotonic() >= deadline:
            raise TimeoutError
    except InvalidIPAddress:
        raise InputError(
            f"{target.netloc} is a private address, which only the operator can allow, in {PRIVATE_HOSTS}"
        ) from None
    except _NETWORK_ERRORS as error:
        timed_out = time.monotonic() >= deadline
        timeout_message = f"the server did not finish its response in {TIMEOUT_SECONDS:g} seconds"
        raise UnreachableError(timeout_message if timed_out else _describe_network_error(error)) from error
    return response


def read_limited_response(response: HTTPResponse) -> RawResponse:
    """Read and decompress `response`, or raise InputError if it exceeds `limits.PAGE_BYTES`."""
    content = response.read(limits.PAGE_BYTES + 1)
    # Only a read at the end detects a truncated response.
    if len(content) > limits.PAGE_BYTES or response.read(1):
        raise InputError(limits.TOO_LARGE)
    return RawResponse(response.status, response.headers, content)


@contextmanager
def _open_socket(host: str, port: int, deadline: float) -> Iterator[socket.socket]:
    """Yield a socket that is shut down at `deadline`; a read timeout would not stop a trickling server."""
    allowed = {entry.strip().lower() for entry in os.environ.get(PRIVATE_HOSTS, "").split(",")}
    if allowed.isdisjoint(["*", host, f"{host}:{port}"]):
        host = filter_host(host, port, allow_loopback=False).strip("[]")
    # TLS takes the socket over, so the timer holds a duplicate.
    with socket.create_connection((host, port), TIMEOUT_SECONDS) as sock, sock.dup() as duplicate:
        timer = Timer(deadline - time.monotonic(), _shut_down_socket, [duplicate])
        timer.start()
        try:
            yield sock
        finally:
            timer.cancel()


def _shut_down_socket(sock: socket.socket) -> None:
    with suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


@cache
def _get_tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def _describe_network_error(error: Exception) -> str:
    """Return a fixed message, since the text of `error` may quote request headers that hold an API key."""
    if isinstance(error, socket.gaierror | RequestException):
        return "the host's name was not found"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the server's certificate is not valid ({error.verify_message})"
    if isinstance(error, ConnectionRefusedError):
        return "the server refused the connection"
    if isinstance(error, OSError) and error.strerror:
        return f"the connection failed ({error.strerror})"
    return "the server's response was truncated or malformed"


class RedirectCookieJar:
    """The cookies of one redirect chain, which consent and session gates require. Wraps `CookieJar`."""

    def __init__(self) -> None:
        self._jar = CookieJar()

    def get_headers(self, url: str) -> dict[str, str]:
        """Return the Cookie header for a request to `url`, if any cookie applies."""
        request = Request(parse_web_url(url).url)
        self._jar.add_cookie_header(request)
        return dict(request.header_items())

    def add_response(self, url: str, response: RawResponse) -> None:
        """Store the cookies that `response` sets."""
        headers = Message()
        for value in HTTPHeaderDict(response.headers).getlist("Set-Cookie"):
            headers["Set-Cookie"] = value
        adapter: Any = SimpleNamespace(info=lambda: headers)
        self._jar.extract_cookies(adapter, Request(parse_web_url(url).url))
