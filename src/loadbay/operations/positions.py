"""How far each table of a replication has been read. The positions are in the target, so this opens it."""

from loadbay.core.errors import DefinitionError
from loadbay.definitions.replicate import ReplicateLoad
from loadbay.loads.replicate.standings import TablePosition, positions_of
from loadbay.operations.project import ProjectHandle


def positions(project: ProjectHandle, name: str) -> list[TablePosition]:
    with project.catalog() as catalog:
        defined = project.defined(catalog)
    if not isinstance(load := defined.load(name), ReplicateLoad):
        raise DefinitionError(f'"{name}" is of kind {load.kind}. Only a load of kind replicate has positions to list.')
    return positions_of(load, defined.environment)
