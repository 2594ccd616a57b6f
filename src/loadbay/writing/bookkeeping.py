"""The `_loadbay` schema in a target, where positions commit together with rows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from loadbay.connectors.database import OWN_TABLES, Database
from loadbay.core.errors import DataError, DefinitionError
from loadbay.core.errors import LostSwap as LostSwap
from loadbay.core.names import TableName, parse_table_name

SCHEMA = "_loadbay"
FORMAT = 1
STREAMS = TableName(SCHEMA, "stream")
FILES = TableName(SCHEMA, "file")
# Not a feed: it stands in for one that was forgotten, and says which.
RETIRED = "retired"
# For more streams than this, reading all is quicker than naming them.
_MOST_NAMED = 500


@dataclass(frozen=True)
class Stream:
    """A table and what feeds it, as its last commit left them. Version 0 has never been written."""

    id: str
    version: int = 0
    position: dict[str, Any] = field(default_factory=dict)
    # Which attempt made that commit, and what it achieved.
    receipt: dict[str, Any] = field(default_factory=dict)


def is_prepared(database: Database) -> bool:
    database.is_prepared = database.is_prepared or bool(database.columns(STREAMS))
    return database.is_prepared


def prepare(database: Database) -> None:
    if is_prepared(database):
        return
    with database.guard(STREAMS), database.transaction():
        if not is_prepared(database):
            database.create_schema(SCHEMA)
            for name, columns in OWN_TABLES.items():
                database.execute(f"CREATE TABLE {database.name(TableName(SCHEMA, name))} ({columns})")
            # DuckDB scans faster than it keeps an index.
            for column in ("path", "digest") if database.dialect != "duckdb" else ():
                database.execute(f"CREATE INDEX _loadbay_file_{column} ON {database.name(FILES)} (stream, {column})")


def read_stream(database: Database, id: str) -> Stream:
    return read_streams(database, [id])[0]


def read_streams(database: Database, ids: Sequence[str]) -> list[Stream]:
    marks = ", ".join(f"${n + 1}" for n in range(len(ids)))
    query = f"SELECT id, format, version, position, receipt FROM {database.name(STREAMS)}"
    rows = database.rows(query) if len(ids) > _MOST_NAMED else database.rows(f"{query} WHERE id IN ({marks})", *ids)
    found, wanted = {}, set(ids)
    for id, format, version, position, receipt in (row for row in rows if row[0] in wanted):
        if format > FORMAT:
            raise DefinitionError(f"{database.connection.name} was loaded by a newer loadbay. Upgrade this one.")
        found[id] = Stream(id, version, json.loads(position), json.loads(receipt))
    return [found.get(id) or Stream(id) for id in ids]


def feeds_of(database: Database, table: TableName) -> list[str]:
    """Return every feed that has ever written the table."""
    start = f"{database.identity(table)} < "
    found = database.rows(f"SELECT id FROM {database.name(STREAMS)} WHERE substr(id, 1, {len(start)}) = $1", start)
    return [id.removeprefix(start) for (id,) in found if id != start + RETIRED]


def written(database: Database) -> list[tuple[TableName, str, dict[str, Any]]]:
    """Return the table, feed and position of every stream."""
    found = database.rows(f"SELECT id, position FROM {database.name(STREAMS)}") if is_prepared(database) else []
    streams = ((id.rpartition(" < "), json.loads(position)) for id, position in found)
    return [(parse_table_name(table), feed, position) for (table, _, feed), position in streams]


def forget(database: Database, table: TableName) -> None:
    """Remove the positions and the ledger of every feed of the table."""
    start = f"{database.identity(table)} < "
    for own, id in ((STREAMS, "id"), (FILES, "stream")):
        database.execute(f"DELETE FROM {database.name(own)} WHERE substr({id}, 1, {len(start)}) = $1", start)


def mark_retired(database: Database, table: TableName, noted: dict[str, Any]) -> None:
    """Note who filled a table that was just forgotten, so that it can still be found and dropped."""
    swap(database, Stream(f"{database.identity(table)} < {RETIRED}"), noted, {})


def swap(database: Database, seen: Stream, position: dict[str, Any], receipt: dict[str, Any]) -> None:
    swap_all(database, [(seen, position, receipt)])


def swap_all(database: Database, moves: Sequence[tuple[Stream, dict[str, Any], dict[str, Any]]]) -> None:
    """Give streams their positions and receipts and raise their versions, unless one has moved since it was seen."""
    table, changed = database.name(STREAMS), 0
    for is_known in (True, False):
        own = [move for move in moves if bool(move[0].version) == is_known]
        texts = [text for seen, *facts in own for text in (seen.id, *map(json.dumps, facts))]
        rows = ", ".join(
            f"(${3 * n + 1}, {FORMAT}, {seen.version + 1}, ${3 * n + 2}, ${3 * n + 3})"
            for n, (seen, _, _) in enumerate(own)
        )
        if own and is_known:
            new = f"WITH moved (id, f, v, p, r) AS (VALUES {rows}) SELECT * FROM moved"
            changes = f"SET format = f, version = v, position = p, receipt = r FROM ({new}) AS n"
            changed += database.execute(f"UPDATE {table} AS s {changes} WHERE s.id = n.id AND version = v - 1", *texts)
        elif own:
            try:  # ON CONFLICT costs DuckDB several times as much as the insert.
                changed += database.execute(f"INSERT INTO {table} VALUES {rows}", *texts)
            except DataError as error:
                raise LostSwap from error
    if changed < len(moves):
        raise LostSwap
