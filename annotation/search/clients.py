"""Rate-limited clients for SearXNG and Brave."""

import json
import os
import re
import time
from abc import ABC, abstractmethod
from itertools import zip_longest
from typing import Any
from urllib.parse import urlencode

from annotation.pages import http_client
from annotation.search.responses import EngineResult, parse_response
from jobs.errors import InputError

BRAVE_URL = "https://api.search.brave.com/res/v1/web/search"
BRAVE_KEY = "QRELAB_BRAVE_KEY"
DELAY_SECONDS = 1.0  # between requests
MAX_WAIT_SECONDS = 60.0
MAX_ATTEMPTS = 4
_MAX_PAGES = 10


class SearchClient(ABC):
    name: str
    status_hints: dict[int, str]

    def __init__(self, url: str, language: str) -> None:
        self.url, self.language = url, language
        self.unresponsive: set[str] = set()  # sources of a metasearch engine that did not respond
        self._next_request_at = 0.0

    @abstractmethod
    def _build_request(self, query: str, page: int) -> tuple[dict[str, Any], dict[str, str]]:
        """Return the parameters and headers for the zero-based `page`."""

    def _has_more(self, payload: dict[str, Any]) -> bool:
        return True

    def _find_retry_reason(self, payload: dict[str, Any], page: int) -> str:
        """Return why a well-formed response should be requested again, or ""."""
        return ""

    def _get_wait_seconds(self, response: http_client.RawResponse) -> float:
        return response.retry_after

    def validate_query(self, query: str) -> None:  # noqa: B027
        """Raise InputError for a query that the engine would refuse."""

    def fetch_results(self, query: str, depth: int) -> list[EngineResult]:
        """Return up to `depth` results for `query`, with distinct URLs."""
        results: dict[str, EngineResult] = {}
        for page in range(_MAX_PAGES):
            payload, previous_count = self._fetch_page(query, page), len(results)
            for result in parse_response(payload).results:
                results.setdefault(result.url, result)
            if len(results) >= depth or len(results) == previous_count or not self._has_more(payload):
                break
        return list(results.values())[:depth]

    def wait_for_rate_limit(self) -> None:
        """Sleep until the next request is allowed."""
        time.sleep(max(self._next_request_at - time.monotonic(), 0))

    def _fetch_page(self, query: str, page: int) -> dict[str, Any]:
        parameters, headers = self._build_request(query, page)
        url = f"{self.url}?{urlencode({name: value for name, value in parameters.items() if value != ''})}"
        for attempt in range(MAX_ATTEMPTS):
            self.wait_for_rate_limit()
            wait, hint = 0.0, ""
            try:
                # No redirect is followed, so a key goes nowhere else.
                response = http_client.fetch_url(url, {"Accept": "application/json"} | headers)
                wait, hint = self._get_wait_seconds(response), self.status_hints.get(response.status, "")
                payload = self._parse_payload(response)
                if not (message := self._find_retry_reason(payload, page)):
                    delay = max(DELAY_SECONDS, wait if wait <= MAX_WAIT_SECONDS else 0)
                    self._next_request_at = time.monotonic() + delay
                    return payload
            except http_client.UnreachableError as error:
                message = str(error)
            if wait > MAX_WAIT_SECONDS:
                raise InputError(f"{message}, and asks for a wait of {wait / 60:,.0f} minutes{hint}")
            self._next_request_at = time.monotonic() + max(wait, DELAY_SECONDS * 3**attempt)
        raise InputError(message + hint)

    def _parse_payload(self, response: http_client.RawResponse) -> dict[str, Any]:
        if response.status == 429 or response.status >= 500:
            raise http_client.UnreachableError(response.status_message)
        if response.status in http_client.REDIRECT_STATUSES:
            raise InputError("the address redirects. Give the one that it leads to")
        if response.status != 200:
            raise InputError(response.status_message + self.status_hints.get(response.status, ""))
        try:
            payload = json.loads(response.content)
        except ValueError, RecursionError:
            payload = None
        if not isinstance(payload, dict):
            raise http_client.UnreachableError("the response is not a JSON object")
        return payload


class SearxngClient(SearchClient):
    name = "SearXNG"
    status_hints = {
        403: ". List json under search.formats in the instance's settings.yml",
        429: ". SearXNG's limiter blocks API clients: add this machine's IP address to pass_ip under "
        "[botdetection.ip_lists] in the instance's limiter.toml, or turn off server.limiter in settings.yml",
    }

    def __init__(self, url: str, language: str) -> None:
        base = http_client.parse_web_url(url)._replace(query=None).url.rstrip("/").removesuffix("/search")
        super().__init__(f"{base}/search", language)

    def _build_request(self, query: str, page: int) -> tuple[dict[str, Any], dict[str, str]]:
        return {"q": query, "format": "json", "pageno": page + 1, "language": self.language}, {}

    def _find_retry_reason(self, payload: dict[str, Any], page: int) -> str:
        listed = payload.get("unresponsive_engines")
        entries = listed if isinstance(listed, list) else []
        unresponsive = {str(entry[0])[:40] for entry in entries if isinstance(entry, list) and entry}
        if unresponsive and not page and not payload.get("results"):
            return f"it has no results, since {', '.join(sorted(unresponsive))} did not respond"
        self.unresponsive |= unresponsive
        return ""


class BraveClient(SearchClient):
    name = "Brave"
    status_hints = dict.fromkeys([401, 403, 422], f". Check the language, and the key in {BRAVE_KEY}")

    def __init__(self, url: str, language: str) -> None:
        super().__init__(BRAVE_URL, language)
        self._key = os.environ.get(BRAVE_KEY, "").strip()
        if not re.fullmatch("[!-~]+", self._key):
            raise InputError(f"Brave needs an API key. Set {BRAVE_KEY} where the command or the workers run.")

    def validate_query(self, query: str) -> None:
        if len(query) > 400 or len(query.split()) > 50:
            raise InputError("Brave takes a query of up to 400 characters and 50 words.")

    def _build_request(self, query: str, page: int) -> tuple[dict[str, Any], dict[str, str]]:
        parameters = {"q": query, "count": 20, "offset": page, "search_lang": self.language}
        parameters |= {"text_decorations": "false", "spellcheck": "false"}
        return parameters, {"X-Subscription-Token": self._key}

    def _has_more(self, payload: dict[str, Any]) -> bool:
        query = payload.get("query")
        return isinstance(query, dict) and bool(query.get("more_results_available"))

    def _get_wait_seconds(self, response: http_client.RawResponse) -> float:
        """Return the seconds until every exhausted quota resets. A quota with a limit of 0 is unlimited."""
        values = [response.headers.get(f"X-RateLimit-{key}", "") for key in ("Limit", "Remaining", "Reset")]
        quotas = zip_longest(*(map(int, re.findall("[0-9]{1,12}", value)) for value in values))
        waits = [reset or 0 for limit, remaining, reset in quotas if limit != 0 and remaining == 0]
        return max([response.retry_after, *waits])


CLIENTS: dict[str, type[SearchClient]] = {"searxng": SearxngClient, "brave": BraveClient}
