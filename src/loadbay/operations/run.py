"""Run a plan to its end in this process, or say what that would do."""

import threading
from typing import Any

from loadbay import loads
from loadbay.catalog.executions import Execution
from loadbay.control.audience import Audience
from loadbay.control.plans import DEFAULT_THREADS, EVERY_LOAD, Plan
from loadbay.control.runner import execute
from loadbay.core.errors import DefinitionError, describe_error
from loadbay.core.steps import RunOptions, StepSpec
from loadbay.operations.history import find_execution
from loadbay.operations.project import Defined, ProjectHandle


def run(
    project: ProjectHandle,
    name: str | None = None,
    *,
    full: bool = False,
    threads: int | None = None,
    audience: Audience | None = None,
    cancel: threading.Event | None = None,
) -> Execution:
    defined, plan = _plan(project, name, full, threads)
    with project.catalog(create=True) as catalog:
        defined.store(catalog)
        outcome = execute(plan, catalog, audience or Audience(), cancel or threading.Event())
        return find_execution(catalog, outcome.execution_id)


def dry_run(project: ProjectHandle, name: str | None = None, *, full: bool = False) -> dict[str, Any]:
    """A load that cannot be explained is a step with an `error`, as it would be in a run."""
    _, plan = _plan(project, name, full, None)
    steps = []
    for load in plan.loads:
        try:
            steps += [_explain(spec, plan) for spec in plan.steps_of(load)]
        except Exception as error:
            steps.append({"name": load, "load": load, "error": describe_error(error)})
    return {"plan": plan.name, "steps": steps}


def _explain(spec: StepSpec, plan: Plan) -> dict[str, Any]:
    return {"name": spec.name, "load": spec.load, **loads.kind_of(spec.kind).explain(spec, plan.environment)}


def _plan(project: ProjectHandle, name: str | None, full: bool, threads: int | None) -> tuple[Defined, Plan]:
    if full and name is None:
        raise DefinitionError("--full loads everything again, so it needs the name of one load.")
    if threads is not None and threads < 1:
        raise DefinitionError("threads must be at least 1.")
    with project.catalog() as catalog:
        defined = project.defined(catalog)
    chosen = defined.loads if name is None else {name: defined.load(name)}
    if not chosen:
        raise DefinitionError(
            f"{project.root} has no loads. Add one to loadbay.yaml (`loadbay init` writes a starter), "
            "or pick another project with -C."
        )
    return defined, Plan(name or EVERY_LOAD, chosen, defined.environment, RunOptions(full), threads or DEFAULT_THREADS)
