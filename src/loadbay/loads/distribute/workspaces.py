"""The workspaces of a load, and where each one's tables are. An id is text, whatever characters it has."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

from loadbay.connectors.database import database_file
from loadbay.connectors.places import place_of, side
from loadbay.connectors.source import Source
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName
from loadbay.core.patterns import covers
from loadbay.definitions.distribute import VARIABLE, DistributeLoad
from loadbay.definitions.problems import suggest
from loadbay.loads.distribute import lists
from loadbay.writing.bookkeeping import SCHEMA

if TYPE_CHECKING:
    from loadbay.loads.distribute.parameters import Request
    from loadbay.loads.distribute.stage import Dataset

FILES = ("duckdb", "sqlite")
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_UP_TO_PATH = re.compile(r"[\w+]+://[^/?]*/[^?@]*")
_POSTGRES_BYTES = 63
_SHOWN = 20


@dataclass(frozen=True)
class Workspace:
    id: str
    client_id: str
    # A name or URL, with its references as written.
    connection: str
    schema: str | None
    # A table's name before and after the dataset's. It is no pattern, since an id may have a "*".
    around: tuple[str, str] = ("", "")
    # The highest goes first.
    priority: int = 0

    def table(self, dataset: str) -> TableName:
        return TableName(self.schema, dataset.join(self.around))


def workspaces_of(
    load: DistributeLoad, request: "Request", source: Source, environment: Environment, datasets: Sequence["Dataset"]
) -> list[Workspace]:
    """Return those that the request asks for, the first to load first."""
    workspaces = chosen(all_workspaces(load, source, environment, datasets), request.workspaces)
    if request.groups_query is None:
        return workspaces
    ranks = lists.ranks(source, request.groups_query, request.groups)
    ranked = [
        Workspace(each.id, each.client_id, each.connection, each.schema, each.around, -ranks[each.client_id])
        for each in workspaces
        if each.client_id in ranks
    ]
    return sorted(ranked, key=lambda each: -each.priority)


def all_workspaces(
    load: DistributeLoad, source: Source, environment: Environment, datasets: Sequence["Dataset"]
) -> list[Workspace]:
    """Refuse them all if any two would share a table: neither may have it, and a run of one must not take it."""
    workspaces = listed(load, source, environment)
    if found := _collisions(load, workspaces, [dataset.name for dataset in datasets], source, environment):
        more = [f"and {len(found) - _SHOWN:,} more"] if len(found) > _SHOWN else []
        advice = "Nothing was loaded. Give these workspaces other ids, or each a `to` of its own."
        raise DefinitionError("\n".join([*found[:_SHOWN], *more, advice]))
    return workspaces


def listed(load: DistributeLoad, source: Source | None, environment: Environment) -> list[Workspace]:
    """Without a source, return only those that the definition names."""
    entries = [
        (each.id or each.client_id or "", each.client_id or each.id or "", each.to) for each in load.workspaces.entries
    ]
    if load.workspaces.query and source:
        entries = [(id, client_id, None) for id, client_id in lists.ids(source, load.workspaces.query)]
    sides = cache(partial(side, environment=environment))
    return [workspace_at(*sides(to or load.to), id, client_id, environment) for id, client_id, to in entries]


def chosen(workspaces: Sequence[Workspace], ids: Iterable[str]) -> list[Workspace]:
    """Return those with these ids, or all if none is given."""
    wanted, known = dict.fromkeys(ids), {each.id for each in workspaces}
    if unknown := [id for id in wanted if id not in known]:
        raise DefinitionError(
            "\n".join(f'There is no workspace "{id}".{suggest(id, known)}' for id in unknown[:_SHOWN])
        )
    return [each for each in workspaces if not wanted or each.id in wanted]


def workspace_at(connection: str, pattern: TableName, id: str, client_id: str, environment: Environment) -> Workspace:
    """Ids are filled in once, into a `to` that is already split and parsed, so nothing in them is ever read."""
    values = {"id": id, "client_id": client_id}

    def filled(text: str) -> str:
        return VARIABLE.sub(lambda match: values[match[1]], text) if "$" in text else text

    def escaped(match: re.Match[str]) -> str:
        value = values[match[1]]
        if _UNSAFE.search(value) and not _UP_TO_PATH.fullmatch(environment.expand(connection[: match.start()])):
            raise DefinitionError(
                f'The id "{value}" cannot name a connection, a host or a login. '
                'There it may only have the letters a to z, digits, "_" and "-".'
            )
        return _UNSAFE.sub(lambda each: "".join(f"%{byte:02X}" for byte in each[0].encode()), value)

    before, _, after = pattern.name.partition("*")
    schema = pattern.schema and filled(pattern.schema)
    return Workspace(id, client_id, VARIABLE.sub(escaped, connection), schema, (filled(before), filled(after)))


def make_folders(workspaces: Iterable[Workspace], environment: Environment) -> None:
    """A new workspace's file may be the first in its folder."""
    for name in {each.connection for each in workspaces}:
        with suppress(DefinitionError, OSError):  # Opening the file then fails that workspace alone.
            if (connection := environment.connection(name)).scheme in FILES:
                database_file(connection, environment.root).parent.mkdir(parents=True, exist_ok=True)


def _collisions(
    load: DistributeLoad,
    workspaces: Sequence[Workspace],
    datasets: Sequence[str],
    source: Source,
    environment: Environment,
) -> list[str]:
    pattern = side(load.source, environment)[1]
    stage = TableName(pattern.schema or source.default_schema, pattern.name)
    stage_place, places = place_of(source.connection, environment).lower(), cache(partial(_place, environment))
    first: dict[tuple[str, str], Workspace] = {}
    found: dict[tuple[str, ...], str] = {}
    for workspace in workspaces:
        place, scheme = places(workspace.connection)
        schema = workspace.schema or ("public" if scheme.startswith("postgres") else "main")
        for dataset in datasets:
            name = dataset.join(workspace.around)
            other = first.setdefault((place, _identity(schema, name, scheme)), workspace)
            if other is not workspace:
                fault = f'The workspaces "{other.id}" and "{workspace.id}" would share {workspace.table(dataset)}.'
                is_cut = (
                    scheme.startswith("postgres") and max(len(schema.encode()), len(name.encode())) > _POSTGRES_BYTES
                )
                why = (
                    f"PostgreSQL keeps {_POSTGRES_BYTES} bytes of a name."
                    if is_cut
                    else "Names that differ only in case are the same."
                )
                found.setdefault((other.id, workspace.id), f"{fault} {why}")
            elif schema.lower().startswith(SCHEMA) or name.lower().startswith(SCHEMA):
                found.setdefault(
                    (workspace.id,), f'The workspace "{workspace.id}" would be among loadbay\'s own tables.'
                )
            elif place == stage_place and covers(stage, TableName(schema, name)):
                fault = f'The workspace "{workspace.id}" would write {workspace.table(dataset)}, which is in the stage.'
                found.setdefault((workspace.id,), fault)
    return list(found.values())


def _place(environment: Environment, name: str) -> tuple[str, str]:
    """Some file systems ignore case."""
    try:
        connection = environment.connection(name)
        return place_of(connection, environment).lower(), connection.scheme
    except DefinitionError:  # Only the workspaces that are there fail.
        return name, ""


def _identity(schema: str, name: str, scheme: str) -> str:
    if scheme == "sqlite":  # There a schema is a part of the name.
        return f"{schema}.{name}".lower().removeprefix("main.")
    if scheme.startswith("postgres"):
        schema, name = (part.encode()[:_POSTGRES_BYTES].decode(errors="ignore") for part in (schema, name))
    return f"{schema}\0{name}".lower()
