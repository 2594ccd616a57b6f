"""Turns every error into a status and a message without secrets. Each part of the server gives it its own shape."""

from collections.abc import Callable

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from loadbay.core.errors import (
    ConflictError,
    DefinitionError,
    LoadbayError,
    NotFoundError,
    PlanActiveError,
    UnavailableError,
    describe_error,
)
from loadbay.core.secrets import redact

Presenter = Callable[[Request, int, str], Response]

# The first that fits counts.
STATUSES: dict[type[Exception], int] = {
    NotFoundError: 404,
    ConflictError: 409,
    PlanActiveError: 409,
    UnavailableError: 503,
    DefinitionError: 400,
}
_LONGEST_MESSAGE = 10_000


def as_json(request: Request, status: int, message: str) -> Response:
    return JSONResponse({"detail": message}, status)


def refusal(request: Request, error: Exception) -> Response:
    status, message = _described(request, error)
    presenters: dict[str, Presenter] = request.app.state.presenters
    present = next((each for prefix, each in presenters.items() if request.scope["path"].startswith(prefix)), as_json)
    response = present(request, status, redact(message)[:_LONGEST_MESSAGE].encode(errors="backslashreplace").decode())
    if isinstance(error, HTTPException):
        for name, value in (error.headers or {}).items():
            response.headers.setdefault(name, value)
    return response


def _described(request: Request, error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        if error.detail in ("Not Found", "Method Not Allowed") and request.scope["path"].startswith("/api/v1/"):
            return error.status_code, f"{error.detail}. GET /api/v1/openapi.json lists the routes and their methods."
        return error.status_code, str(error.detail)
    if isinstance(error, RequestValidationError):
        # The values are not repeated, since one may be a password.
        return 422, "\n".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:20])
    if isinstance(error, LoadbayError):
        return next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 400), str(error)
    said = f"{request.method} {request.scope['path'][:200]!r}: {describe_error(error)}"
    request.app.state.service.audience.log("server", "error", said)
    return 500, "Something unexpected went wrong. The server's log says what."
