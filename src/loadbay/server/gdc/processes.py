"""Processes, which are loads: their logs, and the datasets that they distribute."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse

from loadbay.core.errors import DefinitionError, NotFoundError
from loadbay.definitions.records import Load
from loadbay.loads import DatasetState
from loadbay.operations import logs, outcomes, plans, workspaces
from loadbay.operations.accounts import ADMIN
from loadbay.operations.project import ProjectHandle, unknown_load
from loadbay.server.dependencies import Project
from loadbay.server.gdc.replies import Base, Json, Paging, instant, link

router = APIRouter()


@router.get("/dataload/processes")
def list_processes(project: Project, base: Base) -> Json:
    loads, own = _loads(project), f"{base}/dataload/processes"
    return {
        "processes": {"items": [_process(base, name, loads[name]) for name in sorted(loads)], "links": {"self": own}}
    }


@router.get("/dataload/processes/{process}")
def get_process(project: Project, base: Base, process: str) -> Json:
    if process not in (loads := _loads(project)):
        raise unknown_load(process, loads)
    return _process(base, process, loads[process])


@router.get("/dataload/processes/{process}/executions/{execution}/log")
def get_log(project: Project, process: str, execution: str) -> PlainTextResponse:
    """It is of the whole execution, whichever of its loads is named."""
    run = outcomes.outcome(project, execution)
    if process not in plans.plan(project, run.plan).loads:
        raise NotFoundError(f'"{process}" is no part of execution {run.id}.')
    lines = [(line.time, line.level, f"{line.step}: {line.message}") for line in logs.logs(project, run.id)]
    if run.start_time:
        lines.insert(0, (run.start_time, "info", f"Execution {run.id} of {run.plan} started."))
    if run.end_time:
        ending = " ".join(filter(None, (f"Execution {run.id} ended as {run.status}.", run.error, run.cause)))
        lines.append((run.end_time, "info" if run.status in ("OK", "CANCELED") else "error", ending))
    return PlainTextResponse("".join(f"{instant(time)} [{level.upper()}] {said}\n" for time, level, said in lines))


@router.get("/datasets")
def list_datasets(
    project: Project,
    base: Base,
    paging: Paging,
    workspace: Annotated[list[str], Query(default_factory=list)],
    process: str | None = None,
) -> Json:
    """The offset and the limit count workspaces."""
    load = process or _only_distribution(_loads(project))
    found = workspaces.datasets(project, load, workspaces=workspace, offset=paging.offset, limit=paging.limit)
    items = [_dataset(state) for state in found.datasets]
    return {"datasets": paging.page(f"{base}/datasets", items, has_more=found.next_offset is not None)}


def _loads(project: ProjectHandle) -> Mapping[str, Load]:
    with project.catalog() as catalog:
        return project.defined(catalog).loads


def _only_distribution(loads: Mapping[str, Load]) -> str:
    names = [name for name, load in loads.items() if load.kind == "distribute"]
    if not names:
        raise NotFoundError("The project has no load of kind distribute, and so no datasets.")
    if len(names) > 1:
        raise DefinitionError(f"Say whose datasets with ?process=. There are: {', '.join(names)}.")
    return names[0]


def _process(base: str, name: str, load: Load) -> Json:
    fields = {"name": name, "type": "DATALOAD" if load.kind == "distribute" else "ETL", "kind": load.kind}
    links = {"self": link(base, "dataload", "processes", name)}
    return {"process": fields | {"executables": [], "ownerLogin": ADMIN, "links": links}}


def _dataset(state: DatasetState) -> Json:
    fields = {
        "identifier": f"dataset.{state.dataset}",
        "workspace": state.workspace,
        "clientId": state.client_id,
        "table": state.table,
        "loaded": state.is_loaded,
        "lslts": state.lslts,
        "customUploadState": state.custom_upload_state,
        "error": state.error,
    }
    return {"dataset": fields}
