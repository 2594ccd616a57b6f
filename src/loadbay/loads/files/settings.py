"""How a load's files are read and written: its definition, laid over its description file."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from loadbay.connectors import locate
from loadbay.core.environment import DEFAULT_CONNECTION, Connection, Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, parse_table_name
from loadbay.core.uris import parse_data_uri
from loadbay.definitions.descfile import Description, parse_description
from loadbay.definitions.files import ColumnSettings, FieldLayout, FileFormat, FilesLoad

_MAX_DESCRIPTION_BYTES = 1 << 20


@dataclass(frozen=True)
class Settings:
    table: TableName
    connection: Connection
    mode: Literal["append", "replace", "merge"]
    # The key of a merge, or the partition of a replace.
    key: list[str]
    format: FileFormat
    # From a description file, in the order of the file's fields.
    fields: list[FieldLayout]
    columns: dict[str, ColumnSettings]
    reject_limit: int
    new_columns: Literal["add", "ignore", "fail"]
    allow_empty: bool
    lineage: bool
    # Whether the files load together or not at all.
    is_whole: bool


def settings_of(load: FilesLoad, environment: Environment) -> Settings:
    described = read_description(load.format.descfile, environment) if load.format.descfile else None
    format, fields, limit = load.format, described.fields if described else [], load.reject_limit
    if described:
        given = {name: getattr(format, name) for name in format.model_fields_set}
        format = described.format.model_copy(update=given)
        limit = described.reject_limit if limit is None else limit
    columns = {
        field.name: ColumnSettings(date_format=field.date_format, null_values=_null_values(field, format))
        for field in fields
        if field.name
    }
    for name, own in load.columns.items():
        columns[name] = columns[name].model_copy(update=own.plain()) if name in columns else own
    mode = load.mode or ("replace" if described and described.overwrite else "append")
    table, connection = target_of(load, environment)
    return Settings(
        table,
        connection,
        mode,
        load.key or load.partition,
        format,
        fields,
        columns,
        limit or 0,
        load.new_columns,
        load.allow_empty,
        load.lineage,
        is_whole=mode == "replace" and not load.partition,
    )


def _null_values(field: FieldLayout, format: FileFormat) -> list[str] | None:
    return None if field.null_values is None else [*format.null_values, *field.null_values]


def target_of(load: FilesLoad, environment: Environment) -> tuple[TableName, Connection]:
    table, connection = target_uri(load, environment)
    return table, environment.connection(connection)


def target_uri(load: FilesLoad, environment: Environment) -> tuple[TableName, str]:
    uri = parse_data_uri(environment.expand(load.to))
    return parse_table_name(uri.path), uri.connection or DEFAULT_CONNECTION


def read_description(uri: str, environment: Environment) -> Description:
    store, path = locate(uri, environment)
    try:
        entry = store.entry(path)
        if entry is None:
            raise DefinitionError(f"The description file {store.address(path)} does not exist.")
        if entry.size > _MAX_DESCRIPTION_BYTES:
            raise DefinitionError(f"The description file {store.address(path)} is larger than the limit of 1 MB.")
        with tempfile.TemporaryDirectory() as scratch:
            text = store.fetch(entry, Path(scratch)).read_text(encoding="utf-8")
    except (OSError, UnicodeError) as error:
        raise DefinitionError(f"The description file {store.address(path)} cannot be read: {error}") from None
    return parse_description(text, store.address(path))
