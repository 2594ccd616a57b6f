"""Executions of a schedule. Each reply is a 200, since clients take a 202 as a call to poll."""

from fastapi import APIRouter, Response

from loadbay.core.errors import DefinitionError
from loadbay.operations import outcomes, plans, run, stop
from loadbay.server.access import Operator, demand_to_run
from loadbay.server.dependencies import Nudge, Project
from loadbay.server.gdc import shapes
from loadbay.server.gdc.bodies import Body, present, refuse_others, unwrapped
from loadbay.server.gdc.replies import Base, Json, Paging, link
from loadbay.server.gdc.shapes import PROCESS_ID
from loadbay.server.gdc.wishes import unmasked

router = APIRouter(prefix="/schedules/{schedule}/executions")


@router.post("")
def execute(
    caller: Operator, project: Project, base: Base, schedule: str, body: Body, nudge: Nudge, reply: Response
) -> Json:
    plan, given = plans.plan(project, schedule), unwrapped(body, "execution")
    refuse_others(given, ("params", "hiddenParams"), "execution")
    params = unmasked(present(given, "params"), plan)
    if (process := params.pop(PROCESS_ID, None)) not in (None, *plan.loads):
        raise DefinitionError(f'{PROCESS_ID}: "{schedule}" does not run "{process}". Leave the parameter out.')
    retry = _is_true(params.pop("retry", plan.params.get("retry", "false")))
    demand_to_run(caller, plan.params, params)
    id = run.queue(project, schedule, retry=retry, params=params, hidden=present(given, "hiddenParams")).id
    queued = outcomes.outcome(project, str(id))
    nudge()
    reply.headers["Location"] = link(base, "schedules", schedule, "executions", id)
    return shapes.execution(base, plan, queued)


@router.get("")
def list_executions(project: Project, base: Base, schedule: str, paging: Paging) -> Json:
    plan, found = plans.plan(project, schedule), outcomes.outcomes(project, schedule, paging.offset, paging.limit + 1)
    items = [shapes.execution(base, plan, each) for each in found[: paging.limit]]
    path = link(base, "schedules", schedule, "executions")
    return {"executions": paging.page(path, items, has_more=len(found) > paging.limit)}


@router.get("/{execution}")
def get_execution(project: Project, base: Base, schedule: str, execution: str) -> Json:
    return shapes.execution(base, plans.plan(project, schedule), outcomes.outcome(project, execution, schedule))


@router.delete("/{execution}", status_code=204)
def cancel_execution(_: Operator, project: Project, schedule: str, execution: str, nudge: Nudge) -> None:
    stop.cancel(project, outcomes.outcome(project, execution, schedule).id)
    nudge()


def _is_true(retry: str) -> bool:
    if (word := retry.strip().lower()) not in ("true", "false"):
        raise DefinitionError(f'retry: It must be true or false, not "{retry[:80]}".')
    return word == "true"
