"""A query in the target's own database as a source, so that its rows never leave it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from loadbay.connectors.database import Database, Declared
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, quote
from loadbay.core.scripts import bind, words
from loadbay.definitions.selects import parse_select

_SHOWN_ROWS, _SHOWN_CHARACTERS = 5, 80


class DependedOn(DefinitionError):
    """Raised before anything is changed. Without `columns`, the whole table or view would have to go."""

    def __init__(self, message: str, columns: Sequence[str] | None = None) -> None:
        super().__init__(message)
        self.columns = columns


@dataclass(frozen=True)
class Query:
    sql: str
    parameters: Sequence[object] = ()

    @property
    def source(self) -> str:
        """For use after FROM. The line break ends a last comment."""
        return f"({self.sql}\n) AS q"


def query_of(
    database: Database, path: str, text: str, near: Mapping[str, TableName], values: Mapping[str, object]
) -> Query:
    """Bind a file's variables, and spell its tables as the database knows them. The rest stays as it is written."""
    select, parts, done = parse_select(path, text, database.dialect), [], 0
    for mention in select.mentions:
        table = mention.meaning(near)
        # SQLite has no schemas: there, a schema is part of the table's name.
        is_joined = database.dialect == "sqlite" and table.schema is not None
        if (table != mention.table or is_joined) and not mention.has_catalog:
            table = database.resolve(table)
            # PostgreSQL's `TABLE name` takes none.
            takes_alias = (
                database.dialect == "postgres" and words(select.sql[: mention.start], "postgres")[-1] != "TABLE"
            )
            is_renamed = database.dialect != "postgres" and table.name.lower() != mention.table.name.lower()
            needs_alias = not mention.has_alias and (is_joined or takes_alias or is_renamed)
            alias = f" AS {select.sql[mention.last : mention.end]}" if needs_alias else ""
            parts += [select.sql[done : mention.start], database.lasting_name(table), alias]
            done = mention.end
    return Query("".join(parts) + select.sql[done:], bind(text, values, database.dialect)[1])


def sample(database: Database, query: Query) -> tuple[int, str]:
    """Return the number of a query's rows, and the first ones as indented lines."""
    if not (count := database.rows(f"SELECT count(*) FROM {query.source}", *query.parameters)[0][0]):
        return 0, ""
    names = [name for name, _ in database.describe(query.source, *query.parameters)]
    texts = ", ".join(f"substr(CAST(q.{quote(name)} AS TEXT), 1, {_SHOWN_CHARACTERS})" for name in names)
    rows = database.rows(f"SELECT {texts} FROM {query.source} LIMIT {_SHOWN_ROWS}", *query.parameters)
    cells = (zip(names, row, strict=True) for row in rows)
    return count, "\n".join("  " + ", ".join(f"{n}={'NULL' if v is None else v}" for n, v in row) for row in cells)


def repeated(table: str, key: Sequence[str]) -> str:
    """Return SQL for the keys that are in a table more than once."""
    # Without "t.", SQLite reads a column that does not exist as a string.
    names = ", ".join(f"t.{quote(name)}" for name in key)
    return f"SELECT {names}, count(*) AS times FROM {table} AS t GROUP BY {names} HAVING count(*) > 1"


def listed(columns: Declared) -> str:
    return ", ".join(f"{quote(name)} {type}".strip() for name, type in columns)


def reshape(database: Database, table: TableName, old: Declared, new: Declared) -> None:
    """Give a table exactly these columns. Unless they are only added at the end, its values are lost."""
    kept = 0
    while old[kept : kept + 1] and old[kept : kept + 1] == new[kept : kept + 1]:
        kept += 1
    name, dropped = database.name(table), [column for column, _ in old[kept:]]
    if dropped:
        _refuse_dependents(database, table, dropped, f'change its columns from "{dropped[0]}" on')
        if database.dialect != "postgres":  # They cannot drop every column, and have no grants to lose.
            database.execute(f"DROP TABLE {name}")
            database.execute(f"CREATE TABLE {name} ({listed(new)})")
            return
        database.execute(f"ALTER TABLE {name} {', '.join(f'DROP COLUMN {quote(column)}' for column in dropped)}")
    add_columns(database, table, new[kept:])


def add_columns(database: Database, table: TableName, columns: Declared) -> None:
    for column in columns:
        database.execute(f"ALTER TABLE {database.name(table)} ADD COLUMN {listed([column])}")


def drop(database: Database, table: TableName, *, is_view: bool) -> list[str]:
    """Make room for a table or view of this name, and return the statements that give that one the same grants."""
    _refuse_dependents(database, table, None, "be dropped and made anew")
    grants = database.grants(table)
    database.execute(f"DROP {'VIEW' if is_view else 'TABLE'} {database.name(table)}")
    return grants


def _refuse_dependents(database: Database, table: TableName, columns: Sequence[str] | None, change: str) -> None:
    if dependents := database.dependents(table, columns):
        raise DependedOn(
            f"{table} would have to {change}, and these depend on it: {'; '.join(dependents)}. Nothing was changed. "
            "Drop them, run again and create them again, or only add columns at the end.",
            columns,
        )
