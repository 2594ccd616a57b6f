"""Which options of a run a plan's loads would heed."""

from dataclasses import dataclass

from loadbay.definitions.distribute import DistributeLoad
from loadbay.definitions.records import Load
from loadbay.definitions.replicate import ReplicateLoad
from loadbay.operations.plans import plan_of
from loadbay.operations.project import ProjectHandle


@dataclass(frozen=True)
class RunChoices:
    plan: str
    loads: list[str]
    # The plan's own. Its hidden ones are not among them.
    params: dict[str, str]
    takes_full: bool
    takes_range: bool
    takes_workspaces: bool


def run_choices(project: ProjectHandle, name: str) -> RunChoices:
    with project.catalog() as catalog:
        plan = plan_of(project.defined(catalog), name)
    loads = plan.loads.values()
    return RunChoices(
        name,
        list(plan.loads),
        dict(plan.options.params),
        takes_full=any(load.kind in ("files", "replicate", "distribute", "transform") for load in loads),
        takes_range=any(map(_has_cursor, loads)),
        takes_workspaces=any(isinstance(load, DistributeLoad) for load in loads),
    )


def _has_cursor(load: Load) -> bool:
    if isinstance(load, ReplicateLoad):
        return "cursor" in (load.method, *(table.method for table in load.tables.values()))
    return isinstance(load, DistributeLoad)
