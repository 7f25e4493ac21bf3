"""Middleware for compression, the upload limit and outages."""

import errno
import logging
import sys

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.middleware.gzip import GZipMiddleware
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin
from django.views.defaults import server_error

from annotation.formats import limits
from annotation.models import Member, Role
from jobs.errors import format_error
from qrelab import api, home
from qrelab.api.errors import build_error_response

_PAGE_TYPES = ("text/html", "text/css", "text/javascript", "image/svg+xml", "application/json")

logger = logging.getLogger(__name__)


class CompressionMiddleware(GZipMiddleware):
    """Compresses pages and their assets, but not downloads, which compression would slow."""

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        is_page = response.get("Content-Type", "").startswith(_PAGE_TYPES)
        if is_page and response.status_code == 200 and "Content-Disposition" not in response:
            return super().process_response(request, response)
        return response


class UploadLimitMiddleware(MiddlewareMixin):
    """Rejects a large request unread. Django would write it to disk before a view could reject it.

    The API applies the limit itself, since it checks a token before it reads a body.
    """

    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        length = request.META.get("CONTENT_LENGTH", "")
        size = int(length) if length.isdecimal() else 0
        if size <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE or _is_api_request(request):
            return None
        staff = Member.objects.filter(user=request.user.pk or 0, role__gte=Role.RESEARCHER)
        if size <= limits.MAX_UPLOAD_BYTES and staff.exists():
            return None
        page = render_to_string("413.html", {"limit": limits.MAX_UPLOAD_BYTES // limits.GB})
        return HttpResponse(page, status=413)


class OutageMiddleware(MiddlewareMixin):
    """Responds with the 503 page when the disk is full or the database is unavailable."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return _build_outage_response(request, error)


def handle_server_error(request: HttpRequest) -> HttpResponse:
    """Serve as `handler500`, for errors in middleware, which `OutageMiddleware` does not receive."""
    if response := _build_outage_response(request, sys.exception()):
        return response
    return build_error_response(500) if _is_api_request(request) else server_error(request)


def _is_api_request(request: HttpRequest) -> bool:
    return request.path_info.startswith(api.PREFIX)


def _build_outage_response(request: HttpRequest, error: BaseException | None) -> HttpResponse | None:
    """Return the 503 page if `error` is a full disk or an unavailable database, and otherwise None."""
    is_disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    if error is None or not (is_disk_full or isinstance(error, OperationalError | InterfaceError)):
        return None
    route = request.resolver_match and request.resolver_match.route
    logger.error("%s %s failed. %s", request.method, route, format_error(error))
    home.release_reserve_if_full()
    response: HttpResponse
    if _is_api_request(request):
        response = build_error_response(503, "The database is unavailable, or the disk is full.")
    else:
        response = HttpResponse(render_to_string("503.html"), status=503)
    response["Retry-After"] = "30"
    return response
