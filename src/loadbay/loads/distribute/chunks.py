"""What a step of a distribution is given. It can be pickled, and holds no secret that was given by reference."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from loadbay.loads.distribute.orders import Order
from loadbay.loads.distribute.workspaces import Workspace


@dataclass(frozen=True)
class Job:
    order: Order
    # Those that were not found idle.
    workspaces: tuple[Workspace, ...]
    # The ids of those that had no table.
    absent: frozenset[str]


@dataclass(frozen=True)
class Chunk:
    # Connections are by name or URL, as written.
    source: str
    # The target that is the source's own database, if any is.
    twin: str | None
    workspaces: tuple[Workspace, ...]
    jobs: tuple[Job, ...]
    # Why a workspace is not loaded at all, by its id.
    broken: Mapping[str, str]
    parallelism: int
    # Whether all the load's workspaces are in one database.
    is_single: bool

    @property
    def name(self) -> str:
        return "..".join(dict.fromkeys([self.workspaces[0].id, self.workspaces[-1].id]))


def by_connection(workspaces: Iterable[Workspace]) -> dict[str, list[Workspace]]:
    groups = defaultdict(list)
    for workspace in workspaces:
        groups[workspace.connection].append(workspace)
    return groups
