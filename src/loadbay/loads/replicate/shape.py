"""The target table follows the source's columns. It loses only what `columns` hides."""

import os
from collections.abc import Sequence
from dataclasses import replace

from loadbay.connectors import source_package
from loadbay.connectors.database import Database
from loadbay.core.names import TableName, quote
from loadbay.core.patterns import matches
from loadbay.core.types import TEXT, Column
from loadbay.loads.replicate.copies import TableCopy, remembered
from loadbay.writing.naming import column_names
from loadbay.writing.target import Transaction


def evolve(transaction: Transaction, copy: TableCopy) -> list[Column]:
    """Make or change the table, note the copy's rules in the position, and return `target_columns`.

    Whoever advances the position afterwards keeps what is in it.
    """
    database, before = transaction.database, transaction.position
    if transaction.columns:
        _drop_outdated_key(transaction, copy)
        _remove_hidden(transaction, copy)
    present = {column.name: column for column in transaction.columns}
    wanted = target_columns(database, copy, transaction.columns)
    transaction.evolve(wanted)
    if not present and copy.key and copy.method != "reload":
        database.expect_updates(transaction.table)
    types, old_types = copy.types(), before.get("types", {})
    for column, own in zip(copy.columns, wanted, strict=True):
        # A type that someone chose for the target stands until the source's changes.
        is_retyped = old_types.get(column.name, types[column.name]) != types[column.name]
        if own.name in present and (is_retyped or (column.name in copy.hashed and column.name not in old_types)):
            transaction.widen(own, _new_column(database, copy, column))
    transaction.advance(remembered(copy, transaction.position) | {"row_key": in_target(copy.key, copy, wanted)})
    by_name = {column.name: column for column in transaction.columns}
    return [by_name[column.name] for column in wanted]


def target_columns(database: Database, copy: TableCopy, present: Sequence[Column]) -> list[Column]:
    """Return the target's column for each of the copy's, in the same order: one that is present, or one to add."""
    by_name = {column.name: column for column in present}
    names = [column.name for column in copy.columns]
    if not by_name.keys() >= set(names):
        names = column_names(names, list(by_name), database.longest_name)
    return [
        by_name.get(name) or replace(_new_column(database, copy, column), name=name)
        for column, name in zip(copy.columns, names, strict=True)
    ]


def in_target(names: Sequence[str], copy: TableCopy, columns: Sequence[Column]) -> list[str]:
    """Return the source's names, such as those of the key, as `target_columns` spells them."""
    spelled = {column.name: own.name for column, own in zip(copy.columns, columns, strict=True)}
    return [spelled[name] for name in names]


def add_key(transaction: Transaction, copy: TableCopy, columns: Sequence[Column]) -> None:
    """Give a table that was just made and filled the source's primary key.

    DuckDB gets none: it joins without an index, and would have to hold this one in memory.
    """
    database, table = transaction.database, transaction.table
    is_primary = copy.key and copy.key == copy.source.key
    if not is_primary or database.dialect == "duckdb":
        return
    spelled = in_target(copy.key, copy, columns)
    key, name = ", ".join(map(quote, spelled)), f"_loadbay_key_{os.urandom(8).hex()}"
    if database.dialect == "postgres" and not any(copy.column(part).nullable for part in copy.key):
        database.execute(f"ALTER TABLE {database.name(table)} ADD CONSTRAINT {name} PRIMARY KEY ({key})")
    else:
        database.execute(f"CREATE UNIQUE INDEX {name} ON {database.name(table)} ({key})")
    transaction.advance(transaction.position | {"key": {"name": name, "source": list(copy.key), "target": spelled}})


def _drop_outdated_key(transaction: Transaction, copy: TableCopy) -> None:
    made = transaction.position.get("key")
    if not made or tuple(made["source"]) == copy.key == copy.source.key:
        return
    database, table = transaction.database, transaction.database.name(transaction.table)
    if database.dialect == "postgres":
        database.execute(f"ALTER TABLE {table} DROP CONSTRAINT IF EXISTS {quote(made['name'])}")
        for name in {column.name for column in transaction.columns}.intersection(made["target"]):
            database.execute(f"ALTER TABLE {table} ALTER {quote(name)} DROP NOT NULL")
    schema = transaction.table.schema if database.dialect == "postgres" else None
    database.execute(f"DROP INDEX IF EXISTS {database.name(TableName(schema, made['name']))}")
    transaction.columns = database.columns(transaction.table)
    transaction.advance(transaction.position | {"key": None})


def _remove_hidden(transaction: Transaction, copy: TableCopy) -> None:
    """A column that is read is overwritten. One that is not would keep what it was given before it was hidden."""
    if not copy.hiding or transaction.position.get("fingerprint") == copy.fingerprint:
        return
    database, table = transaction.database, transaction.table
    read = {column.name for column in target_columns(database, copy, transaction.columns)}
    excluded = [column.name for column in copy.source.columns if column.name in copy.ruled]
    unread = [column.name for column in transaction.columns if column.name not in read]
    hidden = set(column_names(excluded, [column.name for column in transaction.columns], database.longest_name))
    for name in unread:
        is_hashed = transaction.position.get("types", {}).get(name, "").startswith("hash")
        if name in hidden or (not is_hashed and any(matches(pattern, name) for pattern in copy.hiding)):
            if database.dependents(table, [name]):
                transaction.empty_column(name)
                transaction.changes.append(f'Emptied the hidden column "{name}" of {table}.')
            else:
                transaction.drop_column(name)
                transaction.changes.append(f'Dropped the hidden column "{name}" of {table}.')


def _new_column(database: Database, copy: TableCopy, column: Column) -> Column:
    source = source_package(database.context.environment.connection(copy.source_connection))
    return database.column_for(Column(column.name, TEXT) if column.name in copy.hashed else column, source)
