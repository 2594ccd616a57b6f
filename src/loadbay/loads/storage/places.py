"""Where a storage load reads and writes, from the definitions alone."""

from loadbay.core.environment import DEFAULT_CONNECTION, Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, parse_table_name
from loadbay.core.touches import Tables
from loadbay.core.uris import parse_data_uri
from loadbay.definitions.records import Load
from loadbay.definitions.storage import StorageLoad
from loadbay.loads import kind_of

_SUFFIXES = ("", "_history", "_changes", "_live", "_live_history", "__current", "__prior")
_SCHEMES = ("duckdb", "postgres")


def family(view: TableName) -> list[TableName]:
    """Return every table and view that may be made for one stored table."""
    return [TableName(view.schema, view.name + suffix) for suffix in _SUFFIXES]


def destination(load: StorageLoad, environment: Environment) -> tuple[str, TableName]:
    to = parse_data_uri(load.to)
    return to.connection or DEFAULT_CONNECTION, parse_table_name(environment.expand(to.path))


def landing_of(load: StorageLoad, environment: Environment) -> Load:
    for mistake in load.landing_mistakes(environment.loads):
        raise DefinitionError(str(mistake))
    landing: Load = environment.loads[load.source.load]
    return landing


def landed(load: StorageLoad, environment: Environment) -> frozenset[Tables]:
    landing = landing_of(load, environment)
    return kind_of(landing.kind).touches(landing, environment).writes


def checked_connection(load: StorageLoad, environment: Environment) -> str:
    name = destination(load, environment)[0]
    connection = environment.connection(name)
    if not connection.scheme.startswith(_SCHEMES):
        raise DefinitionError(f'Storage runs inside DuckDB or PostgreSQL, and "{connection.name}" is neither.')
    if any(tables.database != connection.url for tables in landed(load, environment)):
        raise DefinitionError(
            f'Storage runs inside one database, and the load "{load.source.load}" does not land its tables in '
            f'"{connection.name}". Give both `to` the same connection.'
        )
    return name
