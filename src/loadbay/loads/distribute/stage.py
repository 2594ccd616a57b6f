"""The datasets of an output stage, as the naming convention and the load's `datasets` describe them."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from loadbay.connectors.places import side
from loadbay.connectors.source import Source, SourceTable
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName
from loadbay.core.patterns import captures, covers
from loadbay.core.types import Column
from loadbay.definitions.distribute import DatasetSettings, DistributeLoad
from loadbay.definitions.problems import suggest
from loadbay.writing.bookkeeping import SCHEMA

_FIELD = re.compile(r"(cp|a|l|f|d|r)__(.+)", re.IGNORECASE | re.DOTALL)
_ROLES = ("timestamp", "client_id", "deleted")
_SIDE = "deleted_"
_SHOWN_MISMATCHES = 200


@dataclass(frozen=True)
class SideTable:
    """Each of its rows deletes the dataset's rows that have the same values in these fields."""

    table: SourceTable
    fields: Mapping[str, Column]
    timestamp: Column
    # None only for a shared dataset.
    client_id: Column | None


@dataclass(frozen=True)
class Dataset:
    name: str
    table: SourceTable
    # By their names in a workspace, in order: the stage's columns.
    fields: Mapping[str, Column]
    # Fields: the key or the grain. Without either, rows are appended.
    key: tuple[str, ...] = ()
    timestamp: Column | None = None
    client_id: Column | None = None
    deleted: Column | None = None
    side: SideTable | None = None
    lookback: timedelta | int | None = None
    # Whether `fields` is the load's own list. If not, a workspace's table is the model.
    is_declared: bool = False

    @property
    def is_shared(self) -> bool:
        return self.client_id is None


def field_of(column: str) -> str | None:
    """Return a column's name without its prefix, or None if it has none of a field's."""
    match = _FIELD.fullmatch(column)
    return match[2] if match else None


def datasets_of(load: DistributeLoad, source: Source, environment: Environment) -> list[Dataset]:
    """Return every dataset of the stage, or raise with all that does not match."""
    datasets, mismatches = read_stage(load, source, environment)
    refuse(mismatches)
    return datasets


def refuse(mismatches: Sequence[str]) -> None:
    if mismatches:
        lines = [f"- {each}" for each in mismatches[:_SHOWN_MISMATCHES]]
        more = [f"and {len(mismatches) - len(lines):,} more"] if len(mismatches) > len(lines) else []
        raise DefinitionError("\n".join(["The stage does not match the model, so nothing was loaded:", *lines, *more]))


def read_stage(
    load: DistributeLoad,
    source: Source,
    environment: Environment,
    supplied: Mapping[str, Collection[str]] | None = None,
) -> tuple[list[Dataset], list[str]]:
    """Return the datasets and the mismatches. Nothing may be loaded if there are any.

    `supplied` are the declared fields, by dataset in lower case, that the stage need not have in this run.
    """
    tables, found = _tables(load, source, environment)
    settings = {name.lower(): own for name, own in load.datasets.items()}
    shared = {name.lower() for name in load.shared}
    sides = {name: table for name, (_, table) in tables.items() if name.startswith(_SIDE) and name not in settings}
    datasets = []
    for name, (spelled, table) in tables.items():
        if name in sides:
            continue
        own = settings.get(name) or DatasetSettings.model_construct()
        reading = _Reading(table, own, found)
        dataset = reading.dataset(spelled, (supplied or {}).get(name, ()))
        if side_table := sides.pop(_SIDE + name, None):
            dataset = replace(dataset, side=_Reading(side_table, own, found).side_table(dataset))
        datasets.append(replace(dataset, lookback=load.lookback if own.lookback is None else own.lookback))
    for name, table in sides.items():
        found.append(
            f'{table.name} is the delete side table of "{name.removeprefix(_SIDE)}", which the stage lacks. '
            "If it is a dataset itself, name it under `datasets`."
        )
    for block, names in (("datasets", load.datasets), ("shared", load.shared)):
        unknown = (name for name in names if name.lower() not in tables)
        found += [f'`{block}` names "{name}", which the stage lacks.{suggest(name, tables)}' for name in unknown]
    is_routed = not all(dataset.is_shared for dataset in datasets)
    for dataset in datasets:
        if dataset.client_id and dataset.name.lower() in shared:
            found.append(f"{dataset.table.name} has {dataset.client_id.name}, so it cannot be under `shared`.")
        elif is_routed and dataset.is_shared and dataset.name.lower() not in shared:
            found.append(
                f"{dataset.table.name} has no x__client_id. Add that, or list {dataset.name} under `shared` "
                "if every workspace may have all its rows."
            )
    return datasets, found


def _tables(
    load: DistributeLoad, source: Source, environment: Environment
) -> tuple[dict[str, tuple[str, SourceTable]], list[str]]:
    """Return the stage's tables and their datasets' names, by those names in lower case."""
    pattern = side(load.source, environment)[1]
    within = TableName(pattern.schema or source.default_schema, pattern.name)

    def is_wanted(table: TableName) -> bool:
        table = TableName(table.schema or source.default_schema, table.name)
        return covers(within, table) and not table.name.lower().startswith(SCHEMA)

    tables: dict[str, tuple[str, SourceTable]] = {}
    found = []
    for table in sorted(source.tables(is_wanted), key=lambda table: str(table.name)):
        if name := "".join(captures(pattern.name, table.name.name) or ()):
            other = tables.setdefault(name.lower(), (name, table))[1]
            if other is not table:
                found.append(f"{other.name} and {table.name} would be the same dataset. Rename one of them.")
    if not tables:
        raise DefinitionError(f'{source.connection.name} has no table that matches "{within}".')
    return tables, found


class _Reading:
    """One table of the stage. What does not match is added to `found`."""

    def __init__(self, table: SourceTable, own: DatasetSettings, found: list[str]) -> None:
        self._table, self._own, self._found = table, own, found
        self._columns = {column.name: column for column in table.columns}
        self._roles = {role: self._column(getattr(own, role) or f"x__{role}") for role in _ROLES}

    def dataset(self, name: str, supplied: Collection[str]) -> Dataset:
        for role in _ROLES:
            if (named := getattr(self._own, role)) and not self._roles[role]:
                self._note(f'has no column "{named}" for its {role}.{suggest(named, self._columns)}')
        for column in self._plain():
            # A mistyped x__client_id must not send every row to everyone.
            if column.name.lower().startswith("x__") and column.name not in (self._own.fields or {}).values():
                advice = suggest(column.name, [f"x__{role}" for role in _ROLES]) or " Rename it."
                self._note(f'has "{column.name}", which is no x__ column in use.{advice}')
        fields = self._declared(self._own.fields, supplied) if self._own.fields else self._conventional()
        if not fields and not self._own.fields:
            self._note("has no column to load.")
        key = self._key(fields)
        timestamp, client_id, deleted = (self._roles[role] for role in _ROLES)
        if deleted and not key and not (self._own.key or self._own.grain):
            self._note(f"has {deleted.name} but no key to delete by. Give it a cp__ column, or a key or a grain.")
        return Dataset(
            name, self._table, fields, key, timestamp, client_id, deleted, is_declared=bool(self._own.fields)
        )

    def side_table(self, dataset: Dataset) -> SideTable | None:
        # Its x__ columns may have the dataset's names for them, or the usual ones.
        for role in _ROLES:
            self._roles[role] = self._roles[role] or self._column(f"x__{role}")
        timestamp, client_id = self._roles["timestamp"], self._roles["client_id"]
        by_column = {column.name.lower(): name for name, column in dataset.fields.items()}
        fields = {}
        for column in self._plain():
            name = by_column.get(column.name.lower()) or _spelled(field_of(column.name) or column.name, dataset.fields)
            if name:
                fields[name] = column
            else:  # Without it, a row would delete more than was meant.
                self._note(f'has "{column.name}", which is no field of {dataset.name}.')
        if not self._plain():
            self._note("has no column that says which rows to delete.")
        if (client_id is None) != dataset.is_shared:
            self._note(f"and {dataset.table.name} must both have x__client_id, or neither.")
        if timestamp is None:
            self._note("has no x__timestamp, which says when a row was deleted.")
            return None
        return SideTable(self._table, fields, timestamp, client_id)

    def _conventional(self) -> dict[str, Column]:
        """Columns without a prefix are left in the stage, unless the table has no others."""
        named = [(name, column) for column in self._plain() if (name := field_of(column.name))]
        first: dict[str, tuple[str, Column]] = {}
        for name, column in named or [(column.name, column) for column in self._plain()]:
            if (other := first.setdefault(name.lower(), (name, column))[1]) is not column:
                self._note(f'has "{other.name}" and "{column.name}", which would both be the field "{name}".')
        return dict(first.values())

    def _declared(self, declared: Mapping[str, str | None], supplied: Collection[str]) -> dict[str, Column]:
        fields: dict[str, Column] = {}
        for name, named in declared.items():
            prefixed = [each for each in self._plain() if (field_of(each.name) or "").lower() == name.lower()]
            column = self._column(named) if named else next(iter(prefixed), None) or self._column(name)
            if _spelled(name, fields) or (not named and len(prefixed) > 1):
                self._note(f'has two candidates for the field "{name}". Name each field once, with its column.')
            if column:
                fields[name] = column
            elif not _spelled(name, supplied):
                wanted = f' "{named}"' if named else ""
                self._note(f'has no column{wanted} for the field "{name}".{suggest(named or name, self._columns)}')
        return fields

    def _key(self, fields: Mapping[str, Column]) -> tuple[str, ...]:
        by_column = {column.name.lower(): name for name, column in fields.items()}
        named = self._own.grain if self._own.key is None else self._own.key
        if named is None:
            named = [name for name in self._columns if name.lower().startswith("cp__")]
        key = {name: _spelled(name, fields) or by_column.get(name.lower()) for name in named}
        for name in (name for name, field in key.items() if not field):
            self._note(f'has "{name}" in its key or grain, which is not among its fields.{suggest(name, fields)}')
        return tuple(dict.fromkeys(filter(None, key.values())))

    def _plain(self) -> list[Column]:
        taken = {column.name for column in self._roles.values() if column}
        return [column for column in self._table.columns if column.name not in taken]

    def _column(self, name: str) -> Column | None:
        return self._columns.get(_spelled(name, self._columns) or "")

    def _note(self, fault: str) -> None:
        self._found.append(f"{self._table.name} {fault}")


def _spelled(name: str, names: Iterable[str]) -> str | None:
    alike = [each for each in names if each.lower() == name.lower()]
    return name if name in alike else next(iter(alike), None)
