"""Retires a load: its positions, its ledger and, on request, its tables."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass

from loadbay import loads
from loadbay.connectors import open_database
from loadbay.connectors.database import Database
from loadbay.core.environment import DEFAULT_CONNECTION
from loadbay.core.errors import DefinitionError, PlanActiveError
from loadbay.core.names import TableName
from loadbay.core.patterns import covers
from loadbay.core.steps import StepContext
from loadbay.core.touches import Tables
from loadbay.operations.project import Defined, ProjectHandle
from loadbay.writing import bookkeeping

_SHOWN_TABLES = 20


@dataclass(frozen=True)
class Dropped:
    load: str
    # The tables whose positions were removed, and whether they went too.
    tables: list[str]
    data: bool
    message: str


def drop(
    project: ProjectHandle, name: str, *, data: bool = False, confirm: Callable[[str], None] | None = None
) -> Dropped:
    """`confirm` is told what would happen, and raises to prevent it."""
    defined = _while_idle(project, name)
    load, environment = defined.load(name), defined.environment
    to = load.uris().get(("to",))
    connection, context = environment.connection((to and to.connection) or DEFAULT_CONNECTION), StepContext(environment)
    tables: list[TableName] = []
    stages: list[TableName] = []
    kind = loads.kind_of(load.kind)
    feed = kind.feed() if isinstance(kind, loads.OwnsTables) else ""
    if feed and kind.touches(load, environment).writes:
        with open_database(connection, context, create=False) as database:
            tables, stages = _own_tables(database, defined, name, feed)
    if not tables and not stages:
        return Dropped(name, [], data, f'The load "{name}" has no positions or tables to drop.')
    listed = _listed(tables) or "its unfinished first copies"
    if confirm:
        fate = "drops these tables with all their rows" if data else "keeps the rows, and forgets what was loaded into"
        confirm(f"This {fate} on {connection.name}: {listed}.")
        _while_idle(project, name)
    with open_database(connection, context) as database, ExitStack() as guards:
        for table in tables:
            guards.enter_context(database.guard(table))
        with database.transaction():
            _remove(database, [*stages, *(tables if data else ())])
            for table in (*tables, *stages):
                bookkeeping.forget(database, table)
            for table in () if data else tables:
                bookkeeping.mark_retired(database, table, feed)
    ending = "Remove it from loadbay.yaml" if name in defined.from_file else "End it with DROP SCHEDULED LOAD"
    done = "Dropped" if data else "Forgot the positions of"
    return Dropped(name, list(map(str, tables)), data, f"{done} {listed}. {ending}, or its next run starts afresh.")


def _while_idle(project: ProjectHandle, name: str) -> Defined:
    with project.catalog() as catalog:
        if name in catalog.steps.claimed():
            raise PlanActiveError(f'The load "{name}" is running. Stop it, or wait for its end.')
        return project.defined(catalog)


def _own_tables(database: Database, defined: Defined, name: str, feed: str) -> tuple[list[TableName], list[TableName]]:
    """Return the tables that only this load can have written, and their unfinished first copies.

    The positions say which these are, so a source that is gone need not be asked.
    """
    environment = defined.environment
    writes = {
        other: loads.kind_of(each.kind).touches(each, environment).writes for other, each in defined.loads.items()
    }
    own = writes.pop(name)
    place = next(iter(own)).database
    tables: list[TableName] = []
    stages: list[TableName] = []
    streams = bookkeeping.written(database)
    fed = {table for table, writer, _ in streams if writer != bookkeeping.RETIRED}
    for table, writer, position in streams:
        # A table that was written since it was retired belongs to its new writer.
        owner = writer if table in fed else position["feed"]
        is_stage = "copy_of" in position
        meant = TableName(*position["copy_of"]) if is_stage else table
        if owner != feed or not _is_among(database, meant, own, place):
            continue
        if sharing := [other for other, theirs in writes.items() if _is_among(database, meant, theirs, place)]:
            raise DefinitionError(
                f'{meant} is also written by the load "{sharing[0]}", and they share what is known of it. '
                "To retire only one, remove it from the project."
            )
        (stages if is_stage else tables).append(table)
    return sorted(set(tables), key=str), stages


def _is_among(database: Database, table: TableName, patterns: Iterable[Tables], place: str) -> bool:
    resolved = (database.resolve(each.spelled) for each in patterns if each.spelled and each.database == place)
    return any(covers(pattern, table) for pattern in resolved)


def _remove(database: Database, tables: list[TableName]) -> None:
    """Never with CASCADE: what others have built on a table makes the whole drop fail."""
    views = [table for table in tables if database.is_view(table)]
    for sort, some in (("VIEW", views), ("TABLE", [table for table in tables if table not in views])):
        names = list(map(database.name, some))
        # Named together, they may depend on each other.
        for each in [", ".join(names)] if names and database.dialect == "postgres" else names:
            database.execute(f"DROP {sort} IF EXISTS {each}")


def _listed(tables: list[TableName]) -> str:
    more = f" and {len(tables) - _SHOWN_TABLES:,} more" if len(tables) > _SHOWN_TABLES else ""
    return ", ".join(map(str, tables[:_SHOWN_TABLES])) + more
