"""Send search requests to an engine, with the credentials that the operator configured for its address."""

import json
import os
import re
import time
from base64 import b64encode
from contextlib import suppress
from typing import Any

from annotation.pages import http_client
from annotation.search import clients
from annotation.search.engines.hits import Hit, get_error_reason, parse_hits
from annotation.search.engines.templates import RequestTemplate
from jobs.errors import InputError

# With any one suffix, such as _STAGING, the two variables configure a further engine.
URL_VARIABLE, AUTH_VARIABLE = "QRELAB_ENGINE_URL", "QRELAB_ENGINE_AUTH"
_PATH_SEGMENT = re.compile(r"[^\W_][\w.,*:+@-]*", re.ASCII)
_SOLR_HANDLERS = ("select", "query")
_SOLR_RESERVED_SEGMENTS = {"admin", "update", "config", "schema", "replication", "stream"}


class EngineClient:
    def __init__(self, engine: str, address: str, template: RequestTemplate, depth: int) -> None:
        self._engine, self._template, self._depth = engine, template, depth
        self._url = build_search_url(engine, address)
        self._headers = {"Accept": "application/json", "Content-Type": "application/json"}
        if authorization := find_authorization(self._url):
            self._headers["Authorization"] = authorization

    def fetch_hits(self, query: str) -> list[Hit]:
        """Return the top `depth` hits for `query`. Raise InputError unless the response is complete."""
        url, body = self._url, self._template.render(query)
        if self._engine == "solr":  # URL parameters take precedence over the body's
            url += f"?rows={self._depth}&wt=json&omitHeader=false"
        else:
            body["size"] = self._depth
        return parse_hits(self._post_with_retries(url, json.dumps(body).encode()))[: self._depth]

    def _post_with_retries(self, url: str, body: bytes) -> Any:
        for attempt in range(clients.MAX_ATTEMPTS - 1):
            with suppress(http_client.UnreachableError):
                return self._post_request(url, body)
            time.sleep(clients.DELAY_SECONDS * 2**attempt)
        return self._post_request(url, body)

    def _post_request(self, url: str, body: bytes) -> Any:
        # No redirect is followed, so the credentials go nowhere else.
        response = http_client.fetch_url(url, self._headers, body)
        if response.status in http_client.REDIRECT_STATUSES:
            raise InputError("the address redirects. Give the one that it leads to")
        if response.status in (401, 403):  # the body may name the operator's account
            advice = f"The operator can set {URL_VARIABLE} and {AUTH_VARIABLE} for this address"
            if "Authorization" in self._headers:
                advice = f"It refused the credentials in {AUTH_VARIABLE}"
            raise InputError(f"{response.status_message}. {advice}")
        try:
            payload = json.loads(response.content)
        except ValueError, RecursionError:
            payload = None
        if response.status != 200:
            is_transient = response.status in (429, 502, 503, 504)
            message = ": ".join(filter(None, [response.status_message, get_error_reason(payload)]))
            raise (http_client.UnreachableError if is_transient else InputError)(message)
        if payload is None:
            raise InputError("the response is not JSON")
        return payload


def build_search_url(engine: str, address: str) -> str:
    """Return the search endpoint of the index at `address`. No other endpoint can result."""
    if "@" in address.partition("//")[2].partition("/")[0] or "?" in address:
        raise InputError("Leave out any password or parameter, since the address is stored.")
    example = "http://localhost:8983/solr/products" if engine == "solr" else "http://localhost:9200/products"
    message = f"Give the address of an index, such as {example}."
    try:
        url = http_client.parse_web_url(address)
    except InputError:
        raise InputError(message) from None
    segments = str(url.path).strip("/").split("/")
    endpoints = _SOLR_HANDLERS if engine == "solr" else ("_search",)
    endpoint = segments.pop() if segments[-1] in endpoints else endpoints[0]
    is_reserved = engine == "solr" and not _SOLR_RESERVED_SEGMENTS.isdisjoint(segments)
    if is_reserved or not (segments and all(map(_PATH_SEGMENT.fullmatch, segments))):
        raise InputError(message)
    return url._replace(path="/".join(["", *segments, endpoint])).url


def find_authorization(url: str) -> str:
    """Return the Authorization header for `url`, or "".

    Credentials apply only to the scheme, host and port of their address, and to paths under its path.
    """
    prefixes = {}
    for name, address in os.environ.items():
        if name.startswith(URL_VARIABLE) and address.strip():
            try:
                prefix = http_client.parse_web_url(address).url.rstrip("/") + "/"
            except InputError:
                raise InputError(f"{name} must be an http or https URL.") from None
            prefixes[prefix] = name.replace(URL_VARIABLE, AUTH_VARIABLE)
    matches = [prefix for prefix in prefixes if f"{url}/".startswith(prefix)]
    return _build_authorization(prefixes[max(matches, key=len)]) if matches else ""


def _build_authorization(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value or re.fullmatch("(?i)(ApiKey|Bearer|Basic) [!-~]+", value):
        return value
    if ":" not in value:
        raise InputError(f"{variable} must be USER:PASSWORD, or ApiKey or Bearer, a space and a token.")
    return "Basic " + b64encode(os.fsencode(value)).decode()
