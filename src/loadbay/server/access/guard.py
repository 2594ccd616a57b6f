"""What every request passes before any route sees it, and the headers of every answer."""

import ipaddress
import re
from collections.abc import Collection

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from loadbay.server.refusals import refusal

MAX_BODY_BYTES = 2**20
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::[0-9]{1,5})?")


def host_name(header: str) -> str | None:
    found = _HOST.fullmatch(header.lower())
    return (found[1] or found[2]).removesuffix(".") if found else None


def is_own_host(header: str, names: Collection[str]) -> bool:
    """Another site can point its name at this server, but it cannot make an address its own."""
    name = host_name(header)
    try:
        ipaddress.ip_address(name or "")
    except ValueError:
        return name == "localhost" or name in names
    return True


def is_cross_site(request: Request) -> bool:
    """A browser always says where a request comes from. A script says nothing, and no site can borrow its cookies."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != request.headers["host"].lower()


class Guard:
    def __init__(self, app: ASGIApp, names: Collection[str]) -> None:
        self._app = app
        self._names = set(filter(None, map(host_name, names)))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, has_answered, size = Request(scope), False, 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            _check_size(size := size + len(message.get("body", b"")))
            return message

        async def with_headers(message: Message) -> None:
            nonlocal has_answered
            if message["type"] == "http.response.start":
                has_answered, headers = True, MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            self._check(request)
            await self._app(scope, counted, with_headers)
        except Exception as error:
            response = await run_in_threadpool(refusal, request, error)
            if not has_answered:
                await response(scope, receive, with_headers)

    def _check(self, request: Request) -> None:
        if not is_own_host(request.headers.get("host", ""), self._names):
            raise HTTPException(400, "This server does not go by that host name. Give it to `serve` as --public-url.")
        if request.method not in ("GET", "HEAD", "OPTIONS") and is_cross_site(request):
            raise HTTPException(403, "A request from another site cannot change anything here.")
        _check_size(int(request.headers.get("content-length", 0)))


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"A request's body can have at most {MAX_BODY_BYTES:,} bytes.")
