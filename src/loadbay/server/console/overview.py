"""The pages about the whole project: the overview, and the list of executions."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from loadbay.catalog.executions import Status
from loadbay.operations import pages
from loadbay.operations.overview import PAGE, overview
from loadbay.server.access import Viewer
from loadbay.server.console.rendering import render
from loadbay.server.dependencies import Project

Place = Annotated[int, Query(ge=0, lt=2**63)]

router = APIRouter()


@router.get("/")
def overview_page(
    request: Request, caller: Viewer, project: Project, search: str = "", state: str = "", offset: Place = 0
) -> Response:
    found = overview(project, search=search, state=state, offset=offset)
    return render(request, caller, "overview.html", found=found, search=search, state=state, offset=offset, page=PAGE)


@router.get("/executions")
def executions_page(
    request: Request,
    caller: Viewer,
    project: Project,
    plan: str | None = None,
    load: str | None = None,
    state: Status | None = None,
    before: Place = 0,
) -> Response:
    found = pages.executions(project, plan=plan, load=load, status=state, before=before or None)
    return render(
        request, caller, "executions.html", found=found, plan=plan, load=load, state=state or "", before=before
    )
