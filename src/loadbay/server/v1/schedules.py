"""Read, preview, switch, set and remove schedules."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends, Query, Response

from loadbay.operations import defining, pages, plans, schedules
from loadbay.operations.pages import DEFAULT_LIMIT, Page
from loadbay.operations.schedules import Listed, Preview
from loadbay.server.access import Operator, demand_to_run
from loadbay.server.dependencies import Nudge, Project
from loadbay.server.v1.asking import AfterName, Limit, Name, PreviewRequest, WrittenSchedule
from loadbay.server.v1.replies import reply

router = APIRouter(tags=["schedules"])


def _may_run(plan: Name, caller: Operator, project: Project) -> None:
    demand_to_run(caller, plans.params_of(project, plan))


@router.get("/schedules", response_model=Page[Listed])
def list_schedules(project: Project, after: AfterName = None, limit: Limit = DEFAULT_LIMIT) -> Response:
    """By their plans' names."""
    return reply(pages.schedules(project, after=after, limit=limit))


@router.get("/schedules/{plan}", response_model=Listed)
def get_schedule(plan: Name, project: Project) -> Response:
    return reply(schedules.schedule(project, plan))


@router.put("/schedules/{plan}", response_model=Listed, dependencies=[Depends(_may_run)])
def set_schedule(plan: Name, asked: Annotated[WrittenSchedule, Body()], project: Project) -> Response:
    """Refused if the project file or a statement gives the plan a schedule."""
    defining.set_schedule(project, plan, asked)
    return reply(schedules.schedule(project, plan))


@router.delete("/schedules/{plan}", status_code=204, dependencies=[Depends(_may_run)])
def remove_schedule(plan: Name, project: Project) -> None:
    defining.remove_schedule(project, plan)


@router.post("/schedules/{plan}/enable", response_model=Listed, dependencies=[Depends(_may_run)])
def enable_schedule(plan: Name, project: Project, nudge: Nudge) -> Response:
    switched = schedules.switch(project, plan, True)
    nudge()
    return reply(switched)


@router.post("/schedules/{plan}/disable", response_model=Listed)
def disable_schedule(plan: Name, caller: Operator, project: Project, nudge: Nudge) -> Response:
    switched = schedules.switch(project, plan, False)
    nudge()
    return reply(switched)


@router.get("/schedules/{plan}/next", response_model=Preview)
def next_runs(
    plan: Name, project: Project, after: Annotated[str | None, Query(max_length=100)] = None, count: Limit = 5
) -> Response:
    """Also for a schedule that is off. `after` is a time, by default now."""
    runs = schedules.next_runs(project, plan, after, count)
    return reply(Preview(schedules.schedule(project, plan).schedule, runs))


@router.post("/schedule-previews", response_model=Preview)
def preview_schedule(asked: PreviewRequest, project: Project) -> Response:
    """When a schedule would run if it were set now. Nothing is stored."""
    return reply(schedules.preview(project, asked.schedule, asked.after, asked.count))
