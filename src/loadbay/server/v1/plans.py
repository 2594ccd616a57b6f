"""Read plans, and define them where the project file does not."""

from fastapi import APIRouter, Response

from loadbay.operations import defining, pages, plans
from loadbay.operations.pages import DEFAULT_LIMIT, Page
from loadbay.operations.plans import PlanView
from loadbay.server.access import Operator, demand_to_run
from loadbay.server.dependencies import Project
from loadbay.server.v1.asking import AfterName, Limit, Name, PlanRequest
from loadbay.server.v1.replies import reply

router = APIRouter(prefix="/plans", tags=["plans"])


@router.get("", response_model=Page[PlanView])
def list_plans(project: Project, after: AfterName = None, limit: Limit = DEFAULT_LIMIT) -> Response:
    """By name. Each load is also a plan of one."""
    return reply(pages.plans(project, after=after, limit=limit))


@router.get("/{plan}", response_model=PlanView)
def get_plan(plan: Name, project: Project) -> Response:
    return reply(plans.plan(project, plan))


@router.put("/{plan}", response_model=PlanView)
def define_plan(plan: Name, asked: PlanRequest, caller: Operator, project: Project) -> Response:
    """Make or replace a plan over the project's loads."""
    demand_to_run(caller, asked.params, plans.params_of(project, plan))
    return reply(defining.define_plan(project, plan, asked.written(), hidden=asked.hidden_params))


@router.delete("/{plan}", status_code=204)
def remove_plan(plan: Name, caller: Operator, project: Project) -> None:
    """Its queued runs are canceled. Its history stays."""
    demand_to_run(caller, plans.params_of(project, plan))
    defining.remove_plan(project, plan)
