"""Which tables have landed, and how each is to be stored. The landing's positions tell, so no source is asked."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from loadbay.connectors.database import Database
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, parse_table_name
from loadbay.core.patterns import covers, target_of
from loadbay.definitions.problems import suggest
from loadbay.definitions.records import Load
from loadbay.definitions.replicate import CHANGES_SUFFIX, ReplicateLoad, column_pattern
from loadbay.definitions.storage import StorageLoad
from loadbay.loads.holdings import among
from loadbay.loads.storage import places
from loadbay.writing import bookkeeping
from loadbay.writing.history import FEED, current_table


@dataclass(frozen=True)
class Stored:
    """All that one table's step needs."""

    name: str
    landed: TableName
    # What writes the landed table.
    feed: str
    view: TableName
    history: bool
    # None: as the landing's position says.
    key: tuple[str, ...] | None
    # Whether the landing load is defined to keep a copy, and to store changes.
    applies: bool
    stores: bool
    # The landing's `columns` for this table.
    treatments: tuple[tuple[str, str], ...]
    # The current tables of every storage load of the project that reads the same landed table.
    readers: tuple[TableName, ...]
    problem: str | None = None

    @property
    def current(self) -> TableName:
        return current_table(self.view)


def selected(load: StorageLoad, database: Database) -> list[Stored]:
    environment = database.context.environment
    landing, found = places.landing_of(load, environment), _landed_tables(load, database)
    siblings = [
        each for each in environment.loads.values() if isinstance(each, StorageLoad) and each.source == load.source
    ]
    changes = landing.changes if isinstance(landing, ReplicateLoad) else ["apply"]
    for pattern in load.tables if found else ():
        if not any(covers(parse_table_name(pattern), table) for table in found):
            advice = suggest(pattern, [table.name for table in found])
            raise DefinitionError(f'tables: "{pattern}" matches no table that "{load.source.load}" has landed.{advice}')
    names, tables = Counter(table.name for table in found), []
    for table, (feed, position) in sorted(found.items(), key=lambda pair: str(pair[0])):
        # The most exact pattern comes first.
        patterns = sorted((p for p in load.tables if covers(parse_table_name(p), table)), key=lambda p: "*" in p)
        own = [load.tables[pattern] for pattern in patterns]
        key = next((each.key for each in own if each.key is not None), _landing_key(landing, table))
        stored = Stored(
            table.name if names[table.name] == 1 else str(table),
            table,
            feed,
            _view(load, database, table),
            next((each.history for each in own if each.history is not None), load.history),
            None if key is None else tuple(key),
            "apply" in changes,
            "store" in changes,
            _treatments(landing, position),
            tuple(current_table(_view(each, database, table)) for each in siblings),
        )
        tables.append(stored)
    return _with_collisions(tables, database)


def _landed_tables(load: StorageLoad, database: Database) -> dict[TableName, tuple[str, dict[str, Any]]]:
    environment, found = database.context.environment, {}
    landing, is_own = places.landing_of(load, environment), among(database, places.landed(load, environment))
    for table, feed, position in bookkeeping.written(database):
        if feed in (FEED, bookkeeping.RETIRED) or "copy_of" in position or not is_own(table):
            continue
        if isinstance(landing, ReplicateLoad):
            if "source" not in position or not _selects(landing, TableName(*position["source"]), database):
                continue
            if table.name.endswith(CHANGES_SUFFIX) and not position["source"][1].endswith(CHANGES_SUFFIX):
                table = TableName(table.schema, table.name.removesuffix(CHANGES_SUFFIX))
            # DuckDB's positions have the name in lower case.
            if database.dialect == "duckdb" and table.name == position["source"][1].lower():
                table = TableName(table.schema, position["source"][1])
        found[table] = feed, position
    return found


def _selects(landing: ReplicateLoad, source: TableName, database: Database) -> bool:
    pattern = parse_table_name(database.context.environment.expand(landing.uris()["from",].path))
    is_excluded = any(covers(parse_table_name(each), source) for each in landing.exclude)
    return covers(pattern if source.schema else TableName(None, pattern.name), source) and not is_excluded


def _landing_key(landing: Load, table: TableName) -> list[str] | None:
    if isinstance(landing, ReplicateLoad):
        return None
    models = {name.lower(): own for name, own in getattr(landing, "tables", {}).items()}
    return list(getattr(models.get(table.name.lower(), landing), "key", None) or ())


def _treatments(landing: Load, position: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    if not isinstance(landing, ReplicateLoad):
        return ()
    rules = ((*column_pattern(text), treatment) for text, treatment in landing.columns.items())
    return tuple((column, how) for table, column, how in rules if covers(table, TableName(*position["source"])))


def _view(load: StorageLoad, database: Database, table: TableName) -> TableName:
    to = places.destination(load, database.context.environment)[1]
    view = target_of(table, TableName(None, "*"), to)
    return view if view.schema else database.resolve(view)


def _with_collisions(tables: list[Stored], database: Database) -> list[Stored]:
    made = Counter(database.identity(each) for table in tables for each in places.family(table.view))
    checked = []
    for table in tables:
        problem = None
        for each in places.family(table.view):
            if made[database.identity(each)] > 1:
                problem = f"Two landed tables would both need the name {each}. Land one under another name."
            elif len(each.name.encode()) > database.longest_name:
                problem = f"The name {each} is too long for the database. Land the table under a shorter one."
        checked.append(replace(table, problem=problem))
    return checked
