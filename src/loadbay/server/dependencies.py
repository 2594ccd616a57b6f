"""What a route may ask for, besides its caller."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request

from loadbay.operations.project import ProjectHandle


async def project_of(request: Request) -> ProjectHandle:
    project: ProjectHandle = request.app.state.project
    return project


async def _nudge(request: Request) -> Callable[[], None]:
    nudge: Callable[[], None] = request.app.state.service.nudge
    return nudge


# Its `catalog()` and `defined()` are cheap.
Project = Annotated[ProjectHandle, Depends(project_of)]
# Call it after queueing a run, which then starts without waiting for the scheduler's next turn.
Nudge = Annotated[Callable[[], None], Depends(_nudge)]
