"""Entries of `tables` and `columns` that match nothing: misspelled, or left by a table that the source has lost."""

from collections.abc import Collection, Iterator, Sequence

from loadbay.connectors import open_database
from loadbay.connectors.source import SourceTable
from loadbay.core.environment import Connection, Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, parse_table_name
from loadbay.core.patterns import covers, matches, target_of
from loadbay.core.steps import StepContext
from loadbay.core.types import TEXT, Column
from loadbay.definitions.problems import suggest
from loadbay.definitions.replicate import ReplicateLoad, column_pattern
from loadbay.loads.replicate.copies import FEED
from loadbay.writing import bookkeeping


def idle_entry(load: ReplicateLoad, tables: Sequence[SourceTable]) -> str | None:
    """Describe the first. A misspelled or outdated pattern would copy just what it was meant to keep out."""
    return next(_idle_entries(load, tables), None)


def _idle_entries(load: ReplicateLoad, tables: Sequence[SourceTable]) -> Iterator[str]:
    for text in load.tables:
        pattern = parse_table_name(text)
        if not any(covers(pattern, table.name) for table in tables):
            nearest = suggest(text, [table.name.name for table in tables])
            yield f'`tables` names "{text}", which is not among the tables that are copied.{nearest}'
    for text in load.columns:
        pattern, column = column_pattern(text)
        names = {each.name for table in tables if covers(pattern, table.name) for each in table.columns}
        if not any(matches(column, name) for name in names):
            yield f'`columns` has "{text}", which matches no column.{suggest(column, sorted(names))}'


def copied_before(target: Connection, environment: Environment, pattern: TableName, to: TableName) -> list[SourceTable]:
    """Return the source's tables as the positions of their copies remember them, without types."""
    tables = []
    with open_database(target, StepContext(environment), create=False) as database:
        for table, feed, position in bookkeeping.written(database):
            if feed == FEED and "source" in position:
                name = TableName(*position["source"])
                if database.identity(table) == database.identity(database.resolve(target_of(name, pattern, to))):
                    tables.append(SourceTable(name, tuple(Column(each, TEXT) for each in position["known"])))
    return sorted(tables, key=lambda table: str(table.name))


def still_named(load: ReplicateLoad, tables: Sequence[SourceTable], gone: Sequence[SourceTable]) -> list[SourceTable]:
    """Return those of the lost tables that an idle entry was written for."""
    idle = len(list(_idle_entries(load, tables)))
    return [table for table in gone if len(list(_idle_entries(load, [*tables, table]))) < idle]


def refuse_if_affected(table: SourceTable, gone: Sequence[SourceTable], copied: Collection[TableName]) -> None:
    """A new table may be a lost one under another name, which its entries no longer protect."""
    if table in gone:
        raise DefinitionError(
            "the source no longer has it, and its copy stays. Remove or correct its entries in `tables` and `columns`."
        )
    if gone and table.name not in copied:
        names = " or ".join(str(each.name) for each in gone)
        raise DefinitionError(
            f"it is new, and may be {names} under another name, so nothing of it was read. "
            "Remove or correct the entries in `tables` and `columns` that match nothing."
        )
