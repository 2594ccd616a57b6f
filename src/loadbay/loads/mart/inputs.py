"""What a dimension or fact reads: any table or view, or a stored table that can say what has changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from loadbay.connectors.database import Database
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName
from loadbay.core.types import Column, is_moment
from loadbay.definitions.mart import Fact
from loadbay.definitions.problems import suggest
from loadbay.loads.mart.layout import Layout, surrogate
from loadbay.writing import history
from loadbay.writing.target import Target


@dataclass(frozen=True)
class Input:
    table: TableName
    # Those that the mart takes, in the table's order.
    columns: list[Column]
    key: list[str]
    # The position of its storage, if it is a stored table with the same key. Read before any of its rows, so that
    # what is committed meanwhile is at worst taken twice, which changes nothing.
    stored: dict[str, Any]
    # The columns that its storage has emptied in all versions, each as often as that was done.
    erased: list[str]

    @property
    def batch(self) -> int | None:
        return self.stored.get("batch")

    @property
    def origin(self) -> list[object]:
        """Changes whenever batch numbers that were seen earlier lose their meaning."""
        shape = [(column.name, str(column.type), column.native, column.length) for column in self.columns]
        return [str(self.table), shape, self.key, self.erased, *map(self.stored.get, ("born", "types", "history"))]

    def named(self, names: Sequence[str]) -> list[Column]:
        return _named(self.table, self.columns, names)

    def since(self, seen: int | None) -> int | None:
        """Return the batch after which its changes are all that is new, or None if everything must be compared."""
        return seen if "born" in self.stored and seen is not None and seen <= self.stored["batch"] else None


def input_of(database: Database, layout: Layout, name: str) -> Input:
    part, table = layout.parts[name], database.resolve(layout.source(name))
    # A name that is too long would be cut without a word.
    stores = len(history.current_table(table).name.encode()) <= database.longest_name
    stored = Target(database, history.current_table(table), history.FEED).stream().position if stores else {}
    columns = [column for column in database.columns(table) if not column.name.lower().startswith("hdr__")]
    if not columns:
        advice = suggest(table.name, _neighbours(database, table)) or " Run the load that makes it first."
        raise DefinitionError(f'"{name}" reads {table}, which does not exist.{advice}')
    key = _named(table, columns, part.key)
    needed, added = list(key), [name]
    if isinstance(part, Fact):
        added = list(part.dimensions)
        needed += _named(table, columns, [each for role in part.dimensions.values() for each in role.key])
        for time in _named(table, columns, [part.as_of] if part.as_of else []):
            if not is_moment(time.type):
                raise DefinitionError(f'`as_of` needs a date or timestamp, and "{time.name}" of {table} is neither.')
            needed.append(time)
    if part.columns:
        needed += _named(table, columns, part.columns)
        columns = [column for column in columns if column in needed]
    for own in map(surrogate, added):
        if own.lower() in (column.name.lower() for column in columns):
            raise DefinitionError(f'{table} has a column "{own}" already. Leave it out with `columns`, or rename.')
        if len(own.encode()) > database.longest_name:
            raise DefinitionError(f'The column name "{own}" is longer than {database.longest_name} bytes.')
    names = [column.name for column in key]
    has_same_key = {each.lower() for each in stored.get("key") or ()} == {each.lower() for each in names}
    return Input(table, columns, names, stored if has_same_key else {}, stored.get("erased", []))


def problems(database: Database, layout: Layout, name: str) -> list[str]:
    """An empty schema is no problem: the load that fills it may not have run yet."""
    try:
        if _neighbours(database, database.resolve(layout.source(name))):
            input_of(database, layout, name)
    except DefinitionError as error:
        return [str(error)]
    return []


def _named(table: TableName, columns: Sequence[Column], names: Sequence[str]) -> list[Column]:
    known = {column.name.lower(): column for column in columns} | {column.name: column for column in columns}
    for name in names:
        if name not in known and name.lower() not in known:
            present = [column.name for column in columns]
            advice = suggest(name, known) or f" It has: {', '.join(present)}."
            raise DefinitionError(f'{table} has no column "{name}".{advice}')
    return [known.get(name) or known[name.lower()] for name in names]


def _neighbours(database: Database, table: TableName) -> list[str]:
    listing = "SELECT table_name FROM information_schema.tables WHERE lower(table_schema) = lower($1)"
    return [name for (name,) in database.rows(listing, table.schema)]
