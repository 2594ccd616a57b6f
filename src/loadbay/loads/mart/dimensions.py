"""Refreshes one dimension. No row is ever removed or renumbered, so a surrogate key keeps its meaning."""

from collections import Counter
from uuid import uuid4

from loadbay.connectors.database import Database
from loadbay.core.errors import DefinitionError
from loadbay.core.names import quote
from loadbay.core.steps import StepResult
from loadbay.loads.mart.inputs import Input, input_of
from loadbay.loads.mart.layout import FEED, NO_MEMBER, NOT_ARRIVED, Layout, surrogate
from loadbay.loads.mart.members import VERSION, Members
from loadbay.loads.mart.tables import digest, has_rows, listed, outcome, refuse_foreign, set_indexes
from loadbay.writing import queries
from loadbay.writing.history import BATCH, DELETED, END, FROM, TO
from loadbay.writing.queries import Query
from loadbay.writing.target import Target, Transaction


def refresh_dimension(database: Database, layout: Layout, name: str, *, full: bool) -> StepResult:
    source, target = input_of(database, layout, name), Target(database, layout.table(name), FEED)
    stream, sk, is_versioned = target.stream(), surrogate(name), layout.load.dimensions[name].type == 2
    origin, is_filled = digest(source.origin, is_versioned), has_rows(target)
    is_same = is_filled and not full and stream.position.get("origin") == origin
    since = source.since(stream.position["seen"]) if is_same else None
    if since is not None and since == source.batch:
        return StepResult(is_idle=True)
    with target.transaction(stream) as transaction:
        refuse_foreign(transaction)
        grants = _make_room(transaction, source, sk, is_versioned, full=full)
        if is_new := not (is_filled and transaction.columns):
            _start(transaction, source, sk, is_versioned)
        if not is_same:
            _evolve(transaction, source)
            _erase(transaction, source)
        for grant in grants:
            database.execute(grant)
        # Facts that have seen another `born` look up all their keys again.
        old = {} if is_new else stream.position
        batch = old.get("batch") or database.rows(f"SELECT max({BATCH}) FROM {database.name(target.table)}")[0][0]
        written = Members(transaction, source, sk, is_versioned).apply(since, batch + 1)
        transaction.result.add(written)
        transaction.is_written = True
        if since is None:
            set_indexes(transaction, [[sk], source.key, [BATCH]])
        batch += bool(written.rows_inserted or written.rows_updated)
        own = {"born": old.get("born") or uuid4().hex, "batch": batch, "key": source.key}
        transaction.advance(own | {"origin": origin, "seen": source.batch, "erased": source.erased})
    return outcome(transaction)


def _make_room(transaction: Transaction, source: Input, sk: str, is_versioned: bool, *, full: bool) -> list[str]:
    """Drop a table whose rows stand for something else than is wanted now, and return its grants."""
    database, table, names = transaction.database, transaction.table, [column.name for column in transaction.columns]
    if not names:
        return []
    if sk.lower() not in map(str.lower, names) or BATCH not in names:
        raise DefinitionError(f'{table} is not a dimension with the column "{sk}". Drop it, or choose another name.')
    if (VERSION in names) == is_versioned and _has_key(transaction, source, sk, is_versioned):
        return []
    if not full:
        raise DefinitionError(
            f"{table} was built with another `type` or `key`, or its key is hashed now. Change that back, or run with "
            "--full, which builds it anew, with new surrogate keys and only the history that its input has."
        )
    set_indexes(transaction, [])
    transaction.columns = []
    return queries.drop(database, table, is_view=False)


def _has_key(transaction: Transaction, source: Input, sk: str, is_versioned: bool) -> bool:
    database, wanted = transaction.database, set(map(str.lower, source.key))
    if transaction.position:
        return set(map(str.lower, transaction.position["key"])) == wanted - _newly_hidden(transaction, source)
    # Its load was dropped, and only the rows can tell.
    if not wanted <= {column.name.lower() for column in transaction.columns}:
        return False
    current = f"{quote(sk)} > 0" + f" AND {TO} = {END}" * is_versioned
    members = f"(SELECT * FROM {database.name(transaction.table)} WHERE {current})"
    return not database.rows(f"{queries.repeated(members, source.key)} LIMIT 1")


def _start(transaction: Transaction, source: Input, sk: str, is_versioned: bool) -> None:
    database = transaction.database
    periods = {FROM: "TIMESTAMP '0001-01-01'", TO: END, VERSION: "1"} if is_versioned else {}
    headers = periods | {DELETED: "false", BATCH: "CAST(0 AS BIGINT)"}
    if not transaction.columns:
        own = ", ".join(f"{value} AS {name}" for name, value in headers.items())
        fields = f"CAST(0 AS BIGINT) AS {quote(sk)}, {listed('s', (column.name for column in source.columns))}, {own}"
        transaction.write(Query(f"SELECT {fields} FROM {database.name(source.table)} AS s LIMIT 0"), "append")
    rows = ", ".join(f"({number}, {', '.join(headers.values())})" for number in (NOT_ARRIVED, NO_MEMBER))
    insert = f"INSERT INTO {database.name(transaction.table)} ({quote(sk)}, {', '.join(headers)}) VALUES {rows}"
    transaction.result.rows_inserted += database.execute(insert)


def _evolve(transaction: Transaction, source: Input) -> None:
    """Add and widen columns. One that the input has lost stays, since old versions may have values in it."""
    database, table = transaction.database, transaction.table
    fold = str.lower if database.dialect == "duckdb" else str
    present, types = {fold(old.name): old for old in transaction.columns}, dict(database.declared(source.table))
    held = dict(database.declared(table))
    for column in source.columns:
        if (old := present.get(fold(column.name))) is None:
            queries.add_columns(database, table, [(column.name, types[column.name])])
            transaction.changes.append(f'Added the column "{column.name}" {types[column.name]} to {table}.')
        elif held[old.name] != types[column.name]:
            transaction.widen(old, column)
    transaction.columns = database.columns(table)


def _erase(transaction: Transaction, source: Input) -> None:
    """What the landing load has come to hide must not stay readable in versions that only the mart has kept."""
    database, hidden = transaction.database, _newly_hidden(transaction, source)
    if emptied := [f"{quote(column.name)} = NULL" for column in transaction.columns if column.name.lower() in hidden]:
        database.execute(f"UPDATE {database.name(transaction.table)} SET {', '.join(emptied)}")


def _newly_hidden(transaction: Transaction, source: Input) -> set[str]:
    return {
        name.lower() for name in Counter(source.erased) - Counter(transaction.position.get("erased", source.erased))
    }
