"""Queue, watch, cancel and resume executions."""

from dataclasses import fields, make_dataclass
from typing import Any

from fastapi import APIRouter, Response

from loadbay.catalog.executions import Execution, Status
from loadbay.catalog.logs import LogLine
from loadbay.operations import pages, plans, run, stop
from loadbay.operations.pages import DEFAULT_LIMIT, LinkedStep, Page
from loadbay.server.access import Operator, demand_to_run
from loadbay.server.dependencies import Nudge, Project
from loadbay.server.v1.asking import AfterName, AfterNumber, Choice, Id, Key, Limit, Name, RunRequest
from loadbay.server.v1.replies import reply

router = APIRouter(tags=["executions"])

_SUMMARY = {field.name: field.type for field in fields(Execution) if field.name != "steps"}
Summary: Any = make_dataclass("ExecutionSummary", _SUMMARY.items())


@router.post("/plans/{plan}/executions", response_model=Execution, status_code=201)
def queue_execution(
    plan: Name,
    caller: Operator,
    project: Project,
    nudge: Nudge,
    asked: RunRequest | None = None,
    idempotency_key: Key = None,
) -> Response:
    """An identical run that still waits in the queue is returned in place of a second."""
    asked = asked or RunRequest.model_validate({})
    demand_to_run(caller, asked.params, plans.plan(project, plan).params)
    keys = dict(asked)
    hidden, workspaces = keys.pop("hidden_params"), keys.pop("workspaces")
    queued = run.queue(project, plan, key=idempotency_key, hidden=hidden, workspace=workspaces, **keys)
    nudge()
    return _created(queued)


@router.get("/executions", response_model=Page[Summary])
def list_executions(
    project: Project,
    plan: Choice = None,
    status: Status | None = None,
    load: Choice = None,
    after: AfterNumber = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """Newest first. `load` chooses those in which that load took part, and goes without `plan` and `status`."""
    page = pages.executions(project, plan=plan, load=load, status=status, before=after, limit=limit)
    return reply(Page([Summary(*(getattr(each, name) for name in _SUMMARY)) for each in page.items], page.next))


@router.get("/plans/{plan}/executions", response_model=Page[Summary])
def list_executions_of_plan(
    plan: Name, project: Project, status: Status | None = None, after: AfterNumber = None, limit: Limit = DEFAULT_LIMIT
) -> Response:
    """Newest first."""
    plans.plan(project, plan)
    return list_executions(project, plan, status, None, after, limit)


@router.get("/executions/{id}", response_model=Execution)
def get_execution(id: Id, project: Project) -> Response:
    return reply(pages.execution(project, id))


@router.get("/executions/{id}/steps", response_model=Page[LinkedStep])
def list_steps(id: Id, project: Project, after: AfterName = None, limit: Limit = DEFAULT_LIMIT) -> Response:
    """By name, each with the steps and loads that it waits for."""
    return reply(pages.steps(project, id, after=after, limit=limit))


@router.get("/executions/{id}/logs", response_model=Page[LogLine])
def list_log_lines(
    id: Id,
    project: Project,
    step: Choice = None,
    debug: bool = False,
    after: AfterNumber = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """Oldest first. To follow a log, give the id of the last line seen as `after`."""
    return reply(pages.log_lines(project, id, step=step, after=after, limit=limit, debug=debug))


@router.post("/executions/{id}/cancel", response_model=Execution)
def cancel_execution(id: Id, caller: Operator, project: Project, nudge: Nudge) -> Response:
    """One that runs stays RUNNING until its steps have stopped. One that has ended stays as it is."""
    canceled = stop.cancel(project, id)
    nudge()
    return reply(canceled)


@router.post("/executions/{id}/resume", response_model=Execution, status_code=201)
def resume_execution(id: Id, caller: Operator, project: Project, nudge: Nudge) -> Response:
    """Queue a new execution for the steps that did not succeed."""
    old = pages.execution(project, id)
    demand_to_run(caller, old.params, plans.params_of(project, old.plan))
    queued = run.queue_resume(project, id)
    nudge()
    return _created(queued)


def _created(execution: Execution) -> Response:
    return reply(execution, 201, {"Location": f"/api/v1/executions/{execution.id}"})
