"""What a server and a table must be like for the binlog to hold all that happens to the table."""

import re
from collections.abc import Iterator, Mapping, Sequence

from loadbay.connectors.mysql import types
from loadbay.connectors.source import Source, SourceTable
from loadbay.core.names import TableName
from loadbay.core.types import TEXT, Column

# A setting that the server lacks cannot be wrong, apart from the metadata.
_WANTED = {
    "binlog_format": "ROW",
    "binlog_row_image": "FULL",
    "binlog_row_metadata": "FULL",
    "binlog_row_value_options": "",
    "binlog_transaction_compression": "OFF",
    "log_bin_compress": "OFF",
}
_OTHERS = ("version", "lower_case_table_names", "log_bin", "log_slave_updates", "log_replica_updates", "read_only")
SETTINGS = f"SHOW GLOBAL VARIABLES WHERE variable_name IN {(*_WANTED, *_OTHERS)}"

_ENGINES = "SELECT table_schema, table_name, table_type, engine FROM information_schema.tables WHERE {}"
_TYPES = (
    "SELECT table_schema, table_name, column_name, CAST(column_type AS CHAR) FROM information_schema.columns WHERE {}"
)
# MariaDB hides the catalogue's rules of foreign keys from an account that may only read.
_REFERRING = """SELECT DISTINCT table_schema, table_name FROM information_schema.key_column_usage
    WHERE {} AND referenced_table_name IS NOT NULL"""
_CASCADE = re.compile(r"(?m)^ *CONSTRAINT (.*?) FOREIGN KEY .* (ON (?:DELETE|UPDATE) (?:CASCADE|SET \w+))")
_LOGGED_ENGINES = {"INNODB", "MYISAM", "ARIA", "ROCKSDB"}
# Values that are stored compressed, and times in the form of MariaDB 5.3.
_UNREADABLE = re.compile(r"/\*[^']*(COMPRESSED|mariadb-5\.3)[^']*$")


def is_mariadb(settings: Mapping[str, str]) -> bool:
    return "MariaDB" in settings["version"]


def wrong_settings(settings: Mapping[str, str]) -> Iterator[str]:
    if settings["log_bin"] != "ON":
        yield "The server keeps no binlog. Put log_bin = binlog and server_id = 1 in its option file, and restart it."
    if "binlog_row_metadata" not in settings:
        yield f"The binlog of version {settings['version']} names no columns. It takes MySQL 8.0 or MariaDB 10.5."
    for name, wanted in _WANTED.items():
        if settings.get(name, wanted) != wanted:
            fix = f"SET {'GLOBAL' if is_mariadb(settings) else 'PERSIST'} {name} = '{wanted}'"
            lasting = " (put it in the option file too)" * is_mariadb(settings)
            yield f"{name} is {settings[name]}. To change it for new sessions{lasting}: {fix}"
    relayed = "log_replica_updates" if "log_replica_updates" in settings else "log_slave_updates"
    if settings["read_only"] != "OFF" and settings[relayed] != "ON":
        yield f"This replica does not log what it is sent. Put {relayed} = ON in its option file, and restart it."


def left_out(tables: Sequence[SourceTable], only: str, ignored: str) -> Iterator[str]:
    for schema in sorted({table.name.schema or "" for table in tables}):
        if schema not in only.split(",") if only else schema in ignored.split(","):
            fix = f"Put binlog_do_db = {schema} in" if only else f"Take binlog_ignore_db = {schema} out of"
            yield f'The binlog leaves out "{schema}". {fix} the server\'s option file, and restart it.'


def obstacles(source: Source, tables: Sequence[SourceTable]) -> dict[TableName, str]:
    found = {table.name: "it has no primary key" for table in tables if not table.key}
    found |= {table.name: "it is a view" for table in tables if table.is_view}
    if not (rest := {table.name for table in tables} - found.keys()):
        return found
    schemas = {types.literal(name.schema or "", Column("", TEXT)) for name in rest}

    def asked(sql: str) -> Iterator[tuple[TableName, list[str]]]:
        for schema, table, *facts in source.rows(sql.format(f"table_schema IN ({', '.join(schemas)})")):
            if (name := TableName(schema, table)) in rest:
                yield name, facts

    for name, (kind, engine) in asked(_ENGINES):
        if kind == "SYSTEM VERSIONED":
            found[name] = "it is system-versioned, so the binlog mixes its rows with their history"
        elif (engine or "").upper() not in _LOGGED_ENGINES:
            found[name] = f"the binlog does not hold every change of a table of the engine {engine}"
    for name, (column, sql_type) in asked(_TYPES):
        if _UNREADABLE.search(sql_type):
            found[name] = f'its column "{column}" is a {sql_type}, which cannot be read from the binlog'
    for name, _ in asked(_REFERRING):
        if cascade := _CASCADE.search(source.rows(f"SHOW CREATE TABLE {source.name(name)}")[0][1]):
            found[name] = f"its foreign key {cascade[1]} has {cascade[2]}, whose changes are not in the binlog"
    return found
