"""The rows that a load has turned away."""

from loadbay.catalog.rejects import KeptReject
from loadbay.operations.project import ProjectHandle


def rejects(project: ProjectHandle, load: str, limit: int | None = None) -> list[KeptReject]:
    with project.catalog() as catalog:
        if not catalog.executions.newest(load, 1):
            project.defined(catalog).load(load)
        return catalog.rejects.of(load, limit)
