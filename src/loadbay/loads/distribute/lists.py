"""The queries that list a load's workspaces and their groups. They run on the source, and only read."""

from collections.abc import Collection
from decimal import Decimal
from typing import Any
from uuid import UUID

from loadbay.connectors.source import Source
from loadbay.core.errors import DataError, DefinitionError
from loadbay.core.scripts import split_statements
from loadbay.definitions.distribute import checked_id
from loadbay.definitions.problems import suggest

_GROUPS = "dataload_groups_query"
_WORKSPACES = "The query of `workspaces`"


def ids(source: Source, query: str) -> list[tuple[str, str]]:
    """Return each workspace's id and client id, by id. A single column is both, and a NULL is no workspace."""
    found: dict[str, str] = {}
    for row in _rows(source, query):
        if row[0] is not None and row[-1] is not None:
            id, client_id = _id(row[0]), _id(row[-1])
            if found.setdefault(id, client_id) != client_id:
                raise DefinitionError(f'{_WORKSPACES} gives "{id}" two client ids: "{found[id]}" and "{client_id}".')
    return sorted(found.items())


def ranks(source: Source, query: str, groups: Collection[str]) -> dict[str, int]:
    """Return the turn, from 0, of each client in these groups, or in any. Those without a priority come last."""
    from loadbay.loads.distribute import groups_query

    members: dict[str, tuple[str | None, float]] = {}
    for client, group, priority in groups_query.rows_of(query, source):
        member = (group, float("inf") if priority is None else priority)
        if members.setdefault(client, member) != member:
            raise DefinitionError(f'{_GROUPS} has "{client}" twice. A workspace has one group and one priority.')
    known = {group for group, _ in members.values() if group is not None}
    if unknown := [group for group in groups if group not in known]:
        raise DefinitionError("\n".join(f'{_GROUPS} has no group "{each}".{suggest(each, known)}' for each in unknown))
    priorities = {client: priority for client, (group, priority) in members.items() if not groups or group in groups}
    turns = {priority: turn for turn, priority in enumerate(sorted(set(priorities.values())))}
    return {client: turns[priority] for client, priority in priorities.items()}


def _rows(source: Source, query: str) -> list[tuple[Any, ...]]:
    """Several columns are taken by name: in the wrong order, they would give a workspace another's rows."""
    statements = split_statements(query, source.dialect)
    if len(statements) != 1:
        raise DefinitionError(f"{_WORKSPACES} must be one SELECT.")
    inner, advice = f"FROM ({statements[0].text}\n) listed", ""
    try:
        with source.snapshot():
            rows = source.rows(f"SELECT * {inner}")
            if not rows or len(rows[0]) == 1:
                return rows
            advice = " It must give one column, or the columns id and client_id."
            return source.rows(f"SELECT listed.id, listed.client_id {inner}")
    except (DataError, DefinitionError) as error:
        raise DefinitionError(f"{_WORKSPACES} cannot run.{advice} {error}") from None


def _id(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | UUID | Decimal):
        raise DefinitionError(f"{_WORKSPACES} gives {value!r} as an id. Cast it to text.")
    try:
        return checked_id(str(value))
    except ValueError as error:
        raise DefinitionError(f"{_WORKSPACES} gives {str(value)[:80]!r} as an id. {error}") from None
