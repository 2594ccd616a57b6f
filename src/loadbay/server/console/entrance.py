"""Signing in and out."""

import re
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from loadbay.server import access
from loadbay.server.console.rendering import render

# A browser reads two slashes, a backslash or a tab between slashes as the start of another site's address.
_OWN_PATH = re.compile(r"/(?!/)[^\\\x00-\x20]*")

router = APIRouter()


async def _fields(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


@router.get("/sign-in")
def sign_in_page(request: Request, link: str = "") -> Response:
    problem = "That link has been used or is too old. `loadbay user link` prints a new one." if link else None
    return render(request, None, "sign_in.html", login="", problem=problem)


@router.post("/sign-in")
def sign_in(request: Request, fields: Annotated[dict[str, str], Depends(_fields)], next: str = "/") -> Response:
    login = fields.get("login", "")
    try:
        caller = access.check_password(request, login, fields.get("password", ""))
    except HTTPException as error:
        return render(request, None, "sign_in.html", error.status_code, login=login, problem=error.detail)
    if caller is None:
        return render(request, None, "sign_in.html", 401, login=login, problem="The name or the password is wrong.")
    response = RedirectResponse(next if _OWN_PATH.fullmatch(next) else "/", 303)
    access.sign_in(request, response, caller)
    return response


@router.post("/sign-out")
def sign_out(request: Request, caller: access.Viewer) -> Response:
    response = Response(status_code=204)
    access.sign_out(request, response)
    return response
