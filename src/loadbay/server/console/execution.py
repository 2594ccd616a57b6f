"""The execution page, what its scripts ask for, and the Run dialog."""

from datetime import datetime
from typing import Annotated, get_args

from fastapi import APIRouter, Path, Query, Request
from fastapi.responses import HTMLResponse, JSONResponse

from loadbay.catalog.database import LARGEST_ID
from loadbay.catalog.executions import Execution
from loadbay.catalog.steps import Step, StepStatus
from loadbay.operations import progress
from loadbay.operations.run_choices import run_choices
from loadbay.server.access import Operator, Viewer, demand_to_run, role_to_run
from loadbay.server.console import wording
from loadbay.server.console.rendering import render
from loadbay.server.dependencies import Project

router = APIRouter(include_in_schema=False)

ExecutionId = Annotated[int, Path(ge=0, le=LARGEST_ID)]
LineId = Annotated[int | None, Query(ge=0, le=LARGEST_ID)]

_WORDS = {status: wording.state_word(status) for status in get_args(StepStatus)}
# The timeline's axis is cut into this many parts.
_QUARTERS = 4


@router.get("/executions/{id}")
def page(request: Request, caller: Viewer, project: Project, id: ExecutionId, step: str = "") -> HTMLResponse:
    watched = progress.watch(project, id, step)
    may_repeat = caller.has(role_to_run(watched.execution.params))
    return render(
        request, caller, "execution.html", watched=watched, chosen=step, may_repeat=may_repeat, seconds=_seconds
    )


@router.get("/executions/{id}/state")
def state(_: Viewer, project: Project, id: ExecutionId) -> JSONResponse:
    """Only what is drawn, since it is sent every second. Times are seconds since the first step's start."""
    graph = progress.graph(project, id)
    execution, now = graph.execution, project.now()
    started = [step for step in execution.steps if step.start_time]
    origin = min((step.start_time or now for step in started), default=now)
    span = (max((step.end_time or now for step in started), default=now) - origin).total_seconds()
    return JSONResponse(
        {
            "has_ended": execution.end_time is not None,
            "steps": [_drawn(step, origin, now) for step in execution.steps],
            "load_needs": graph.load_needs,
            "step_needs": graph.step_needs,
            "span": span,
            "ticks": ["0", *(wording.duration(span * part / _QUARTERS) for part in range(1, _QUARTERS + 1))],
            "words": _WORDS,
            "why_no_steps": "No step ran." if execution.end_time else "Waiting for its turn. Its steps will show here.",
        }
    )


@router.get("/executions/{id}/log")
def log(
    _: Viewer, project: Project, id: ExecutionId, step: str | None = None, after: LineId = 0, before: LineId = None
) -> JSONResponse:
    end = progress.log_end(project, id, step, after or 0, before)
    lines = [vars(line) | {"time": line.time.isoformat(), "message": wording.shown(line.message)} for line in end.lines]
    return JSONResponse({"lines": lines, "has_earlier": end.has_earlier})


@router.get("/run-dialog")
def run_dialog(request: Request, caller: Operator, project: Project, plan: str) -> HTMLResponse:
    choices = run_choices(project, plan)
    demand_to_run(caller, choices.params)
    return render(request, caller, "run_dialog.html", choices=choices)


def _seconds(of: Execution | Step, now: datetime) -> float | None:
    return ((of.end_time or now) - of.start_time).total_seconds() if of.start_time else None


def _drawn(step: Step, origin: datetime, now: datetime) -> dict[str, object]:
    drawn: dict[str, object] = {"name": step.name, "load": step.load, "status": step.status, "layer": step.layer}
    if step.start_time:
        start, end = ((moment - origin).total_seconds() for moment in (step.start_time, step.end_time or now))
        drawn |= {"start": round(start, 3), "end": round(end, 3), "took": wording.duration(end - start)}
    return drawn
