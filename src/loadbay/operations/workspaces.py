"""Lists what each workspace of a load has of each dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

from loadbay.core.errors import DefinitionError
from loadbay.core.steps import StepContext
from loadbay.loads import DatasetState, HasWorkspaces, kind_of
from loadbay.operations.project import Defined, ProjectHandle


@dataclass(frozen=True)
class DatasetStates:
    load: str
    # How many there are on all pages, and where the next page starts, if there is one.
    workspaces: int
    next_offset: int | None
    datasets: list[DatasetState]


def datasets(
    project: ProjectHandle, load: str, *, workspaces: Sequence[str] = (), offset: int = 0, limit: int | None = None
) -> DatasetStates:
    """A page is of whole workspaces, in the order of their ids."""
    if offset < 0 or (limit is not None and limit < 1):
        raise DefinitionError("The offset must be 0 or more, and the limit 1 or more.")
    with project.catalog() as catalog:
        defined = project.defined(catalog)
    page = slice(offset, None if limit is None else offset + limit)
    kind = distributing(defined, load)
    total, states = kind.dataset_states(defined.load(load), StepContext(defined.environment), workspaces, page)
    return DatasetStates(load, total, page.stop if page.stop and page.stop < total else None, states)


def distributing(defined: Defined, name: str) -> HasWorkspaces:
    load = defined.load(name)
    if not isinstance(kind := kind_of(load.kind), HasWorkspaces):
        raise DefinitionError(f'"{name}" is of kind {load.kind}, which has no workspaces.')
    return kind
