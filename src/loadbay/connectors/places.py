"""Which database a connection, or one side of a load, leads to."""

from loadbay.connectors import LAKES
from loadbay.connectors.database import database_file, lake_folder
from loadbay.core.environment import DEFAULT_CONNECTION, Connection, Environment
from loadbay.core.names import TableName, parse_table_name
from loadbay.core.uris import parse_data_uri, parse_url


def side(uri: str, environment: Environment) -> tuple[str, TableName]:
    """Return the connection and the pattern in a load's `from` or `to`."""
    parsed = parse_data_uri(uri)
    return parsed.connection or DEFAULT_CONNECTION, parse_table_name(environment.expand(parsed.path))


def place_of(connection: Connection, environment: Environment) -> str:
    """Return the same text for two connections to one database, whoever logs in."""
    if connection.scheme in ("duckdb", "sqlite"):
        return str(database_file(connection, environment.root))
    if connection.scheme in LAKES and "+" not in connection.scheme:
        return str(lake_folder(connection, environment.root))
    url = parse_url(connection.url)
    if connection.scheme in LAKES:
        return str(["s3", connection.options.get("endpoint"), url.host, url.path.strip("/")])
    scheme, login = url.scheme.removesuffix("ql"), url.user if len(url.path) < 2 else None
    return str([scheme, url.host, url.port, url.path, login, *map(url.query.get, ("host", "port", "dbname"))])
