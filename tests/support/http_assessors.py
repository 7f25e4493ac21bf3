"""Simulated assessors who send a local server what a browser would, with no time to think."""

import gzip
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import urlencode, urlsplit


class RequestRefused(Exception):
    """The server answered with an error."""


class HttpVisitor:
    """One connection to this machine, with its cookies."""

    def __init__(self, url: str) -> None:
        self.connection = HTTPConnection("127.0.0.1", urlsplit(url).port, timeout=60)
        self.cookies: dict[str, str] = {}
        self.received = 0  # bytes of bodies, as sent

    def send_request(
        self, path: str, body: str | dict[str, object] | None = None, **headers: str
    ) -> tuple[HTTPResponse, str]:
        """A dictionary goes as a form, and a string as JSON."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"Accept-Encoding": "gzip", "Cookie": "; ".join(map("=".join, self.cookies.items()))}
        if isinstance(body, dict):
            body, headers["Content-Type"] = urlencode(body), "application/x-www-form-urlencoded"
        elif body is not None:
            headers["Content-Type"] = "application/json"
        try:
            self.connection.request("GET" if body is None else "POST", path, body and body.encode(), headers)
            response = self.connection.getresponse()
            content = response.read()
        except Exception:
            self.connection.close()
            raise
        self.received += len(content)
        for cookie in response.headers.get_all("Set-Cookie", []):
            name, _, value = cookie.partition(";")[0].partition("=")
            self.cookies[name] = value
        if response.status >= 400:
            raise RequestRefused(f"{response.status} from {path}")
        if response.headers["Content-Encoding"] == "gzip":
            content = gzip.decompress(content)
        return response, content.decode(errors="replace")


class HttpAssessor(HttpVisitor):
    """Joins a Qrelab study by its invite link, and does HITs as the page's script does."""

    def __init__(self, url: str, invite_link: str) -> None:
        super().__init__(url)
        path = urlsplit(invite_link).path
        self.send_request(path)
        response, _ = self.send_request(
            path, {"csrfmiddlewaretoken": self.cookies["csrftoken"], "consent_version": 1}
        )
        self.home = response.headers["Location"]
        self.action: str | None = None
        self.acknowledged: dict[int, list[int]] = {}  # the labels that the server said it had, by judgment
        self.longest_wait = 0.0

    def load_page(self) -> None:
        self._parse_page(self.send_request(self.home)[1])

    def submit_step(self) -> None:
        """Send the form that is on show. After an error it is the same form, so this may be tried again."""
        assert self.action
        pk = int(self.action.split("/")[-3])
        uts, utsb = pk % 5, pk // 5 % 5
        locking = self.action.endswith("/lock/")
        fields: dict[str, object] = {"uts_label": uts, "uts_ms": 1}
        if not locking:
            benefit = "confirmed" if uts == utsb else "revised"
            fields = {"utsb_label": utsb, "benefit": benefit, "highlights": "[[0,40]]"}
            fields |= {"utsb_ms": 1, "benefit_ms": 1, "evidence_ms": 1}
        fields["csrfmiddlewaretoken"] = self.cookies["csrftoken"]
        start_time = time.perf_counter()
        response, page = self.send_request(self.action, fields, X_Stage_Only="1")
        self.longest_wait = max(self.longest_wait, time.perf_counter() - start_time)
        if response.status != 200:
            raise RequestRefused(f"{response.status} from {self.action}")
        self.acknowledged[pk] = [uts] if locking else [uts, utsb]
        self._parse_page(page)

    def complete_hit(self) -> None:
        if self.action is None:
            self.load_page()
        self.submit_step()
        self.submit_step()

    def _parse_page(self, page: str) -> None:
        results = re.search(r'action="([^"]+/(?:lock|finish)/)"', page)
        self.action = results and results[1]


def run_concurrently(hits: Sequence[Callable[[], None]], seconds: float) -> tuple[float, list[float]]:
    """Repeat each function in its own thread. Return calls a second, and each call's duration."""
    start_time = time.perf_counter()

    def repeat(hit: Callable[[], None]) -> list[float]:
        durations = []
        while (start := time.perf_counter()) < start_time + seconds:
            hit()
            durations.append(time.perf_counter() - start)
        return durations

    with ThreadPoolExecutor(len(hits)) as threads:
        times = [durations for thread in threads.map(repeat, hits) for durations in thread]
    return len(times) / (time.perf_counter() - start_time), times
