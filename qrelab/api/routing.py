"""What all routes share: the check of token, study and role, and the types of parameters and errors."""

from collections.abc import Callable, Collection, Iterable
from typing import Annotated, Any, get_origin

from django.http import HttpRequest
from ninja import Field, Router, Schema
from ninja.errors import HttpError
from ninja.pagination import LimitOffsetPagination
from ninja.security import HttpBearer

from annotation.formats import limits
from annotation.models import ApiToken, Role
from qrelab.api import errors
from qrelab.api.tokens import authenticate_token

MAX_PAGE_SIZE = 1000

Text = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")]  # databases reject NUL
Names = Annotated[list[Text], Field(max_length=1000)]
QueryNames = Annotated[list[Text], Field(max_length=30)]  # the web server limits a URL's length


class ApiRequest(HttpRequest):
    auth: ApiToken


class ErrorDetails(Schema):
    code: str = Field(description=f"One of {', '.join(errors.CODES.values())}.")
    message: str
    fields: dict[str, str] = Field(description="A message for each invalid parameter.")


class Error(Schema):
    error: ErrorDetails


class Pagination(LimitOffsetPagination):
    class Input(Schema):
        limit: int = Field(100, ge=1, le=MAX_PAGE_SIZE, description="Items on the page.")
        offset: int = Field(0, ge=0, le=2**31 - 1, description="Items to skip.")


class BearerToken(HttpBearer):
    """Runs before a request's body is read, so a refused upload is never written to disk."""

    def __init__(self, role: Role, query_names: Collection[str]) -> None:
        super().__init__()
        self._role, self._query_names = role, query_names

    def authenticate(self, request: HttpRequest, token: str) -> ApiToken | None:
        if not (stored_token := authenticate_token(token.strip())):
            return None
        assert request.resolver_match
        study, slug = stored_token.study, request.resolver_match.kwargs.get("study")
        if slug not in (None, study.slug) and all(row.slug != slug for row in study.former_slugs.all()):
            raise HttpError(404, f"This token is for the study {study.slug}.")
        if stored_token.role < self._role:
            actual, required = Role(stored_token.role).name.lower(), self._role.name.lower()
            raise HttpError(403, f"This route needs the role {required}; the token has the role {actual}.")
        length = request.META.get("CONTENT_LENGTH", "")
        if length.isdecimal() and int(length) > limits.MAX_UPLOAD_BYTES:
            limit = limits.MAX_UPLOAD_BYTES // limits.GB
            raise HttpError(
                413, f"A request may have at most {limit} GB. Gzip the files, or use the command."
            )
        if request.GET and not self._query_names:
            message = "This route takes no query parameters. Send the options of a POST in its body."
            raise errors.FieldError(dict.fromkeys(request.GET, message))
        reject_unknown_parameters(request.GET, self._query_names)
        return stored_token


class RoleRouter(Router):
    def add_route[View: Callable[..., Any]](
        self,
        method: str,
        path: str,
        role: Role,
        statuses: dict[int, Any],
        query: type[Schema] = Schema,
        **openapi: Any,
    ) -> Callable[[View], View]:
        """Decorate a view that needs a token of `role`. `openapi` is merged into its operation's schema.

        Query parameters other than the fields of `query`, or of `Pagination` for a list, are refused.
        """
        query_names = (Pagination.Input if get_origin(statuses.get(200)) is list else query).model_fields

        def register(view: View) -> View:
            description = " ".join((view.__doc__ or "").split())
            self.add_api_operation(
                path,
                [method],
                view,
                auth=BearerToken(role, query_names),
                response=statuses | {frozenset(errors.CODES): Error},
                operation_id=view.__name__,
                summary=description.partition(". ")[0].rstrip("."),
                description=description,
                exclude_unset=True,
                openapi_extra={"x-role": role.name.lower(), **openapi},
            )
            return view

        return register


def describe_download(*content_types: str) -> dict[int, Any]:
    """Return the OpenAPI `responses` of a route that sends a file."""
    return {200: {"content": {content_type: {} for content_type in content_types}}}


def list_choices(values: Iterable[str]) -> dict[str, Any]:
    """Return the JSON Schema that documents a parameter's values."""
    return {"enum": list(values)}


def reject_unknown_parameters(given: Collection[str], known: Collection[str]) -> None:
    """Raise FieldError for a misspelt parameter, which would otherwise select a default in silence."""
    if unknown := [name for name in given if name not in known]:
        raise errors.FieldError(dict.fromkeys(unknown, f"Unknown parameter. Known: {', '.join(known)}."))
