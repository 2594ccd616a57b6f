"""What a distribution would do, and what would stop it. Nothing is written."""

from typing import Any

from loadbay.connectors import dialect_of, open_database
from loadbay.connectors.places import side
from loadbay.core.environment import Environment
from loadbay.core.errors import LoadbayError
from loadbay.core.steps import StepContext
from loadbay.definitions.distribute import VARIABLE, DistributeLoad
from loadbay.loads.distribute.chunks import Chunk, Job, by_connection
from loadbay.loads.distribute.expansion import chunks_of
from loadbay.loads.distribute.parameters import Request
from loadbay.loads.distribute.states import open_stage


def explained(chunk: Chunk) -> dict[str, Any]:
    facts = {
        "workspaces": [workspace.id for workspace in chunk.workspaces],
        "datasets": {job.order.dataset.name: _explained(job) for job in chunk.jobs},
        "error": "\n".join(f'Workspace "{id}": {reason}' for id, reason in chunk.broken.items()),
    }
    return {name: fact for name, fact in facts.items() if fact}


def problems(load: DistributeLoad, environment: Environment, *, offline: bool) -> list[str]:
    try:
        environment.connection(side(load.source, environment)[0])
        for uri in load.destinations().values():
            dialect_of(environment.connection(side(VARIABLE.sub("x", uri), environment)[0]))
        chunks = [] if offline else chunks_of(load, Request(), environment)
        jobs = [job for chunk in chunks for job in chunk.jobs]
        found = [f'Workspace "{id}": {reason}' for chunk in chunks for id, reason in chunk.broken.items()]
        if jobs:
            with open_stage(load, StepContext(environment)) as source:
                datasets = {job.order.dataset.name: job.order.dataset for job in jobs}.values()
                sides = [dataset.side.table for dataset in datasets if dataset.side]
                found += source.missing_rights([*(dataset.table for dataset in datasets), *sides])
    except LoadbayError as error:
        return [str(error)]
    return list(dict.fromkeys([*found, *(problem for job in jobs for problem in _of_targets(job, environment))]))


def _of_targets(job: Job, environment: Environment) -> list[str]:
    found = []
    for name, group in by_connection(job.workspaces).items():
        try:
            with open_database(environment.connection(name), StepContext(environment), create=False) as database:
                for workspace in group:
                    found += database.missing_rights(database.resolve(workspace.table(job.order.dataset.name)))
        except LoadbayError as error:
            found.append(str(error))
    return found


def _explained(job: Job) -> dict[str, Any]:
    order, asked = job.order, job.order.asked
    facts = {
        "from": str(order.dataset.table.name),
        "mode": "full" if order.is_full else "incremental",
        "key": list(order.dataset.key),
        "fields": list(order.dataset.fields),
        "start": asked.start,
        "end": asked.end,
        "condition": order.condition,
        "workspaces": [workspace.id for workspace in job.workspaces],
        "new": sorted(job.absent),
    }
    return {name: fact for name, fact in facts.items() if fact}
