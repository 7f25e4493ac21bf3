import datetime
import gzip
import ipaddress
import json
import random
import ssl
import threading
from itertools import pairwise

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from annotation.pages import crawler, http_client
from annotation.pages.crawler import Crawler
from tests.support.web import ARTICLE, build_response, respond_in_sequence, respond_slowly

BODY = "Boiling\n\nLower the egg into water, and boil it for seven minutes."
PAGE = build_response(ARTICLE)


def fetch_urls(*urls):
    return {
        url: getattr(fetch_outcome, "body", fetch_outcome)
        for url, fetch_outcome in Crawler(20).fetch_pages(list(urls))
    }


def fetch_outcome(server, path="/a"):
    return fetch_urls(server.url + path)[server.url + path]


def make_redirect(to):
    return build_response(status=302, Location=to)


def test_redirects_are_followed_to_another_host_whose_robots_file_is_read_too(serve):
    second = serve({"/caf%C3%A9": PAGE, "/robots.txt": build_response("User-agent: *\nDisallow: /secret")})
    first = serve(
        {
            "/a": make_redirect("b"),
            "/b": make_redirect(second.url + "/café"),
            "/c": make_redirect(second.url + "/secret"),
        }
    )
    assert fetch_outcome(first) == BODY
    assert fetch_outcome(first, "/c") == "the site's robots.txt forbids it"
    assert "/secret" not in second.paths
    assert first.requests[0].headers["User-Agent"].startswith("Qrelab")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "127.1", "2130706433", "[::ffff:127.0.0.1]"])
def test_a_private_address_is_not_reached_however_it_is_written_or_led_to(serve, host):
    private = serve({"/a": PAGE}, allowed=False)
    url = f"http://{host}:{private.server_port}/a"
    redirecting_url = serve({"/a": make_redirect(url)}).url + "/a"
    through_robots = serve({"/robots.txt": make_redirect(url), "/a": PAGE}).url + "/a"
    errors = fetch_urls(url, redirecting_url, through_robots)
    assert ["is a private address" in message for message in errors.values()] == [True] * 3
    assert private.requests == []


def test_a_proxy_of_the_environment_is_never_used(serve, monkeypatch):
    proxy, private = serve({}), serve({"/a": PAGE}, allowed=False)
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, proxy.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert "private address" in fetch_outcome(private)
    assert fetch_outcome(serve({"/a": PAGE})) == BODY
    assert proxy.requests == private.requests == []


@pytest.mark.parametrize(
    ("robots", "expected"),
    [
        (build_response("User-agent: *\nDisallow: /\nUser-agent: qrelab\nAllow: /"), BODY),
        (build_response("\ufeffUser-agent: *\r\nDisallow: /*a$"), "forbids it"),
        (build_response("User-agent: *\nDisallow: /\nAllow: /a"), BODY),
        (build_response(random.Random(0).randbytes(3000)), BODY),
        (build_response(status=403), BODY),
        (build_response(status=500), "robots.txt could not be read"),
        (build_response("User-agent: *\nCrawl-delay: 9000"), "asks for 9000 seconds"),
    ],
    ids=range(7),
)
def test_robots_rules_are_obeyed(serve, robots, expected):
    server = serve({"/robots.txt": robots, "/a": PAGE})
    assert expected in fetch_outcome(server)
    assert ("/a" in server.paths) == (expected == BODY)


INVALID_RESPONSES = {
    "404 Not Found": build_response(ARTICLE, 404),
    "206 Partial Content": build_response(ARTICLE, 206),
    "error page: “Page not found | Shop”": build_response(
        "<title>Page not found | Shop</title><p>Try our search."
    ),
    "error page: “Just a moment...”": build_response(
        "<title>Just a moment...</title><p>Checking your browser"
    ),
    "without JavaScript": build_response(
        "<body><noscript>You need to enable JavaScript to run this app.</noscript>"
    ),
    "has no text": build_response("<script>start()</script>"),
    "but image/png": build_response(b"\x89PNG", Content_Type="image/png"),
    "not text, HTML or a PDF": build_response(random.Random(0).randbytes(5000)),
    "PDF is damaged": build_response(b"%PDF-1.7 and no more", Content_Type="application/pdf"),
    "malformed": b"\x00\x01 not HTTP at all\r\n\r\n",
    "truncated": build_response(ARTICLE, Content_Length=5000),
    "truncated or": build_response(ARTICLE, Content_Encoding="gzip"),
    "was truncated": build_response(b"5\r\n<p>ab\r\n", Content_Length=None, Transfer_Encoding="chunked"),
    "larger than": build_response(Content_Length=10**10),
    "is larger than": build_response(gzip.compress(b" " * 30_000_000, 1), Content_Encoding="gzip"),
    "nested more than": build_response("<div>" * 1000 + "deep"),
    "redirects more than": make_redirect("/a"),
    "not an http or https URL": make_redirect("ftp:nowhere"),
    "malformed address": make_redirect("http://["),
}


@pytest.mark.parametrize("message", INVALID_RESPONSES)
def test_an_invalid_response_gives_an_error_and_no_page(serve, message):
    server = serve({"/a": INVALID_RESPONSES[message], "/b": PAGE})
    bad, good = fetch_urls(server.url + "/a", server.url + "/b").values()
    assert message in bad
    assert good == BODY


def test_a_page_about_an_error_is_no_error_page(serve):
    html = "<title>404 Not Found - HTTP</title>" + "<p>This status says that nothing is there.</p>" * 30
    assert fetch_outcome(serve({"/a": build_response(html)})).startswith("This status")
    assert (
        fetch_outcome(serve({"/a": build_response("<title>Forbidden Planet</title><p>A film.")})) == "A film."
    )


def test_compressed_plain_and_oddly_encoded_pages_are_read(serve):
    routes = {
        "/zip": build_response(gzip.compress(ARTICLE.encode()), Content_Encoding="gzip"),
        "/txt": build_response("a <b>\r\n  c", Content_Type="text/plain"),
        "/koi": build_response("<p>Яйцо".encode("koi8-r"), Content_Type='text/html; charset="KOI8-R"'),
        "/odd": build_response("<p>Œufs à la crème", Content_Type="text/html; charset=base64"),
    }
    server = serve(routes)
    assert [fetch_outcome(server, path) for path in routes] == [BODY, "a <b>\n  c", "Яйцо", "Œufs à la crème"]


@pytest.mark.parametrize(
    "stall",
    [
        respond_slowly(b"", b""),
        respond_slowly(b"HTTP/1.1 200 OK\r\nX: ", b"x"),
        respond_slowly(build_response(ARTICLE, Content_Length=None), b" "),
    ],
    ids=["silence", "headers", "content"],
)
def test_a_server_that_stalls_times_out(serve, monkeypatch, stall):
    monkeypatch.setattr(http_client, "TIMEOUT_SECONDS", 0.4)
    assert fetch_outcome(serve({"/a": stall})) == "the server did not finish its response in 0.4 seconds"


def test_a_throttled_request_is_sent_again_after_the_wait(serve):
    server = serve(
        {
            "/a": respond_in_sequence(
                build_response(status=429, Retry_After=1), build_response(status=503), PAGE
            )
        }
    )
    assert fetch_outcome(server) == BODY
    assert server.requests[2].at - server.requests[1].at >= 0.99


@pytest.mark.parametrize(("wait", "requests"), [(0, crawler.MAX_FAILURES), (86400, 1)])
def test_a_host_that_keeps_throttling_is_skipped(serve, wait, requests):
    server = serve({f"/{n}": build_response(status=429, Retry_After=wait) for n in range(9)})
    errors = fetch_urls(*(f"{server.url}/{n}" for n in range(9)))
    assert ["429 Too Many Requests" in message for message in errors.values()] == [True] * 9
    assert len(server.requests) == 1 + requests


def test_hosts_are_visited_at_the_same_time(serve):
    barrier = threading.Barrier(3, timeout=20)
    servers = [serve({"/a": lambda request: (barrier.wait(), PAGE)[1]}) for _ in range(3)]
    assert list(fetch_urls(*(server.url + "/a" for server in servers)).values()) == [BODY] * 3


def test_a_host_keeps_its_delay_and_its_rules_from_round_to_round(serve):
    server = serve({"/robots.txt": build_response("User-agent: *\nCrawl-delay: 0.15")} | {"/a": PAGE})
    pending, host_states, rounds = {f"{server.url}/a?{n}" for n in range(4)}, {}, 0
    while pending:
        this_round = Crawler(0.1, host_states)
        pending -= {url for url, _ in this_round.fetch_pages(list(pending))}
        host_states, rounds = json.loads(json.dumps(this_round.dump_host_states())), rounds + 1
    assert rounds >= 4
    assert server.paths == ["/robots.txt"] + ["/a"] * 4
    assert min(b.at - a.at for a, b in pairwise(server.requests[1:])) >= 0.149


def test_https_needs_a_trusted_certificate(serve, tmp_path, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, file = serialization.Encoding.PEM, tmp_path / "server.pem"
    file.write_bytes(
        builder.add_extension(names, critical=False).sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(file)
    server = serve({"/a": PAGE, "/slow": respond_slowly(b"HTTP/1.1 200 OK\r\nX: ", b"x")}, tls=tls)
    assert "certificate is not valid" in fetch_outcome(server)
    monkeypatch.setattr(http_client, "_get_tls_context", lambda: ssl.create_default_context(cafile=file))
    assert fetch_outcome(server) == BODY
    monkeypatch.setattr(http_client, "TIMEOUT_SECONDS", 0.4)
    assert "did not finish" in fetch_outcome(server, "/slow")


def make_refresh(content, text="Redirecting...", template="{}"):
    return build_response(template.format(f'<META HTTP-EQUIV="Refresh" content="{content}">') + f"<p>{text}")


LONG_TEXT = "A whole article. " * 50


@pytest.mark.parametrize(
    "stub",
    [
        make_refresh("0;url=/b"),
        make_refresh("5; URL = 'b'", "This page has moved."),
        make_refresh("0.5,b", ""),
        make_refresh("0;URL=/b", template="<noscript>{}</noscript>"),
        make_refresh("0;url=/b", LONG_TEXT),
        build_response("<p>Wait", Refresh="2; url=/b"),
    ],
    ids=range(6),
)
def test_a_refresh_stub_is_followed(serve, stub):
    assert fetch_outcome(serve({"/a": stub, "/b": PAGE})) == BODY


@pytest.mark.parametrize(
    ("content", "text", "template"),
    [
        ("30", "Live scores", "{}"),
        ("10;url=/a", "Live scores", "{}"),
        ("1800;url=/b", "Your account", "{}"),
        ("20;url=/b", LONG_TEXT.strip(), "{}"),
        ("0;url=/b", LONG_TEXT.strip(), "<noscript>{}</noscript>"),
        ("0;url=/b", "Commented out", "<!-- {} -->"),
    ],
    ids=range(6),
)
def test_a_real_page_that_refreshes_is_kept(serve, content, text, template):
    assert fetch_outcome(serve({"/a": make_refresh(content, text, template), "/b": PAGE})) == text


def test_a_refresh_obeys_the_rules_of_a_redirect(serve):
    private = serve({"/a": PAGE}, allowed=False)
    routes = {"/a": make_refresh(f"0;url={private.url}/a"), "/loop": make_refresh("0")}
    server = serve(routes | {"/robots.txt": make_refresh("0;url=/loop")})
    assert "is a private address" in fetch_outcome(server)
    assert fetch_outcome(server, "/loop") == "it redirects more than 8 times"
    assert private.requests == []


def test_cookies_last_for_one_chain_of_redirects_and_keep_to_their_path(serve):
    cookies = "session=1; Path=/\r\nSet-Cookie: consent=yes; Expires=Wed, 01 Jan 2098 00:00:00 GMT; Path=/a"
    server = serve(
        {
            "/a": lambda request: PAGE if "Cookie" in request.headers else make_redirect("/gate"),
            "/gate": build_response(
                status=302, Location="/a", Set_Cookie=cookies + "\r\nSet-Cookie: other=1; Path=/x"
            ),
            "/b": PAGE,
        }
    )
    assert list(fetch_urls(server.url + "/a", server.url + "/b").values()) == [BODY, BODY]
    sent = [request.headers.get("Cookie") for request in server.requests]
    assert sent == [None, None, None, "consent=yes; session=1", None]


def test_a_cookie_is_not_sent_to_another_host(serve, monkeypatch):
    other = serve({"/a": PAGE})
    host = f"localhost:{other.server_port}"
    server = serve({"/a": build_response(status=302, Location=f"http://{host}/a", Set_Cookie="session=1")})
    monkeypatch.setenv(http_client.PRIVATE_HOSTS, f"{host},127.0.0.1:{server.server_port}")
    assert fetch_outcome(server) == BODY
    assert "Cookie" not in other.requests[-1].headers


@pytest.mark.parametrize(
    "stub",
    [
        '<base href="/new/"><meta http-equiv=refresh content="0;url=b">Moved',
        '<meta http-equiv=refresh content=".5;url=/new/b">Moved',
        '<meta http-equiv=refresh content="0;url=/new/b">Moved'.encode("utf-16"),
    ],
    ids=["base", "fraction", "utf-16"],
)
def test_a_refresh_is_parsed_as_a_browser_parses_it(serve, stub):
    assert (
        fetch_outcome(serve({"/a": build_response(stub), "/b": build_response("<p>Other"), "/new/b": PAGE}))
        == BODY
    )


def test_a_short_page_that_sets_a_cookie_and_reloads_is_requested_once_more(serve):
    stub = build_response('<meta http-equiv=refresh content="1"><p>One moment', Set_Cookie="session=1")
    server = serve({"/a": lambda request: PAGE if "Cookie" in request.headers else stub, "/live": stub})
    assert (fetch_outcome(server), fetch_outcome(server, "/live")) == (BODY, "One moment")
    assert server.paths.count("/live") == 2


def test_the_notice_of_a_redirect_by_script_is_no_body(serve):
    server = serve(
        {
            "/a": build_response('<script>location = "/b"</script><p>Redirecting to the new page'),
            "/b": build_response("<p>Redirecting output in Bash takes a > sign."),
        }
    )
    assert fetch_outcome(server) == "it only announces a redirect: “Redirecting to the new page”"
    assert fetch_outcome(server, "/b") == "Redirecting output in Bash takes a > sign."
