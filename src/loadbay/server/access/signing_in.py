"""From a request's credentials to its caller, and the cookies that keep one signed in."""

from collections.abc import Callable
from datetime import timedelta

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from loadbay.operations.accounts import ADMIN, folded
from loadbay.operations.sessions import LINK_PATH, SESSION_LIFETIME, Caller, Sessions
from loadbay.server.access.attempts import Attempts

COOKIE = "loadbay_session"
# A LOADBAY_TOKEN that is shorter might be guessed, so a try at it counts as a sign-in.
LONG_TOKEN = 20

router = APIRouter(include_in_schema=False)


def sessions_of(request: Request) -> Sessions:
    sessions: Sessions = request.app.state.sessions
    return sessions


def caller_of(request: Request) -> Caller | None:
    """A wrong token is not made good by a cookie."""
    sessions = sessions_of(request)
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return sessions.of_token(token.strip()) or _of_first_token(request, token.strip())
    secrets = (request.headers.get("x-gdc-authtt"), request.cookies.get("GDCAuthTT"), request.cookies.get(COOKIE))
    return next(filter(None, (sessions.of_session(secret) for secret in secrets if secret)), None)


def check_password(request: Request, login: str, password: str) -> Caller | None:
    """Raise a 429 after too many failures. It is slow on purpose, so call it from a thread."""
    return _limited(request, folded(login)[:100], lambda: sessions_of(request).of_password(login, password))


def sign_in(request: Request, response: Response, caller: Caller) -> None:
    set_cookie(request, response, COOKIE, sessions_of(request).open(caller), SESSION_LIFETIME)


def sign_out(request: Request, response: Response) -> None:
    if secret := request.cookies.get(COOKIE):
        sessions_of(request).end(secret)
    set_cookie(request, response, COOKIE, "", timedelta())


def set_cookie(
    request: Request, response: Response, name: str, value: str, lifetime: timedelta, path: str = "/"
) -> None:
    # Lax lets a link in an alert open its page. No GET changes anything.
    secure, seconds = request.url.scheme == "https", int(lifetime.total_seconds())
    response.set_cookie(name, value, seconds, path=path, secure=secure, httponly=True, samesite="lax")


@router.get(LINK_PATH)
def follow_link(request: Request, code: str = "") -> Response:
    caller = sessions_of(request).of_link(code)
    response = RedirectResponse("/" if caller or caller_of(request) else "/sign-in?link=expired", 303)
    if caller:
        sign_in(request, response, caller)
    return response


def _of_first_token(request: Request, token: str) -> Caller | None:
    sessions = sessions_of(request)
    if 0 < len(sessions.first_token) < LONG_TOKEN:
        return _limited(request, ADMIN, lambda: sessions.of_first_token(token), hash(token))
    return sessions.of_first_token(token)


def _limited(
    request: Request, login: str, check: Callable[[], Caller | None], guess: int | None = None
) -> Caller | None:
    attempts: Attempts = request.app.state.attempts
    return attempts.make(request.client.host if request.client else "", login, check, guess)
