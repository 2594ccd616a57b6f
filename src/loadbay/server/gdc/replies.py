"""What all replies share: links, times, pages and errors."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, Query, Request, Response
from fastapi.responses import JSONResponse

Json = dict[str, Any]
DEFAULT_LIMIT, MAX_LIMIT, MAX_OFFSET = 100, 1000, 10**9


def link(base: str, *parts: object) -> str:
    return "/".join([base, *(quote(str(part), safe="@") for part in parts)])


async def _project_link(project_id: str) -> str:
    return link("/gdc/projects", project_id)


# The path of the project, which its links start with.
Base = Annotated[str, Depends(_project_link)]


def instant(moment: datetime | None) -> str | None:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z") if moment else None


def without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


@dataclass(frozen=True)
class Window:
    offset: int
    limit: int
    request: Request

    @property
    def end(self) -> int:
        return self.offset + self.limit

    def page(self, path: str, items: list[Json], *, has_more: bool) -> Json:
        query = self.request.url.include_query_params(offset=self.end, limit=self.limit).query
        paging = {"offset": self.offset, "count": len(items), "next": f"{path}?{query}" if has_more else None}
        return {"paging": without_nulls(paging), "items": items}


async def _window(
    request: Request,
    offset: Annotated[int, Query(ge=0, le=MAX_OFFSET)] = 0,
    limit: Annotated[int, Query(ge=1)] = DEFAULT_LIMIT,
) -> Window:
    return Window(offset, min(limit, MAX_LIMIT), request)


Paging = Annotated[Window, Depends(_window)]


def problem(code: str, message: str) -> Json:
    # Clients fill `parameters` into the message as into a format, where a % of its own would break them.
    template, parameters = ("%s", [message]) if "%" in message else (message, [])
    name = code.title().replace("_", "")
    return {"errorClass": name, "errorCode": f"gdc.{code}", "message": template, "parameters": parameters}


def as_error(request: Request, status: int, message: str) -> Response:
    known = HTTPStatus(400 if status == 422 else status)
    request_id = secrets.token_urlsafe(12)
    headers = {"X-GDC-REQUEST": request_id}
    if known == HTTPStatus.UNAUTHORIZED:
        # From this a client learns whether to log in again, or only to ask for a new token.
        needs_login = request.scope["path"].startswith(("/gdc/account/token", "/gdc/account/login"))
        missing = "GDCAuthSST" if needs_login else "GDCAuthTT"
        headers["WWW-Authenticate"] = f'GoodData realm="GoodData API" cookie={missing}'
    return JSONResponse({"error": problem(known.name.lower(), message) | {"requestId": request_id}}, known, headers)
