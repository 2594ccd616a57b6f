"""An execution as someone watches it: how it stands, its graph, and the end of its log."""

from dataclasses import dataclass

from loadbay.catalog.executions import Execution, Request
from loadbay.catalog.logs import LogLine
from loadbay.catalog.steps import Step
from loadbay.operations import history
from loadbay.operations.project import ProjectHandle

PAGE_LINES = 300


@dataclass(frozen=True)
class Watched:
    execution: Execution
    request: Request
    resumed_by: int | None
    is_stopping: bool
    # The step that was asked about, if there is one of that name, and the steps or loads that it waits for.
    step: Step | None
    step_needs: list[str]

    @property
    def is_resumable(self) -> bool:
        execution = self.execution
        is_left = any(step.status != "OK" for step in execution.steps) or not execution.steps
        return is_left and execution.status != "OK" and execution.end_time is not None and self.resumed_by is None

    @property
    def first_failure(self) -> Step | None:
        failed = (step for step in self.execution.steps if step.status in ("ERROR", "TIMEOUT"))
        return min(failed, key=lambda step: step.end_time or self.execution.created_time, default=None)


@dataclass(frozen=True)
class Graph:
    execution: Execution
    # By name, what it waits for. A step waits only for steps of its own load.
    load_needs: dict[str, list[str]]
    step_needs: dict[str, list[str]]


@dataclass(frozen=True)
class LogEnd:
    lines: list[LogLine]
    has_earlier: bool


def watch(project: ProjectHandle, id: int, step_name: str | None = None) -> Watched:
    execution, needs = history.execution(project, id), []
    step = next((step for step in execution.steps if step.name == step_name), None)
    with project.catalog() as catalog:
        if step:
            needs += catalog.steps.needs(id, "step", [step.name]).get(step.name, [])
            needs += catalog.steps.needs(id, "load", [step.load]).get(step.load, [])
        request, resumed_by = catalog.executions.request(id), catalog.executions.resume_of(id)
        return Watched(execution, request, resumed_by, catalog.progress.is_stopping(id), step, needs)


def graph(project: ProjectHandle, id: int) -> Graph:
    execution = history.execution(project, id)
    with project.catalog() as catalog:
        of_loads = catalog.steps.needs(id, "load", {step.load for step in execution.steps})
        return Graph(execution, of_loads, catalog.steps.needs(id, "step", [step.name for step in execution.steps]))


def log_end(project: ProjectHandle, id: int, step: str | None, after: int = 0, before: int | None = None) -> LogEnd:
    with project.catalog() as catalog:
        history.require_execution(catalog, id)
        lines = catalog.progress.last_lines(id, step, after, before, PAGE_LINES + 1)
    return LogEnd(lines[-PAGE_LINES:], len(lines) > PAGE_LINES)
