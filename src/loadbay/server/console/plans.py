"""The pages about one plan or load. Those that open a target do so once, and do not refresh themselves."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from loadbay.control.plans import EVERY_LOAD
from loadbay.core.errors import LoadbayError, NotFoundError
from loadbay.operations import pages, plans
from loadbay.operations.overview import detail
from loadbay.operations.pages import DEFAULT_LIMIT, Page
from loadbay.operations.project import ProjectHandle
from loadbay.server.access import Viewer
from loadbay.server.console.overview import Place
from loadbay.server.console.rendering import render
from loadbay.server.dependencies import Project

router = APIRouter()


def _workspaces(project: ProjectHandle, name: str, at: int) -> Page[Any]:
    from loadbay.operations.workspaces import datasets

    found = datasets(project, name, offset=at, limit=DEFAULT_LIMIT)
    return Page(found.datasets, found.next_offset)


def _positions(project: ProjectHandle, name: str, at: int) -> Page[Any]:
    from loadbay.operations.positions import positions

    rest = positions(project, name)[at:]
    return pages.page_of(rest, DEFAULT_LIMIT, lambda _: at + DEFAULT_LIMIT)


# By the last word of the address: the kinds of load that have the list, its title, and a page of it.
_LISTS: dict[str, tuple[tuple[str, ...], str, Callable[[ProjectHandle, str, int], Page[Any]]]] = {
    "files": (("files",), "Files", lambda project, name, at: pages.files(project, name, before=at or None)),
    "rejects": (("files",), "Rejected rows", lambda project, name, at: pages.rejects(project, name, before=at or None)),
    "workspaces": (("distribute",), "Workspaces", _workspaces),
    "positions": (("replicate",), "Positions", _positions),
}


@router.get("/plans/{plan}")
@router.get("/loads/{plan}")
def runs_page(request: Request, caller: Viewer, project: Project, plan: str) -> Response:
    if plan == EVERY_LOAD:
        return RedirectResponse("/executions?plan=*", 303)
    view = plans.plan(project, plan)
    found = detail(project, plan, view.loads)
    tabs = _tabs(plan, found.entry.status.kind)
    return render(request, caller, "runs.html", plan=view, found=found, tabs=tabs, tab="Runs")


@router.get("/loads/{load}/{part}")
def list_page(request: Request, caller: Viewer, project: Project, load: str, part: str, at: Place = 0) -> Response:
    view = plans.plan(project, load)
    found = detail(project, load, [], charted=0)
    kind = found.entry.status.kind
    if part not in _LISTS or kind not in _LISTS[part][0]:
        raise NotFoundError(f'"{load}" has no such page.')
    _, title, fetch = _LISTS[part]
    try:
        page, problem = fetch(project, load, at), None
    except LoadbayError as error:
        page, problem = Page([], None), str(error)
    subject: dict[str, Any] = {"plan": view, "found": found, "tabs": _tabs(load, kind), "tab": title}
    return render(request, caller, f"{part}.html", **subject, items=page.items, next=page.next, at=at, problem=problem)


def _tabs(load: str, kind: str) -> dict[str, str]:
    lists = {title: f"/loads/{load}/{part}" for part, (kinds, title, _) in _LISTS.items() if kind in kinds}
    return {"Runs": f"/loads/{load}", **lists} if lists else {}
