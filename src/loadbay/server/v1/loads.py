"""How the project and each load are doing, and what a load has taken in."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from loadbay.catalog.rejects import KeptReject
from loadbay.loads import DatasetState
from loadbay.operations import pages, status, workspaces
from loadbay.operations.pages import DEFAULT_LIMIT, MAX_LIMIT, Page, StatusPage
from loadbay.operations.status import LoadStatus
from loadbay.server.dependencies import Project
from loadbay.server.v1.asking import AfterName, AfterNumber, Limit, Name, Text
from loadbay.server.v1.replies import Delivery, reply

router = APIRouter(tags=["loads"])


@router.get("/status", response_model=StatusPage)
def get_status(project: Project, after: AfterName = None, limit: Limit = MAX_LIMIT) -> Response:
    """`loads` is a page of the loads and plans, by name. `ok` is about all of them."""
    return reply(pages.status(project, after=after, limit=limit))


@router.get("/loads", response_model=Page[LoadStatus])
def list_loads(project: Project, after: AfterName = None, limit: Limit = DEFAULT_LIMIT) -> Response:
    """By name."""
    return reply(pages.loads(project, after=after, limit=limit))


@router.get("/loads/{load}", response_model=LoadStatus)
def get_load(load: Name, project: Project) -> Response:
    return reply(status.load_status(project, load))


@router.get("/loads/{load}/files", response_model=Page[Delivery])
def list_files(load: Name, project: Project, after: AfterNumber = None, limit: Limit = DEFAULT_LIMIT) -> Response:
    """Newest first. This opens the target, which keeps the ledger."""
    return reply(pages.files(project, load, before=after, limit=limit))


@router.get("/loads/{load}/rejects", response_model=Page[KeptReject])
def list_rejects(load: Name, project: Project, after: AfterNumber = None, limit: Limit = DEFAULT_LIMIT) -> Response:
    """Newest first."""
    return reply(pages.rejects(project, load, before=after, limit=limit))


@router.get("/loads/{load}/datasets", response_model=Page[DatasetState])
def list_dataset_states(
    load: Name,
    project: Project,
    workspace: Annotated[list[Text] | None, Query(max_length=MAX_LIMIT)] = None,
    after: AfterNumber = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """`limit` counts workspaces, each with all of its datasets. This opens the stage and those workspaces."""
    found = workspaces.datasets(project, load, workspaces=workspace or (), offset=after or 0, limit=limit)
    return reply(Page(found.datasets, found.next_offset))
