"""Stub web servers on the loopback address, with responses that a test defines."""

import json
import os
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import pytest

from annotation.pages.http_client import PRIVATE_HOSTS

ARTICLE = (
    "<title>Eggs</title><h1>Boiling</h1><p>Lower the <b>egg</b> into water, and boil it for seven minutes."
)


class RecordedRequest(NamedTuple):
    path: str
    parameters: dict
    headers: dict
    at: float
    body: bytes


def build_response(content="", status=200, **headers):
    """Return the bytes of an HTTP response. A dict is sent as JSON."""
    content = json.dumps(content) if isinstance(content, dict) else content
    content = content.encode() if isinstance(content, str) else content
    headers = {"Content_Type": "text/html", "Content_Length": len(content)} | headers
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items() if value is not None]
    return f"HTTP/1.1 {status} Whatever\r\n{''.join(lines)}\r\n".encode() + content


def build_warc_record(url, block, kind="response", extra=""):
    """Return the bytes of a WARC record. `extra` holds further header lines."""
    media = "application/http; msgtype=response" if kind == "response" else "text/html"
    head = f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\nContent-Type: {media}\r\n{extra}"
    return f"{head}Content-Length: {len(block)}\r\n\r\n".encode() + block + b"\r\n\r\n"


def respond_in_sequence(*responses):
    """Return a handler that sends each response once, and then repeats the last."""
    remaining = list(responses)
    return lambda request: remaining.pop(0) if len(remaining) > 1 else remaining[0]


def respond_slowly(first_chunk, repeated_chunk):
    """Return a handler that sends a chunk every 20 ms, for 20 seconds."""

    def iter_chunks(request):
        yield first_chunk
        for _ in range(1000):
            time.sleep(0.02)
            yield repeated_chunk

    return iter_chunks


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        parameters, body = (
            dict(parse_qsl(url.query)),
            self.rfile.read(int(self.headers["Content-Length"] or 0)),
        )
        request = RecordedRequest(url.path, parameters, dict(self.headers), time.monotonic(), body)
        self.server.requests.append(request)
        response = self.server.routes.get(url.path, build_response("Nothing here", 404))
        response = response(request) if callable(response) else response
        with suppress(OSError):
            for chunk in [response] if isinstance(response, bytes) else response:
                self.wfile.write(chunk)

    do_POST = do_GET


class StubServer(ThreadingHTTPServer):
    def __init__(self, routes, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes, self.requests = routes, []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    @property
    def paths(self):
        return [request.path for request in self.requests]


@pytest.fixture
def serve(monkeypatch):
    """A function that starts a StubServer, by default as an allowed private host. Delays are shortened."""
    monkeypatch.setenv(PRIVATE_HOSTS, "")
    monkeypatch.setattr("annotation.pages.crawler.DELAY_SECONDS", 0.001)
    monkeypatch.setattr("annotation.search.clients.DELAY_SECONDS", 0.001)
    servers = []

    def start(routes, *, allowed=True, tls=None):
        servers.append(server := StubServer(routes, tls))
        if allowed:
            monkeypatch.setenv(PRIVATE_HOSTS, f"{os.environ[PRIVATE_HOSTS]},127.0.0.1:{server.server_port}")
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def generate_tag_soup(rng):
    """Return random invalid markup, around text whose length is hard to count."""
    tags = (
        "p div pre table tr td th caption ul ol li dl dt h1 blockquote b i code a br img video form svg math"
    )
    tags += " select option textarea xmp noscript script style iframe nav button sup"
    attributes = [
        "",
        "",
        "",
        ' colspan="2"',
        " href=x onload=x",
        ' alt="a>b\n&amp;"',
        " class=h2",
        " start=x",
    ]
    texts = [
        "egg",
        "Boiled eggs.",
        " ",
        "\n",
        "\r\n",
        "\t",
        "\xa0",
        "\0",
        "&amp;lt;",
        "&#13;",
        "&#x85;",
        "<",
        "]]>",
    ]
    texts += [
        "😀",
        "👩‍👩‍👧",
        "e\u0301",
        "שלום",
        "鸡蛋",
        "\u2003",
        "<!-- c -->",
        "<tr><td>a<td>b",
        "long words " * 9,
    ]
    parts = (
        rng.choice([rng.choice(texts), rng.choice(texts), f"<{tag}{rng.choice(attributes)}>", f"</{tag}>"])
        for tag in rng.choices(rng.sample(tags.split(), 12), k=rng.randint(5, 120))
    )
    return "".join(parts)
