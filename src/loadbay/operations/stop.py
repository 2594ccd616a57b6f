"""Cancel an active execution, from any process. It reads no definition, so a broken project file is no obstacle."""

import time

from loadbay.catalog.executions import Execution
from loadbay.core.errors import DefinitionError
from loadbay.operations.history import find_execution, find_of_plan, require_execution
from loadbay.operations.project import ProjectHandle

LONGEST_WAIT = 30
_POLL_SECONDS = 0.02


def stop(project: ProjectHandle, id_or_plan: int | str | None = None) -> Execution:
    """Return the execution once it has ended, or as it is if its owner answers and a step still will not stop."""
    with project.catalog() as catalog:
        executions = catalog.executions
        if id_or_plan is None and not executions.active("*") and (others := executions.all_active()):
            listed = ", ".join(f"{id} of {plan}" for id, plan in others)
            raise DefinitionError(f"Say which execution to stop. Active are: {listed}.")
        execution = find_of_plan(catalog, id_or_plan or "*")
        if execution.end_time and id_or_plan in catalog.steps.claimed():
            holder = find_execution(catalog, str(id_or_plan))
            raise DefinitionError(
                f'"{id_or_plan}" is running as part of the plan "{holder.plan}". Stop that: loadbay stop {holder.id}'
            )
        if not executions.cancel(execution.id):
            return execution
        deadline = time.monotonic() + LONGEST_WAIT
        while executions.active(execution.plan) == execution.id and time.monotonic() < deadline:
            executions.close_if_silent(execution.id)
            time.sleep(_POLL_SECONDS)
        return find_execution(catalog, execution.id)


def cancel(project: ProjectHandle, id: int) -> Execution:
    """Do not wait for its end. One that has ended stays as it is."""
    with project.catalog() as catalog:
        require_execution(catalog, id)
        if catalog.executions.cancel(id):
            catalog.executions.close_if_silent(id)
        return find_execution(catalog, id)
