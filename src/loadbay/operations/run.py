"""Run a plan to its end in this process, resume it, or say what a run would do."""

import hashlib
import json
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from loadbay import loads
from loadbay.catalog import Catalog
from loadbay.catalog.executions import Execution, Request
from loadbay.control.audience import Audience
from loadbay.control.plans import EVERY_LOAD, Plan
from loadbay.control.runner import POLL_SECONDS, execute
from loadbay.core.errors import CanceledError, ConflictError, DefinitionError, PlanActiveError, describe_error
from loadbay.core.steps import StepSpec
from loadbay.definitions.distribute import DistributeLoad
from loadbay.definitions.plans import MAX_THREADS
from loadbay.operations.hidden import encrypted
from loadbay.operations.history import DEFAULT_LIMIT, execution, find_execution, find_of_plan
from loadbay.operations.plans import plan_of
from loadbay.operations.project import Defined, ProjectHandle
from loadbay.operations.upkeep import orders_of, upkeep_of


@dataclass(frozen=True)
class Asked:
    """What a person may say about one run."""

    full: bool = False
    start: str | None = None
    end: str | None = None
    threads: int | None = None
    params: Mapping[str, str] = field(default_factory=dict)
    select: str | Sequence[str] = ()
    workspace: str | Sequence[str] = ()
    # Without a zone it is UTC, so that a date means the same on every machine.
    effective_time: datetime | str | None = None
    description: str | None = None
    reference: str | None = None
    wait: bool = False


def run(
    project: ProjectHandle,
    name: str | None = None,
    *,
    audience: Audience | None = None,
    cancel: threading.Event | None = None,
    **keys: Any,
) -> Execution:
    """`keys` are those of `Asked`."""
    asked, audience, cancel = Asked(**keys), audience or Audience(), cancel or threading.Event()
    while True:
        defined, plan = _plan(project, name, asked)
        if asked.full:
            _refuse_lossy_full(plan)
        with project.catalog(create=True) as catalog:
            defined.store(catalog)
            request = Request(description=asked.description, reference=asked.reference)
            try:
                return _execute(project, defined, plan, catalog, audience, cancel, request)
            except PlanActiveError:
                if not asked.wait:
                    raise
                _wait_for_turn(plan.name, catalog, audience, cancel)


def queue(
    project: ProjectHandle,
    name: str | None = None,
    *,
    retry: bool = False,
    key: str | None = None,
    hidden: Mapping[str, str] | None = None,
    **keys: Any,
) -> Execution:
    """Leave the run to `serve`. With `retry`, the schedule's `retry` applies to it.

    A request whose `key` is known gets the execution that it got before.
    """
    asked, name_or_all = Asked(**keys), name or EVERY_LOAD
    if asked.wait or asked.threads:
        raise DefinitionError("A queued run waits its turn and has the plan's threads. Leave out --wait and --threads.")
    # Without the hidden values, which could be guessed from it.
    said = json.dumps([vars(asked), retry, sorted(hidden or ())], sort_keys=True, default=str)
    digest = hashlib.sha256(said.encode()).hexdigest()
    with project.catalog() as catalog:
        # Before the checks, since what was right then may be refused now.
        if key and (id := catalog.request_keys.answer(name_or_all, key, digest)):
            return find_execution(catalog, id)
    _, plan = _plan(project, name, asked)
    check_params(plan)
    if asked.full:
        _refuse_lossy_full(plan)
    secrets = encrypted(plan.environment, hidden or {}, asked.params)
    request = Request(plan.options, plan.select, asked.description, asked.reference, hidden=secrets)
    with project.catalog(create=True) as catalog, catalog.database.transaction():
        if not (key and (id := catalog.request_keys.answer(plan.name, key, digest))):
            id = catalog.queue.ask(plan.name, request, wants_retry=retry)
            if key:
                catalog.request_keys.add(plan.name, key, digest, id)
        return find_execution(catalog, id)


def queue_resume(project: ProjectHandle, id: int) -> Execution:
    """Leave to `serve` what the execution did not get done."""
    old = execution(project, id)
    if old.end_time is None:
        raise ConflictError(f"Execution {id} has not ended. Wait for its end, or cancel it.")
    if old.status == "OK" or (old.steps and all(step.status == "OK" for step in old.steps)):
        raise ConflictError(f"Execution {id} has no step that did not succeed, so there is none to resume.")
    with project.catalog() as catalog:
        plan_of(project.defined(catalog), old.plan)
        request = replace(catalog.executions.request(id), resumed_from=id)
        with catalog.database.transaction():
            if (new := catalog.queue.add(old.plan, "MANUAL", request)) is None:
                later = catalog.executions.resume_of(id)
                raise ConflictError(f"Execution {id} has been resumed already, by execution {later}.")
            if running := catalog.executions.active(old.plan):
                catalog.executions.want(running)
            return find_execution(catalog, new)


def resume(
    project: ProjectHandle,
    id_or_plan: int | str | None = None,
    *,
    threads: int | None = None,
    audience: Audience | None = None,
    cancel: threading.Event | None = None,
) -> Execution:
    """Run what did not succeed, with the first execution's parameters and times and today's definitions."""
    with project.catalog() as catalog:
        old = find_of_plan(catalog, id_or_plan or EVERY_LOAD)
        if old.end_time is None:
            raise catalog.executions.refusal(old.plan)
        left = dict.fromkeys(step.load for step in old.steps if step.status != "OK")
        if not left:
            raise _nothing_left(old, catalog)
        defined, request = project.defined(catalog), catalog.executions.request(old.id)
        # A plan that has been renamed or removed since leaves its loads as they define themselves.
        known = plan_of(defined, old.plan if old.plan in defined.plans else EVERY_LOAD)
        chosen = {name: known.loads.get(name) or defined.loads[name] for name in left if name in defined.loads}
        if not chosen:
            raise DefinitionError(f"The loads that execution {old.id} left undone are no longer defined.")
        # A run of the schedule has recorded none of its plan's parameters.
        options = replace(request.options, params={**known.options.params, **request.options.params})
        plan = replace(known, name=old.plan, loads=chosen, options=options, select=request.select)
        plan = replace(plan, done=catalog.steps.succeeded(old.id), threads=_threads(threads) or plan.threads)
        defined.store(catalog)
        request = replace(request, resumed_from=old.id)
        return _execute(project, defined, plan, catalog, audience or Audience(), cancel or threading.Event(), request)


def _nothing_left(old: Execution, catalog: Catalog) -> DefinitionError:
    """A trial with --select hides the failure before it. That is only named, as its resume may repeat the trial."""
    said = f"Execution {old.id} has no step that did not succeed, so there is none to resume."
    earlier = (e for e in catalog.executions.newest(old.plan, DEFAULT_LIMIT) if e.plan == old.plan and e.id <= old.id)
    whole = next((each for each in earlier if not catalog.executions.request(each.id).select), None)
    if whole and whole.id != old.id and whole.status != "OK":
        said += f" The last run without --select ended as {whole.status}: loadbay resume {whole.id}"
    return DefinitionError(said)


def _execute(
    project: ProjectHandle,
    defined: Defined,
    plan: Plan,
    catalog: Catalog,
    audience: Audience,
    cancel: threading.Event,
    request: Request,
) -> Execution:
    ended = find_execution(catalog, execute(plan, catalog, audience, cancel, request=request).execution_id)
    upkeep_of(project, audience).last_turn(catalog, orders_of(defined), in_haste=cancel.is_set())
    return ended


def dry_run(project: ProjectHandle, name: str | None = None, **keys: Any) -> dict[str, Any]:
    """A load that cannot be explained is a step with an `error`, as it would be in a run."""
    _, plan = _plan(project, name, Asked(**keys))
    now = project.now()
    options = replace(plan.options, load_time=now, effective_time=plan.options.effective_time or now)
    plan, steps = replace(plan, options=options), []
    for load, needs in plan.edges().items():
        try:
            expansion = plan.expand(load)
        except Exception as error:
            steps.append({"name": load, "load": load, "error": describe_error(error)})
            continue
        for step, spec in expansion.steps.items():
            waits: dict[str, Any] = {"waits_for": before} if (before := [*needs, *expansion.edges[step]]) else {}
            steps.append({"name": step, "load": load, **waits, **_explain(spec, plan)})
    if not steps and plan.select:
        raise DefinitionError(plan.nothing_selected)
    return {"plan": plan.name, "steps": steps}


def _explain(spec: StepSpec, plan: Plan) -> dict[str, Any]:
    try:
        return loads.kind_of(spec.kind).explain(spec, plan.environment)
    except Exception as error:
        return {"error": describe_error(error)}


def _plan(project: ProjectHandle, name: str | None, asked: Asked) -> tuple[Defined, Plan]:
    if asked.full and name is None:
        raise DefinitionError("--full loads everything again, so it needs the name of a load or plan.")
    if asked.full and (asked.start, asked.end) != (None, None):
        raise DefinitionError("--full loads everything again, and --from and --to only a range. Give one or the other.")
    with project.catalog() as catalog:
        defined = project.defined(catalog)
    plan = plan_of(defined, name or EVERY_LOAD)
    if not plan.loads:
        raise DefinitionError(
            f"{project.root} has no loads. Add one to loadbay.yaml (`loadbay init` writes a starter), "
            "or pick another project with -C."
        )
    params = {**plan.options.params, **{key: _text(value) for key, value in asked.params.items()}}
    options = replace(plan.options, full=asked.full, params=params, effective_time=_moment(asked.effective_time))
    start, end = (None if bound is None else str(bound) for bound in (asked.start, asked.end))
    options = replace(options, start=start, end=end, workspaces=several(asked.workspace))
    threads = _threads(asked.threads) or plan.threads
    plan = replace(plan, options=options, select=several(asked.select), threads=threads)
    _refuse_unused(plan)
    return defined, plan


def several(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def _text(value: object) -> str:
    return json.dumps(value, default=str) if isinstance(value, list | dict) else str(value)


def _refuse_unused(plan: Plan) -> None:
    """What no load would heed must not look as if it had been."""
    distributions = [load for load in plan.loads.values() if isinstance(load, DistributeLoad)]
    if plan.options.workspaces and not distributions:
        raise DefinitionError("--workspace is for a load of kind distribute, and this run has none.")
    # Any other kind, and any test, may use a parameter of any name in its SQL.
    if plan.options.params and sum(not load.tests for load in distributions) == len(plan.loads):
        from loadbay.loads.distribute.parameters import refuse_unused

        refuse_unused(plan.options.params)


def check_params(plan: Plan) -> None:
    """Whoever queues a run does not see it start, so all that can be told without a source is told now."""
    from loadbay.loads.distribute.admission import admit
    from loadbay.loads.distribute.parameters import NAMES

    _refuse_unused(plan)
    distributions = [load for load in plan.loads.values() if isinstance(load, DistributeLoad)]
    for load in distributions:
        admit(load, plan.options, plan.environment)
    if not distributions and (unheeded := [name for name in NAMES if plan.options.params.get(name)]):
        raise DefinitionError(f'{unheeded[0]} is for a load of kind distribute, and "{plan.name}" has none.')


def _threads(threads: int | None) -> int | None:
    if threads is not None and not 1 <= threads <= MAX_THREADS:
        raise DefinitionError(f"threads must be at least 1 and at most {MAX_THREADS}.")
    return threads


def _moment(given: datetime | str | None) -> datetime | None:
    if given is None:
        return None
    try:
        moment = datetime.fromisoformat(str(given))
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise DefinitionError(
            f'The effective time "{given}" is not a time. Write it as 2026-04-01 or 2026-04-01T02:30+02:00.'
        ) from None


def _refuse_lossy_full(plan: Plan) -> None:
    for name, load in plan.loads.items():
        kind = loads.kind_of(load.kind)
        if isinstance(kind, loads.RefusesFull) and plan.selects(name):
            kind.check_full(load, plan.environment)


def _wait_for_turn(plan: str, catalog: Catalog, audience: Audience, cancel: threading.Event) -> None:
    if active := catalog.executions.active(plan):
        audience.log(plan, "info", f"Waiting for execution {active} to end.")
        catalog.executions.want(active)
    while catalog.executions.active(plan):
        if cancel.is_set():
            raise CanceledError("Canceled.")
        time.sleep(POLL_SECONDS)
