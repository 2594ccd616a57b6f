"""Which tables a load copies today, and how."""

import hashlib
import hmac
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from loadbay.connectors.places import place_of, side
from loadbay.connectors.source import Source, SourceTable
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, parse_table_name
from loadbay.core.patterns import covers, matches, target_of
from loadbay.definitions.problems import suggest
from loadbay.definitions.replicate import ReplicateLoad, TableSettings, Treatment, column_pattern
from loadbay.loads.replicate.copies import TableCopy
from loadbay.loads.replicate.entries import copied_before, idle_entry, refuse_if_affected, still_named
from loadbay.loads.replicate.hashing import secret_of
from loadbay.writing.bookkeeping import SCHEMA


def selected(load: ReplicateLoad, environment: Environment, source: Source) -> list[TableCopy]:
    """What is wrong with one table is its copy's `problem`. What could let hidden data through is raised."""
    (origin, pattern), (destination, to) = side(load.source, environment), side(load.to, environment)
    within = TableName(pattern.schema or source.default_schema, pattern.name)
    excluded = [parse_table_name(text) for text in load.exclude]
    seen: list[TableName] = []

    def is_wanted(table: TableName) -> bool:
        seen.append(table)
        # In SQLite the schema is part of the name.
        is_own = (table.schema or "").lower() == SCHEMA or f".{SCHEMA}" in f".{table.name.lower()}"
        table = TableName(table.schema or source.default_schema, table.name)
        return not is_own and covers(within, table) and not any(covers(each, table) for each in excluded)

    tables = sorted(source.tables(is_wanted), key=lambda table: str(table.name))
    if "*" not in str(pattern):
        tables = [table for table in tables if table.name.name == pattern.name] or tables
    if not tables:
        left = " that `exclude` leaves" if excluded else ""
        advice = "" if seen else " It shows no tables at all: check its URL, and that they may be read."
        raise DefinitionError(f'{source.connection.name} has no table{left} that matches "{within}".{advice}')
    gone: list[SourceTable] = []
    copied: set[TableName] = set()
    if idle_entry(load, tables):
        earlier = copied_before(environment.connection(destination), environment, pattern, to)
        copied, present = {table.name for table in earlier}, {table.name for table in tables}
        gone = [table for table in earlier if is_wanted(table.name) and table.name not in present]
        if mistake := idle_entry(load, [*tables, *gone]):
            raise DefinitionError(mistake)
        gone = still_named(load, tables, gone)

    place = place_of(source.connection, environment)
    secret = secret_of(load.hash_key, environment) if "hash" in load.columns.values() else b""
    is_local = place == place_of(environment.connection(destination), environment)
    namesakes, copies = Counter(table.name.name for table in (*tables, *gone)), []
    for table in (*tables, *gone):
        name = table.name.name if namesakes[table.name.name] == 1 else str(table.name)
        copy = TableCopy(name, table, target_of(table.name, pattern, to), origin, destination, table.columns)
        try:
            refuse_if_affected(table, gone, copied)
            copy = _with_settings(_with_treatments(copy, load), load)
        except DefinitionError as error:
            copy = replace(copy, columns=(), problem=f"{table.name}: {error}")
        copies.append(replace(copy, is_local=is_local, fingerprint=_fingerprint(copy, place, secret)))
    _refuse_collisions(copies)
    for copy in copies:
        if is_local and is_wanted(copy.target):
            raise DefinitionError(
                f"{copy.target} would be both read and written. Give `to` another schema, or `exclude` the copies."
            )
    return copies


def _with_treatments(copy: TableCopy, load: ReplicateLoad) -> TableCopy:
    """Where patterns disagree, the one that shows less wins."""
    patterns = ((column_pattern(text), treatment) for text, treatment in load.columns.items())
    rules = [(column, treatment) for (table, column), treatment in patterns if covers(table, copy.source.name)]
    given: dict[str, set[Treatment]] = {
        column.name: {treatment for pattern, treatment in rules if matches(pattern, column.name)}
        for column in copy.columns
    }
    if not (columns := tuple(column for column in copy.columns if "exclude" not in given[column.name])):
        raise DefinitionError("no column is left to copy. Add the table to `exclude`.")
    return replace(
        copy,
        columns=columns,
        hashed=tuple(column.name for column in columns if "hash" in given[column.name]),
        hash_key=load.hash_key,
        hiding=tuple(pattern for pattern, treatment in rules if treatment != "keep"),
        ruled=tuple(name for name, treatments in given.items() if treatments),
        new_columns=load.on_new_columns,
    )


def _with_settings(copy: TableCopy, load: ReplicateLoad) -> TableCopy:
    """Of the entries of `tables` that match, a name overrides a pattern and a later one an earlier."""
    own = TableSettings.model_construct()
    for text in sorted(load.tables, key=lambda text: "*" not in text):
        if covers(parse_table_name(text), copy.source.name):
            entry = load.tables[text]
            own = own.model_copy(update={name: getattr(entry, name) for name in entry.model_fields_set})
    kept = [column.name for column in copy.columns]
    key = copy.source.key if set(copy.source.key) <= set(kept) else ()
    if own.key is not None:
        key = tuple(_spelled(name, kept, "key") for name in own.key)
    method, cursor = own.method or load.method, None
    if method == "cursor":
        if not (named := own.cursor or load.cursor):
            raise DefinitionError("it has no `cursor`. Give it one under `tables`, or another `method`.")
        if (cursor := _spelled(named, kept, "cursor")) in copy.hashed:
            raise DefinitionError(f'the cursor "{cursor}" is stored as it is, so it cannot be hashed.')
    lookback = load.lookback if own.lookback is None else own.lookback
    copy = replace(copy, key=key, where=own.where, method=method, cursor=cursor, lookback=lookback)
    return replace(copy, priority=own.priority or 0)


def _spelled(name: str, names: Sequence[str], role: str) -> str:
    found = [name] if name in names else [each for each in names if each.lower() == name.lower()]
    if not found:
        raise DefinitionError(f'the {role} "{name}" is not among the columns that are copied.{suggest(name, names)}')
    return found[0]


def _fingerprint(copy: TableCopy, place: str, secret: bytes) -> str:
    excluded = sorted({column.name for column in copy.source.columns} - {column.name for column in copy.columns})
    origin = [place, str(copy.source.name), copy.source.identity]
    rules = [origin, copy.key, copy.where, copy.cursor, copy.hashed, excluded, copy.hiding]
    return hmac.new(secret if copy.hashed else b"", json.dumps(rules).encode(), hashlib.sha256).hexdigest()[:32]


def _refuse_collisions(copies: Sequence[TableCopy]) -> None:
    first: dict[str, TableCopy] = {}
    for copy in copies:
        if (other := first.setdefault(str(copy.target).lower(), copy)) is not copy:
            raise DefinitionError(
                f"{other.source.name} and {copy.source.name} would both be copied to {copy.target}. "
                'Give `to` a "*" for each in `from`, or `exclude` one of them.'
            )
