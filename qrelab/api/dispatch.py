"""The API's URL configuration, and the conversion of every failure to the one shape of error."""

from functools import cache
from typing import Any

from django.core.exceptions import RequestDataTooBig, SuspiciousOperation
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.http.multipartparser import MultiPartParserError
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import Resolver404, path, resolve
from django.views.decorators.http import require_safe
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError

import qrelab
from jobs.errors import InputError
from qrelab.api import PREFIX, reference
from qrelab.api.errors import FieldError, build_error_response
from qrelab.api.routes import exports, imports, jobs, reports, studies, systems
from qrelab.api.tasks import replace_flags

api = NinjaAPI(title="Qrelab", version=qrelab.__version__, openapi_url=None)
for module in (studies, imports, jobs, systems, reports, exports):
    api.add_router("", module.router)


def dispatch_request(request: HttpRequest) -> HttpResponseBase:
    """Call the route of `request`. An unexpected exception reaches `handler500`."""
    try:
        match = request.resolver_match = resolve(request.path_info.removesuffix("/"), __name__)
    except Resolver404:
        return build_error_response(404, f"There is no such route. {PREFIX}docs lists them.")
    response: HttpResponseBase = match.func(request, **match.kwargs)
    if response.status_code == 405:
        methods = response["Allow"]
        response = build_error_response(405, f"This route takes {methods}; got {request.method}.")
        response["Allow"] = methods
    response["Cache-Control"] = "no-store"
    return response


def _handle_exception(request: HttpRequest, error: Exception) -> HttpResponse:
    match error:
        case AuthenticationError():
            message = (
                "Send `Authorization: Bearer TOKEN`, with a token that is neither expired nor revoked. "
                "Its owner's demotion or removal revokes it too."
            )
            return build_error_response(401, message)
        case HttpError(__cause__=RequestDataTooBig()) | RequestDataTooBig():
            return build_error_response(413, "The request is too large. Send a file as a multipart upload.")
        case HttpError():
            return build_error_response(error.status_code, error.message)
        case SuspiciousOperation() | MultiPartParserError():
            return build_error_response(400, str(error))
        case Http404():
            return build_error_response(404, str(error))
        case ValidationError():
            return _handle_exception(request, FieldError(dict(map(_describe_violation, error.errors))))
        case FieldError():
            return build_error_response(422, str(error), error.fields)
        case InputError():
            return build_error_response(422, replace_flags(str(error)))
    raise error


def _describe_violation(violation: dict[str, Any]) -> tuple[str, str]:
    """Return a parameter's name and pydantic's message. A location starts like ("body", "options")."""
    source, *names = violation["loc"]
    return ".".join(map(str, names[source == "body" :])) or source, violation["msg"]


for error_class in (Exception, Http404, HttpError, ValidationError):
    api.add_exception_handler(error_class, _handle_exception)  # type: ignore[arg-type]


@cache
def build_schema() -> dict[str, Any]:
    """Return the OpenAPI document."""
    return api.get_openapi_schema(path_prefix=PREFIX)


@require_safe
def send_schema(request: HttpRequest) -> HttpResponse:
    """Send the OpenAPI document, which is the same for every site and needs no token."""
    return JsonResponse(build_schema())


@require_safe
def show_reference(request: HttpRequest) -> HttpResponse:
    """Show the OpenAPI document as a page."""
    return render(request, "api/reference.html", reference.build_context(build_schema()))


urlpatterns = [
    path(PREFIX.strip("/"), require_safe(lambda request: redirect(f"{PREFIX}docs"))),
    path(f"{PREFIX[1:]}docs", show_reference),
    path(f"{PREFIX[1:]}openapi.json", send_schema),
    path(PREFIX[1:], api.urls),
]
