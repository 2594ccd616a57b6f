"""The console's routes together, its static files, and how it shows an error."""

from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse, RedirectResponse

from loadbay.server.access import caller_of
from loadbay.server.console import entrance, execution, overview, plans, scheduling
from loadbay.server.console.rendering import render
from loadbay.server.refusals import as_json

_FOLDER = Path(__file__).parent / "static"
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_STATIC = {path.relative_to(_FOLDER).as_posix(): path for path in _FOLDER.rglob("*") if path.suffix in _TYPES}

router = APIRouter(include_in_schema=False)
for part in (entrance, execution, overview, plans, scheduling):
    router.include_router(part.router)


@router.get("/static/{name:path}")
async def static(request: Request, name: str) -> Response:
    if (path := _STATIC.get(name)) is None:
        raise HTTPException(404, "There is no such file.")
    response = FileResponse(path, 200, {"Cache-Control": "no-cache"}, _TYPES[path.suffix], stat_result=path.stat())
    if request.headers.get("if-none-match") == response.headers["etag"]:
        return Response(status_code=304, headers={"Cache-Control": "no-cache"})
    return response


def as_page(request: Request, status: int, message: str) -> Response:
    """A person gets a page, and a script the message."""
    if "text/html" not in request.headers.get("accept", ""):
        return as_json(request, status, message)
    if status == 401:
        wanted = f"{request.url.path}?{request.url.query}".removesuffix("?")
        return RedirectResponse("/sign-in" if wanted == "/" else f"/sign-in?next={quote(wanted)}", 303)
    # After other errors, the catalog that knows the caller may be what has failed.
    caller = caller_of(request) if status in (403, 404) else None
    return render(
        request, caller, "error.html", status, heading=HTTPStatus(status).phrase.capitalize(), message=message
    )
