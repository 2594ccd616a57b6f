"""The stored tables follow the landed one's columns. They lose only what the landing load hides."""

import os
from dataclasses import replace
from typing import Any

from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, quote
from loadbay.core.types import Column
from loadbay.loads.storage import places, views
from loadbay.loads.storage.landing import Landing
from loadbay.writing import bookkeeping
from loadbay.writing.history import BATCH, FEED, HEADER, KEY_HASH, PRIOR_HEADER, Versions, prior_table
from loadbay.writing.target import Transaction


def refuse_foreign(landing: Landing, position: dict[str, Any]) -> None:
    """Tables that `drop` left behind are taken over with their history. Nothing else is ever written or replaced."""
    database, table = landing.database, landing.table
    if position.get("landed", str(table.landed)) != str(table.landed):
        raise DefinitionError(
            f"{table.view} stores {position['landed']}, and not {table.landed}. Give `to` another name, or, to go on "
            "with its history from the new table, run `loadbay drop` without --data first."
        )
    made = {name.lower() for name in position.get("made", ())}
    for each in places.family(table.view) if not position or table.history else ():
        if each.name.lower() in made or not database.columns(each := database.resolve(each)):
            continue
        left = f"{database.identity(each)} < {bookkeeping.RETIRED}"
        if not database.is_prepared or bookkeeping.read_stream(database, left).position.get("feed") != FEED:
            raise DefinitionError(f"{each} exists, and storage did not make it. Give `to` another schema.")


def layout(landing: Landing) -> dict[str, Any]:
    """Return all that the tables and views are made from."""
    types = dict(landing.database.declared(landing.shown))
    return {
        "types": {column.name: types[column.name] for column in landing.columns},
        "hashed": landing.hashed,
        "history": landing.table.history,
        "follows": bool(landing.changes and landing.key) and set(landing.key) == set(landing.own_key),
        "key": landing.key,
    }


def versions_of(transaction: Transaction, landing: Landing) -> Versions:
    prior = prior_table(landing.table.view) if landing.table.history else None
    columns = transaction.columns[len(HEADER) :]
    return Versions(transaction.database, transaction.table, prior, columns, landing.key)


def evolve(transaction: Transaction, landing: Landing) -> list[str]:
    """Make or change the tables and views, and return their names."""
    database, before, prior = transaction.database, transaction.position, prior_table(landing.table.view)
    parts: list[tuple[Transaction, tuple[Column, ...]]] = [(transaction, HEADER)]
    if (present := database.columns(prior)) or landing.table.history:
        parts.append((Transaction(database, prior, present, {}), PRIOR_HEADER))
    own, types = dict(database.declared(transaction.table)), layout(landing)["types"]
    spelled = {name.lower(): name for name in own}
    if respelled := [name for name in types if name not in own and name.lower() in spelled]:
        for name in respelled if database.dialect == "duckdb" else ():
            for part, _ in parts:
                if part.columns:
                    old = quote(spelled[name.lower()])
                    database.execute(f"ALTER TABLE {database.name(part.table)} RENAME {old} TO {quote(name)}")
                    part.columns = database.columns(part.table)
    retyped = [
        c for c in landing.columns if types[c.name] not in (own.get(c.name), before.get("types", {}).get(c.name))
    ]
    retyped = [column for column in retyped if column.name in own]
    grants = views.drop(database, landing.table.view) if retyped else []
    for part, header in parts:
        wanted = [*header, *transaction.columns[len(HEADER) :], *landing.columns]
        known = {column.name: column for column in part.columns}
        part.evolve(list({c.name: c for c in wanted if c.name not in known}.values()))
        if not known and database.dialect == "postgres":
            for name in (KEY_HASH, BATCH) if part is transaction else (BATCH,):
                database.execute(f"CREATE INDEX ON {database.name(part.table)} ({name})")
        for column in retyped:
            part.widen(next(old for old in part.columns if old.name == column.name), column)
    versions = replace(versions_of(transaction, landing), prior=prior if len(parts) > 1 else None)
    old_key = before.get("key", landing.key)
    if {column.name for column in retyped} & set(old_key):
        rehash = f"{KEY_HASH} = {replace(versions, key=old_key).key_hash('t')}"
        for part, _ in parts:
            database.execute(f"UPDATE {database.name(part.table)} AS t SET {rehash}")
    made = views.create(versions, landing, follows=layout(landing)["follows"])
    for grant in grants:
        database.execute(grant)
    return [each.name for each in (*made, *(part.table for part, _ in parts))]


def newly_hidden(transaction: Transaction, landing: Landing) -> list[str]:
    before = transaction.position
    hashed = {name.lower() for name in landing.hashed if name not in before.get("hashed", landing.hashed)}
    return [name for name in before.get("types", ()) if name.lower() in hashed or landing.excludes(name)]


def erase(transaction: Transaction, view: TableName, names: list[str]) -> None:
    """What the landing load now hides must not stay readable in earlier versions."""
    database, emptied = transaction.database, [f"{quote(name)} = NULL" for name in names]
    if set(names) & set(transaction.position["key"] or names):
        # A hash without a secret would give the values away.
        emptied.append(f"{KEY_HASH} = md5({KEY_HASH} || '{os.urandom(16).hex()}')")
    for table in filter(database.columns, (transaction.table, prior_table(view))):
        database.execute(f"UPDATE {database.name(table)} SET {', '.join(emptied)}")
    transaction.changes.append(f"Emptied in every version of {view}, as they are now hidden: {', '.join(names)}.")


def last_batch(transaction: Transaction) -> int:
    if transaction.position or not transaction.columns:
        return int(transaction.position.get("batch", 0))
    database = transaction.database
    return int(database.rows(f"SELECT coalesce(max({BATCH}), 0) FROM {database.name(transaction.table)}")[0][0])
