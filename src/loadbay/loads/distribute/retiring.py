"""Finds the tables of a load's workspaces by their positions, so that those which have left the list are found too."""

import glob
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from loadbay.connectors import open_database
from loadbay.connectors.database import database_file
from loadbay.connectors.places import place_of, side
from loadbay.core.environment import Connection, Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName
from loadbay.core.steps import StepContext
from loadbay.definitions.distribute import VARIABLE, DistributeLoad
from loadbay.loads import Others
from loadbay.loads.distribute.positions import FEED
from loadbay.loads.distribute.states import open_stage
from loadbay.loads.distribute.workspaces import FILES, Workspace, listed, workspace_at
from loadbay.loads.holdings import Group, HeldTables, fed_by, sharing_check

_ANY_ID = "\x01"


def holdings(
    load: DistributeLoad, environment: Environment, others: Others, ids: Sequence[str] = ()
) -> list[HeldTables]:
    """Without ids, those of every workspace that can be found."""
    search = _Search(load, environment, others, set(ids))
    known = [each for each in _listed(load, environment) if not ids or each.id in ids]
    search.look(each.connection for each in known)
    general = side(load.to, environment) if load.to else None
    if general and not search.is_done:
        # Those that have left: in the one database, in one that is named for their id, or in any file that fits.
        if VARIABLE.search(general[0]):
            left = set(ids).difference(each.id for each in known)
            search.look(workspace_at(*general, id, id, environment).connection for id in left)
            search.look(() if search.is_done else _files(general[0], environment))
        else:
            search.look([general[0]])
    if missing := [id for id in ids if id not in search.seen]:
        raise DefinitionError(
            f'Nothing was dropped: no table of a workspace "{missing[0]}" was found. '
            "If it had a `to` of its own, list it again with that."
        )
    return search.found


class _Search:
    def __init__(self, load: DistributeLoad, environment: Environment, others: Others, ids: Collection[str]) -> None:
        self._environment, self._others, self._ids = environment, others, ids
        self._general = [side(load.to, environment)[1]] if load.to else []
        self._entries = {each.id or each.client_id: each for each in load.workspaces.entries}
        self._places: set[str] = set()
        self.found: list[HeldTables] = []
        self.seen: set[str] = set()

    @property
    def is_done(self) -> bool:
        return bool(self._ids) and self.seen.issuperset(self._ids)

    def look(self, connections: Iterable[str]) -> None:
        for name in sorted(set(connections)):
            connection = self._environment.connection(name)
            if (place := place_of(connection, self._environment)) not in self._places:
                self._places.add(place)
                if groups := self._groups(connection):
                    self.found.append(HeldTables(name, list(groups.values())))
                    self.seen.update(groups)

    def _groups(self, connection: Connection) -> dict[str, Group]:
        """A transaction for each workspace, since PostgreSQL cannot lock thousands of tables in one."""
        groups: dict[str, Group] = defaultdict(Group)
        with open_database(connection, StepContext(self._environment), create=False) as database:
            refuse_shared = sharing_check(database, self._others)
            default = database.resolve(TableName(None, "any")).schema
            for table, position in fed_by(database, FEED):
                id = position["workspace"]
                if (not self._ids or id in self._ids) and self._is_own(table, position, default):
                    refuse_shared(table)
                    noted = {key: position.get(key) for key in ("workspace", "client_id", "dataset")}
                    groups[id].tables[table] = noted | {"feed": FEED}
        return groups

    def _is_own(self, table: TableName, position: dict[str, Any], default: str | None) -> bool:
        """Whether the load's `to` leads there. If not, another distribution wrote it."""
        id, entry = position["workspace"], self._entries.get(position["workspace"])
        patterns = [side(entry.to, self._environment)[1]] if entry and entry.to else []
        for pattern in (*patterns, *self._general):
            own = workspace_at("", pattern, id, position.get("client_id") or id, self._environment)
            meant = TableName(own.schema or default, own.table(position["dataset"]).name)
            if str(meant).lower() == str(table).lower():
                return True
        return False


def _listed(load: DistributeLoad, environment: Environment) -> list[Workspace]:
    """The source may be gone, so it is asked only for databases that nothing else can find."""
    connection = side(load.to, environment)[0] if load.workspaces.query and load.to else ""
    if VARIABLE.search(connection) and _scheme(connection, environment) not in FILES:
        with open_stage(load, StepContext(environment)) as source:
            return listed(load, source, environment)
    return listed(load, None, environment)


def _files(template: str, environment: Environment) -> Iterator[str]:
    if (scheme := _scheme(template, environment)) in FILES:
        path = database_file(environment.connection(VARIABLE.sub(_ANY_ID, template)), environment.root)
        for file in glob.iglob(glob.escape(str(path)).replace(_ANY_ID, "*")):
            # An id's dots are escaped, which tells its file from a journal beside it.
            if file.count(".") == str(path).count("."):
                yield f"{scheme}:///{file}"


def _scheme(template: str, environment: Environment) -> str:
    return environment.expand(template).partition("://")[0].lower()
