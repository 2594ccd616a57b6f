"""Refreshes one fact table: its rows follow the input, and its surrogate keys follow the dimensions."""

from dataclasses import dataclass
from typing import Any

from loadbay.connectors.database import Database
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, quote
from loadbay.core.steps import StepResult
from loadbay.core.types import Column, is_number
from loadbay.loads.mart.inputs import Input, input_of
from loadbay.loads.mart.layout import FEED, NO_MEMBER, NOT_ARRIVED, Layout, surrogate
from loadbay.loads.mart.members import VERSION
from loadbay.loads.mart.tables import digest, has_rows, listed, outcome, refuse_foreign, set_indexes
from loadbay.writing import history
from loadbay.writing.history import BATCH, DELETED, END, FROM, TO
from loadbay.writing.merge import staged_query
from loadbay.writing.queries import Query
from loadbay.writing.target import Target, Transaction


@dataclass(frozen=True)
class Link:
    """How the fact `f` finds its row of one dimension, in one role."""

    role: str
    key: list[str]
    dimension: TableName
    # Read before the dimension's rows, like that of a stored table.
    position: dict[str, Any]
    alias: str
    condition: str
    found: str


def refresh_fact(database: Database, layout: Layout, name: str, *, full: bool) -> StepResult:
    source, target = input_of(database, layout, name), Target(database, layout.table(name), FEED)
    stream, roles = target.stream(), enumerate(layout.load.facts[name].dimensions)
    links = [_link(database, layout, name, role, source, f"d{number}") for number, role in roles]
    everything = _rows(database, source, links, database.name(source.table))
    origin = digest(source.origin, everything.sql, [link.position["born"] for link in links])
    old, batches = stream.position, {link.role: link.position["batch"] for link in links}
    is_same = not full and old.get("origin") == origin and has_rows(target)
    since = source.since(old["seen"]) if is_same else None
    if since is not None and since == source.batch and batches == old["batches"]:
        return StepResult(is_idle=True)
    with target.transaction(stream) as transaction:
        refuse_foreign(transaction)
        made = old.get("made")
        if since is None:
            is_own = not transaction.columns or made in (None, digest(database.declared(target.table)))
            if not is_same:
                set_indexes(transaction, [])
            transaction.write(everything, "compare", source.key, may_reshape=is_own)
            set_indexes(transaction, [source.key, *(link.key for link in links)])
            made = digest(database.declared(target.table)) if is_own else made
        else:
            _follow(transaction, source, links, since)
            for link in links:
                _point_again(transaction, link, old["batches"][link.role])
            transaction.is_written = True
        transaction.advance({"origin": origin, "seen": source.batch, "batches": batches, "made": made})
    return outcome(transaction)


def _link(database: Database, layout: Layout, name: str, role: str, source: Input, d: str) -> Link:
    fact = layout.load.facts[name]
    dimension = fact.dimensions[role].dimension or role
    target = Target(database, layout.table(dimension), FEED)
    position, columns = target.stream().position, {column.name: column for column in database.columns(target.table)}
    if "born" not in position or not columns:
        raise DefinitionError(f"The dimension {target.table} has not been built. Run the whole mart.")
    key = source.named(fact.dimensions[role].key)
    theirs = database.spelled(target.table, layout.load.dimensions[dimension].key)
    conditions = [_equal(own, d, columns[other]) for own, other in zip(key, theirs, strict=True)]
    if VERSION in columns and fact.as_of:
        [time] = source.named([fact.as_of])
        value = f"f.{quote(time.name)}" + " AT TIME ZONE 'UTC'" * bool(getattr(time.type, "tz", None))
        at = f"coalesce(CAST({value} AS TIMESTAMP), {END})"
        # A first version also stands for the time before the member was first seen.
        conditions += [f"({d}.{VERSION} = 1 OR {d}.{FROM} <= {at})", f"({at} < {d}.{TO} OR {d}.{TO} = {END})"]
    elif VERSION in columns:
        conditions.append(f"{d}.{TO} = {END}")
    [sk] = database.spelled(target.table, [surrogate(dimension)])
    names = [column.name for column in key]
    return Link(role, names, target.table, position, d, " AND ".join(conditions), f"{d}.{quote(sk)}")


def _equal(own: Column, alias: str, other: Column) -> str:
    sides = f"f.{quote(own.name)}", f"{alias}.{quote(other.name)}"
    are_numbers = all(is_number(column.type) or column.is_any_number for column in (own, other))
    is_one_textual = any(column.type == "string" for column in (own, other))
    # Left to itself, one database refuses to compare text with a number, and the other takes "007" for 7.
    if is_one_textual and not are_numbers and (own.type, own.native) != (other.type, other.native):
        return " = ".join(f"CAST({side} AS TEXT)" for side in sides)
    return " = ".join(sides)


def _rows(database: Database, source: Input, links: list[Link], table: str) -> Query:
    """The surrogate keys come first, so that a column which the input gains is added at the end."""
    fields, joins = [], []
    for link in links:
        is_null = " OR ".join(f"f.{quote(name)} IS NULL" for name in link.key)
        value = f"CASE WHEN {is_null} THEN {NO_MEMBER} ELSE coalesce({link.found}, {NOT_ARRIVED}) END"
        fields.append(f"{value} AS {quote(surrogate(link.role))}")
        joins.append(f"LEFT JOIN {database.name(link.dimension)} AS {link.alias} ON {link.condition}")
    fields.append(listed("f", (column.name for column in source.columns)))
    return Query(f"SELECT {', '.join(fields)} FROM {table} AS f {' '.join(joins)}")


def _follow(transaction: Transaction, source: Input, links: list[Link], since: int) -> None:
    database, table = transaction.database, transaction.table
    changed = f"SELECT * FROM {database.name(history.current_table(source.table))} WHERE {BATCH} > {since}"
    gone = Query(f"SELECT {listed('f', source.key)} FROM ({changed} AND {DELETED}) AS f")
    with staged_query(database, source.key, source.key, gone) as stage:
        transaction.result.rows_deleted += stage.delete_from(table)
    transaction.write(_rows(database, source, links, f"({changed} AND NOT {DELETED})"), "merge", source.key)


def _point_again(transaction: Transaction, link: Link, since: int) -> None:
    """A fact needs another key only if the row that it now finds is new, or has a new period."""
    database, sk = transaction.database, quote(surrogate(link.role))
    if since != link.position["batch"]:
        transaction.result.rows_updated += database.execute(
            f"UPDATE {database.name(transaction.table)} AS f SET {sk} = {link.found} "
            f"FROM {database.name(link.dimension)} AS {link.alias} "
            f"WHERE {link.alias}.{BATCH} > {since} AND {link.condition} AND f.{sk} <> {link.found}"
        )
