"""The API that scripts written for GoodData speak. Its schedule is a plan, and its process a load."""

from fastapi import APIRouter, Depends, Request

from loadbay.core.errors import NotFoundError
from loadbay.server.access import Viewer
from loadbay.server.dependencies import Project
from loadbay.server.gdc import account, executions, processes, schedules
from loadbay.server.gdc.replies import as_error

__all__ = ["as_error", "router"]


def _is_served(_: Viewer, request: Request, project: Project) -> None:
    with project.catalog() as catalog:
        name = project.defined(catalog).name
    if (asked := request.path_params["project_id"]) != name:
        raise NotFoundError(f'There is no project "{asked}". This server has the project "{name}".')


router = APIRouter(prefix="/gdc", include_in_schema=False)
router.include_router(account.router)
for _part in (schedules, executions, processes):
    router.include_router(_part.router, prefix="/projects/{project_id}", dependencies=[Depends(_is_served)])
