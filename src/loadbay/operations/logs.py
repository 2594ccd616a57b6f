"""What an execution's steps have said."""

import time
from collections.abc import Iterator

from loadbay.catalog.logs import LogLine
from loadbay.core.errors import DefinitionError
from loadbay.operations.history import find_execution
from loadbay.operations.project import ProjectHandle

FOLLOW_SECONDS = 0.2


def logs(
    project: ProjectHandle, id_or_name: int | str, step: str | None = None, *, follow: bool = False, debug: bool = False
) -> Iterator[LogLine]:
    """A load's name stands for all of its steps. With `follow`, go on until the execution has ended."""
    with project.catalog() as catalog:
        execution = find_execution(catalog, id_or_name)
        names = [known.name for known in execution.steps]
        is_load = any(known.load == step for known in execution.steps)
        # A running load may not have expanded into its steps yet.
        is_to_come = execution.end_time is None and any(f"{step}".startswith(f"{name}.") for name in names)
        if step is not None and step not in names and not is_load and not is_to_come:
            raise DefinitionError(f'Execution {execution.id} has no step "{step}". It has: {", ".join(names)}.')
        seen = 0
        while True:
            # The state was read before the lines, so the last of them are not missed.
            for line in catalog.logs.of(execution.id, step, after=seen):
                seen = line.id
                if debug or line.level != "debug":
                    yield line
            if not follow or execution.end_time is not None:
                return
            time.sleep(FOLLOW_SECONDS)
            catalog.executions.close_orphans()
            execution = find_execution(catalog, execution.id)
