"""What a load keeps outside the project, and how `drop` retires it. Tables are what most kinds keep."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from loadbay.connectors import open_database
from loadbay.connectors.database import Database
from loadbay.core.environment import DEFAULT_CONNECTION, Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName
from loadbay.core.patterns import covers
from loadbay.core.steps import StepContext
from loadbay.core.touches import Tables
from loadbay.definitions.records import Load
from loadbay.loads import Others
from loadbay.writing import bookkeeping


@dataclass
class Group:
    """Tables that go in one transaction."""

    # With what is still noted of each once its position is forgotten, so that it can be found and dropped later.
    tables: dict[TableName, dict[str, Any]] = field(default_factory=dict)
    # Unfinished first copies, which are of no use without their positions.
    stages: list[TableName] = field(default_factory=list)


@dataclass(frozen=True)
class HeldTables:
    """A load's tables in one database."""

    connection: str
    groups: Sequence[Group]

    @property
    def tables(self) -> list[str]:
        return sorted(str(table) for group in self.groups for table in group.tables)

    @property
    def extras(self) -> list[str]:
        return ["its unfinished first copies"] if any(group.stages for group in self.groups) else []

    def retire(self, context: StepContext, *, data: bool) -> None:
        with open_database(context.environment.connection(self.connection), context) as database:
            for group in self.groups:
                _retire(database, group, data)


def tables_of(
    load: Load, writes: frozenset[Tables], feed: str, environment: Environment, others: Others
) -> list[HeldTables]:
    """Find what the feed wrote among `writes`. The positions say so, and a source that is gone need not be asked."""
    if not writes:
        return []
    to, group = load.uris().get(("to",)), Group()
    connection = (to and to.connection) or DEFAULT_CONNECTION
    with open_database(environment.connection(connection), StepContext(environment), create=False) as database:
        is_own, refuse_shared = among(database, writes), sharing_check(database, others)
        for table, position in fed_by(database, feed):
            is_stage = "copy_of" in position
            meant = TableName(*position["copy_of"]) if is_stage else table
            if is_own(meant):
                refuse_shared(meant)
                group.stages.append(table) if is_stage else group.tables.update({table: {"feed": feed}})
    return [HeldTables(connection, [group])] if group.tables or group.stages else []


def fed_by(database: Database, feed: str) -> Iterator[tuple[TableName, dict[str, Any]]]:
    """Yield the feed's tables with their positions, and those that it left behind with what was noted of them."""
    streams = bookkeeping.written(database)
    fed = {table for table, writer, _ in streams if writer != bookkeeping.RETIRED}
    for table, writer, position in streams:
        # A table that was written since it was retired belongs to its new writer.
        if (writer if table in fed else position["feed"]) == feed:
            yield table, position


def sharing_check(database: Database, others: Others) -> Callable[[TableName], None]:
    """Return a function that refuses a table which another load may have written."""
    theirs = {name: among(database, writes) for name, writes in others.items()}

    def refuse_shared(table: TableName) -> None:
        if sharing := next((name for name, is_theirs in theirs.items() if is_theirs(table)), None):
            raise DefinitionError(
                f'{table} is also written by the load "{sharing}", and they share what is known of it. '
                "To retire only one, remove it from the project."
            )

    return refuse_shared


def among(database: Database, patterns: frozenset[Tables]) -> Callable[[TableName], bool]:
    by_schema = defaultdict(list)
    for each in patterns:
        if each.spelled and each.database == database.connection.url:
            schema = each.spelled.schema or database.resolve(TableName(None, "any")).schema or ""
            by_schema["*" if "*" in schema else schema.lower()].append(TableName(schema, each.spelled.name))
    return lambda table: any(
        covers(pattern, table) for shelf in ("*", (table.schema or "").lower()) for pattern in by_schema.get(shelf, ())
    )


def _retire(database: Database, group: Group, data: bool) -> None:
    with ExitStack() as guards:
        for table in sorted(group.tables, key=str):
            guards.enter_context(database.guard(table))
        with database.transaction():
            database.drop([*group.stages, *(group.tables if data else ())])
            for table in (*group.tables, *group.stages):
                bookkeeping.forget(database, table)
            for table, noted in () if data else group.tables.items():
                bookkeeping.mark_retired(database, table, noted)
