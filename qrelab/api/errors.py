"""The API's one shape of error: {"error": {"code", "message", "fields"}}."""

from http import HTTPStatus

from django.http import JsonResponse

from jobs.errors import InputError

CODES = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    413: "too_large",
    422: "invalid_input",
    500: "server_error",
    503: "unavailable",
}


class FieldError(InputError):
    """Invalid parameters, with a message for each by its name."""

    def __init__(self, fields: dict[str, str]) -> None:
        super().__init__(" ".join(f"{name}: {text.rstrip('.')}." for name, text in fields.items()))
        self.fields = fields


def build_error_response(
    status: int, message: str = "", fields: dict[str, str] | None = None
) -> JsonResponse:
    """Return the response for one of `CODES`."""
    message = message or f"{HTTPStatus(status).description}."
    error = {"code": CODES[status], "message": message, "fields": fields or {}}
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return JsonResponse({"error": error}, status=status, headers=headers)
