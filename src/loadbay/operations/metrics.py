"""The figures that monitoring collects. Their cost depends on the number of loads and plans, and not on history."""

from dataclasses import dataclass

from loadbay.catalog.totals import ExecutionTotal, StepTotal
from loadbay.operations.project import ProjectHandle
from loadbay.operations.status import Status, status


@dataclass(frozen=True)
class Figures:
    status: Status
    # How many executions wait, for every plan.
    depths: dict[str, int]
    executions: list[ExecutionTotal]
    steps: list[StepTotal]


def figures(project: ProjectHandle) -> Figures:
    found = status(project, ask_sources=False)
    with project.catalog() as catalog:
        depths = {load.name: 0 for load in found.loads} | catalog.queue.depths()
        return Figures(found, depths, catalog.totals.of_executions(), catalog.totals.of_steps())
