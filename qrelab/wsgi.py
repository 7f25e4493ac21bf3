"""The web application, for any WSGI server."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection
from granian.utils.proxies import wrap_wsgi_with_proxy_headers


class RequestLock:
    """Admits a request when the previous one has finished, or has run for `timeout` seconds.

    If all ran at once, the thread with SQLite's write lock would wait for the GIL after each statement,
    and so block the other processes too.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._queue_lock = threading.Lock()
        self._previous_lock = threading.Lock()

    @contextmanager
    def acquire_turn(self) -> Iterator[None]:
        with (own_lock := threading.Lock()):
            with self._queue_lock:
                self._previous_lock.acquire(timeout=self._timeout)
                self._previous_lock = own_lock
            yield


os.environ.setdefault("DJANGO_SETTINGS_MODULE", "qrelab.settings")
_django_application = get_wsgi_application()
_request_lock = RequestLock(0.02 if connection.vendor == "sqlite" else 0)


def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    """Handle a request in its turn, and return the response's body."""
    with _request_lock.acquire_turn():
        response = _django_application(environ, start_response)
        if getattr(response, "streaming", True):
            return response
        with closing(response):
            return list(response)  # the server buffers a list, so a slow client blocks no thread


if settings.TRUSTED_PROXIES:
    application = wrap_wsgi_with_proxy_headers(application, settings.TRUSTED_PROXIES)
