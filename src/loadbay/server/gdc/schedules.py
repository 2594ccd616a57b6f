"""Schedules: every plan, and every load as a plan of one."""

from fastapi import APIRouter, Response

from loadbay.core.errors import ConflictError, DefinitionError
from loadbay.operations import defining, outcomes, plans, schedules
from loadbay.operations.plans import PlanView
from loadbay.operations.project import ProjectHandle
from loadbay.operations.schedules import Listed
from loadbay.server.access import Operator, demand_to_run
from loadbay.server.dependencies import Nudge, Project
from loadbay.server.gdc import shapes
from loadbay.server.gdc.bodies import Body, unwrapped
from loadbay.server.gdc.replies import Base, Json, Paging, link
from loadbay.server.gdc.wishes import Wish, wish_of

router = APIRouter(prefix="/schedules")


@router.get("")
def list_schedules(project: Project, base: Base, paging: Paging) -> Json:
    every = plans.plans(project)
    items = [_shown(project, base, plan) for plan in every[paging.offset : paging.end]]
    return {"schedules": paging.page(f"{base}/schedules", items, has_more=paging.end < len(every))}


@router.post("", status_code=201)
def create_schedule(caller: Operator, project: Project, base: Base, body: Body, nudge: Nudge, reply: Response) -> Json:
    wish = wish_of(unwrapped(body, "schedule"))
    demand_to_run(caller, wish.params)
    id = wish.new_id()
    plain = {"loads": [_load(project, wish)], "params": wish.params, "schedule": wish.schedule()}
    notes = {"name": wish.name or id, "owner": caller.name, "state": wish.state}
    plan = defining.define_plan(project, id, plain, hidden=wish.hidden, notes=notes, must_be_new=True)
    nudge()
    reply.headers["Location"] = link(base, "schedules", id)
    return _shown(project, base, plan)


@router.get("/{schedule}")
def get_schedule(project: Project, base: Base, schedule: str) -> Json:
    return _shown(project, base, plans.plan(project, schedule))


@router.put("/{schedule}")
def update_schedule(caller: Operator, project: Project, base: Base, schedule: str, body: Body, nudge: Nudge) -> Json:
    old = plans.plan(project, schedule)
    state = shapes.state_of(old, _listed(project, old))
    wish = wish_of(unwrapped(body, "schedule"), old, state)
    is_same_job = (wish.process, wish.params, wish.hidden, wish.name or shapes.name_of(old)) == (
        shapes.process_of(old),
        old.params,
        dict.fromkeys(old.hidden_params),
        shapes.name_of(old),
    )
    is_same_rhythm = wish.rhythm == shapes.rhythm_of(old)
    # Any operator may switch off what only an administrator may run.
    if not (is_same_job and is_same_rhythm and wish.state == "DISABLED"):
        demand_to_run(caller, old.params, wish.params)
    if old.origin == "api":
        _redefine(project, old, wish)
    elif not is_same_job:
        raise ConflictError(
            f'"{schedule}" is not defined through the API, so its name and parameters cannot be changed here. '
            "Change its definition, or create another schedule for the process."
        )
    elif not is_same_rhythm:
        _retime(project, old, wish)
    new = plans.plan(project, schedule)
    if shapes.state_of(new, _listed(project, new)) != wish.state:
        if new.schedule is None:
            raise ConflictError(f'"{schedule}" runs only when it is asked to, so there is nothing to disable.')
        schedules.switch(project, schedule, wish.state == "ENABLED")
    nudge()
    return _shown(project, base, new)


@router.delete("/{schedule}", status_code=204)
def delete_schedule(caller: Operator, project: Project, schedule: str, nudge: Nudge) -> None:
    demand_to_run(caller, plans.plan(project, schedule).params)
    defining.remove_plan(project, schedule)
    nudge()


def _redefine(project: ProjectHandle, old: PlanView, wish: Wish) -> None:
    with project.catalog() as catalog:
        stored = project.defined(catalog).amendments[old.name].plan or {}
    plain = stored | {"params": wish.params, "schedule": wish.schedule(old)}
    if wish.process != shapes.process_of(old):
        plain |= {"loads": [_load(project, wish)], "exclude": [], "overrides": {}}
    notes = old.notes | {"name": wish.name or shapes.name_of(old), "state": wish.state}
    defining.define_plan(project, old.name, plain, hidden=wish.hidden, notes=notes)


def _retime(project: ProjectHandle, old: PlanView, wish: Wish) -> None:
    if plain := wish.schedule(old):
        defining.set_schedule(project, old.name, plain)
    elif shapes.rhythm_of(old) != shapes.NO_RHYTHM:
        defining.remove_schedule(project, old.name)


def _load(project: ProjectHandle, wish: Wish) -> str:
    """A plan would take a pattern too, which is no process."""
    with project.catalog() as catalog:
        defined = project.defined(catalog)
    try:
        defined.load(wish.process)
    except DefinitionError as error:
        raise DefinitionError(f"{shapes.PROCESS_ID}: {error}") from None
    return wish.process


def _listed(project: ProjectHandle, plan: PlanView) -> Listed | None:
    return schedules.schedule(project, plan.name) if plan.schedule and plan.loads else None


def _shown(project: ProjectHandle, base: str, plan: PlanView) -> Json:
    return shapes.schedule(base, plan, _listed(project, plan), *outcomes.latest(project, plan.name))
