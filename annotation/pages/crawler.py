"""Fetch pages for a limited time from several hosts concurrently, obeying rate limits and robots.txt."""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from queue import SimpleQueue
from threading import Event, Lock
from typing import Any

from protego import Protego

from annotation.formats.html.extract import ExtractedPage
from annotation.formats.layout.resources import Resource
from annotation.pages import http_client
from annotation.pages.http_client import USER_AGENT, RawResponse, RedirectCookieJar, parse_web_url
from annotation.pages.responses import CapturedPage, attach_layout, extract_response_page, find_redirect
from annotation.text.tokens import normalise_text
from jobs.errors import InputError

MAX_CONCURRENT_HOSTS = 12
DELAY_SECONDS = 1.0  # from a response to the next request on the same host
MAX_WAIT_SECONDS = 120.0
MAX_FAILURES = 3
MAX_REDIRECTS = 8
ASSET_SECONDS = 60.0  # for all assets of one page
_ASSET_CACHE_BYTES = 100_000_000
_ROBOTS_BYTES = 512_000  # RFC 9309 asks crawlers to read 500 KiB
_ASSET_TIMEOUT = "the time limit for assets was reached"

FetchOutcome = ExtractedPage | CapturedPage | str  # the page, or an error message
logger = logging.getLogger(__name__)
_parse_robots = lru_cache(maxsize=64)(Protego.parse)


class _PageDeferred(Exception):
    """The page is deferred to the next round."""


@dataclass
class _HostState:
    # These field names are stored in the arguments of queued jobs.
    robots: str | None = None
    delay: float = 0
    free_at: float = 0
    strikes: int = 0  # consecutive throttled or unanswered requests
    given_up: str = ""  # the reason why the host is no longer requested


class Crawler:
    def __init__(
        self,
        seconds: float,
        host_states: Mapping[str, dict[str, Any]] | None = None,
        *,
        with_layouts: bool = False,
    ) -> None:
        """Run for `seconds`, starting from the previous round's `dump_host_states()`.

        `with_layouts` also fetches each page's assets, and makes its outcome a `CapturedPage`.
        """
        self._with_layouts = with_layouts
        self._deadline = time.time() + seconds
        self._stop = Event()
        self._hosts = {origin: _HostState(**host) for origin, host in (host_states or {}).items()}
        self._locks: dict[str, Lock] = {}
        self._deferred_origins: set[str] = set()
        self._asset_failures = Counter[str]()  # consecutive, by origin
        self._resources: dict[str, Resource | str] = {}  # by URL, since the pages of a site share assets
        self._resource_bytes = 0

    def fetch_pages(self, urls: list[str]) -> Iterator[tuple[str, FetchOutcome]]:
        """Yield each URL with its outcome as it completes, omitting those deferred at the deadline."""
        by_origin: dict[str, list[str]] = defaultdict(list)
        for url in urls:
            try:
                by_origin[_get_origin(url)].append(url)
            except InputError as error:
                yield url, str(error)
        outcomes: SimpleQueue[tuple[str, FetchOutcome] | None] = SimpleQueue()
        with ThreadPoolExecutor(MAX_CONCURRENT_HOSTS) as pool:
            try:
                # The hosts with most URLs determine the total time, so they start first.
                queues = sorted(by_origin.values(), key=len, reverse=True)
                futures = [pool.submit(self._fetch_host, queue, outcomes) for queue in queues]
                for future in futures:
                    future.add_done_callback(lambda _: outcomes.put(None))
                for _ in futures:
                    yield from iter(outcomes.get, None)
                for future in futures:
                    future.result()
            finally:
                self._stop.set()

    def fetch_asset(self, url: str, deadline: float = math.inf) -> RawResponse:
        """Return the 200 response for an image, stylesheet or font, or raise InputError.

        Like a browser, it does not pause between assets, unless robots.txt sets a Crawl-delay. No request
        starts after `deadline`, in `time.time()` seconds.
        """
        for _ in range(MAX_REDIRECTS + 1):
            if time.time() > deadline:
                raise InputError(_ASSET_TIMEOUT)
            self._check_robots(url, may_defer=False)
            response = self._request_asset(url, deadline)
            if response.status == 200:
                return response._replace(url=url)
            if response.status not in http_client.REDIRECT_STATUSES or not (
                url := find_redirect(url, response)
            ):
                raise InputError(response.status_message)
        raise InputError(f"it redirects more than {MAX_REDIRECTS} times")

    def _request_asset(self, url: str, deadline: float) -> RawResponse:
        """GET `url`. Failures are counted apart from pages', so that broken images cost no page."""
        origin = _get_origin(url)
        host = self._hosts[origin]
        with self._locks.setdefault(origin, Lock()):
            while self._asset_failures[origin] < MAX_FAILURES:
                if host.free_at > min(deadline, time.time() + MAX_WAIT_SECONDS):
                    raise InputError(_ASSET_TIMEOUT)
                if self._stop.wait(host.free_at - time.time()):
                    raise _PageDeferred
                try:
                    response = http_client.fetch_url(url)
                except http_client.UnreachableError:
                    self._asset_failures[origin] += 1
                    raise
                finally:
                    host.free_at = time.time() + host.delay
                if response.status not in http_client.THROTTLE_STATUSES:
                    self._asset_failures[origin] = 0
                    return response
                self._asset_failures[origin] += 1
                backoff = DELAY_SECONDS * 3 ** self._asset_failures[origin]
                host.free_at = time.time() + max(
                    min(response.retry_after, MAX_WAIT_SECONDS), host.delay, backoff
                )
                if response.retry_after > MAX_WAIT_SECONDS:
                    self._asset_failures[origin] = MAX_FAILURES
        raise InputError(f"the host throttled or failed {MAX_FAILURES} requests in a row")

    def dump_host_states(self) -> dict[str, dict[str, Any]]:
        """Return the JSON state that the next round needs for rate limits and robots.txt."""
        return {
            origin: asdict(host)
            for origin, host in self._hosts.items()
            if (origin in self._deferred_origins and host != _HostState()) or host.free_at > time.time()
        }

    def _fetch_host(self, urls: list[str], outcomes: SimpleQueue[tuple[str, FetchOutcome] | None]) -> None:
        for url in urls:
            try:
                outcomes.put((url, self._fetch_page(url)))
            except InputError as error:
                outcomes.put((url, normalise_text(str(error))))
            except _PageDeferred:
                self._deferred_origins.add(_get_origin(url))
                return
            except Exception as error:  # one malformed page must not abort the crawl
                logger.exception("Could not read %s", url)
                outcomes.put((url, f"it could not be read ({type(error).__name__})"))

    def _fetch_page(self, url: str) -> ExtractedPage | CapturedPage:
        response = self._follow_redirects(url)
        page = extract_response_page(response)
        if not self._with_layouts:
            return page
        return attach_layout(page, response, partial(self._load_resource, time.time() + ASSET_SECONDS))

    def _load_resource(self, deadline: float, url: str) -> Resource:
        if (outcome := self._resources.get(url)) is None:
            try:
                response = self.fetch_asset(url, deadline)
                outcome = Resource(response.url, response.content, response.headers.get("Content-Type", ""))
                self._resource_bytes += len(response.content)
            except InputError as error:
                outcome = str(error)
            if self._resource_bytes > _ASSET_CACHE_BYTES:
                self._resources, self._resource_bytes = {}, 0
            if outcome != _ASSET_TIMEOUT:
                self._resources[url] = outcome
        if isinstance(outcome, str):
            raise InputError(outcome)
        return outcome

    def _follow_redirects(self, url: str, *, robots: bool = False) -> RawResponse:
        """Return the last response of the redirect chain. A started chain ignores the deadline."""
        cookies = RedirectCookieJar()
        for hop in range(MAX_REDIRECTS + 1):
            if not robots:
                self._check_robots(url, may_defer=not hop)
            headers = cookies.get_headers(url)
            response = self._request_with_retry(url, headers, may_defer=not (hop or robots), pause=not robots)
            response = response._replace(url=url)
            cookies.add_response(url, response)
            # A site without robots.txt may respond with any HTML page, whose refresh is irrelevant.
            if robots and response.status not in http_client.REDIRECT_STATUSES:
                return response
            is_first_cookie = not headers and bool(cookies.get_headers(url))
            if not (url := find_redirect(url, response, is_first_cookie=is_first_cookie)):
                return response
        raise InputError(f"it redirects more than {MAX_REDIRECTS} times")

    def _check_robots(self, url: str, *, may_defer: bool) -> None:
        origin = _get_origin(url)
        host = self._hosts.setdefault(origin, _HostState())
        with self._locks.setdefault(f"{origin}/robots.txt", Lock()):
            if host.robots is None and not host.given_up:
                if may_defer and time.time() > self._deadline:
                    raise _PageDeferred
                self._read_robots(origin, host)
        if host.given_up:
            raise InputError(host.given_up)
        if not _parse_robots(host.robots or "").can_fetch(parse_web_url(url).url, USER_AGENT):
            raise InputError("the site's robots.txt forbids it")

    def _read_robots(self, origin: str, host: _HostState) -> None:
        """Follow RFC 9309: a missing file allows everything, and an unreachable one allows nothing."""
        try:
            response = self._follow_redirects(f"{origin}/robots.txt", robots=True)
        except InputError as error:
            host.given_up = str(error)
            return
        if response.status >= 500:
            host.given_up = f"its robots.txt could not be read: {response.status_message}"
        rules = response.content[:_ROBOTS_BYTES] if response.status == 200 else b""
        host.robots = normalise_text(rules.decode(errors="replace"))
        host.delay = _parse_robots(host.robots).crawl_delay(USER_AGENT) or 0
        if host.delay > MAX_WAIT_SECONDS:
            host.given_up = f"the site's robots.txt asks for {host.delay:g} seconds between pages"

    def _request_with_retry(
        self, url: str, headers: Mapping[str, str], *, may_defer: bool, pause: bool
    ) -> RawResponse:
        """GET `url`, one request at a time per host, retrying while the host throttles."""
        origin = _get_origin(url)
        host = self._hosts.setdefault(origin, _HostState())
        with self._locks.setdefault(origin, Lock()):
            while not host.given_up:
                is_deferred = may_defer and max(time.time(), host.free_at) > self._deadline
                wait = (min(host.free_at, self._deadline) if is_deferred else host.free_at) - time.time()
                if self._stop.wait(wait) or is_deferred:
                    raise _PageDeferred
                try:
                    response = http_client.fetch_url(url, headers)
                except http_client.UnreachableError as error:
                    _record_failure(host, str(error))
                    raise
                finally:
                    host.free_at = time.time() + (max(DELAY_SECONDS, host.delay) if pause else 0)
                if response.status not in http_client.THROTTLE_STATUSES:
                    host.strikes = 0
                    return response
                _record_failure(host, response.status_message)
                if response.retry_after > MAX_WAIT_SECONDS:
                    host.given_up = f"{response.status_message}, and asks for a long wait"
                else:
                    backoff = DELAY_SECONDS * 3**host.strikes
                    host.free_at = time.time() + max(response.retry_after, host.delay, backoff)
        raise InputError(host.given_up)


def _record_failure(host: _HostState, error_message: str) -> None:
    host.strikes += 1
    if host.strikes >= MAX_FAILURES:
        host.given_up = f"the host failed {MAX_FAILURES} times in a row: {error_message}"


def _get_origin(url: str) -> str:
    target = parse_web_url(url)
    return f"{target.scheme}://{target.netloc}"
