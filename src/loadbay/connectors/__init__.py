"""One package per system, imported when a connection first names it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from loadbay.connectors.store import Store
from loadbay.core.environment import Connection, Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.steps import StepContext
from loadbay.core.uris import is_url, parse_data_uri

if TYPE_CHECKING:
    from loadbay.connectors.database import Database

# Each scheme's package.
DATABASES = {"duckdb": "duckdb", "postgresql": "postgres", "postgres": "postgres", "sqlite": "sqlite"}
STORES = {"file": "local", "sftp": "sftp", "s3": "s3", "hdfs": "hdfs"}


def dialect_of(connection: Connection) -> str:
    """Return sqlglot's name for a database, which is also its package's."""
    if connection.scheme not in DATABASES:
        raise DefinitionError(
            f'The connection "{connection.name}" is not a database that loadbay knows. '
            "Its URL must start with duckdb://, postgresql:// or sqlite://."
        )
    return DATABASES[connection.scheme]


@contextmanager
def open_database(
    connection: Connection, context: StepContext, *, create: bool = True, shared: bool = True
) -> Iterator["Database"]:
    """Connect for one thread's use. Without `create`, a database file that is missing reads as an empty one.

    Turn `shared` off for users' own statements, which may leave a session in any state.
    """
    package = import_module(f"loadbay.connectors.{dialect_of(connection)}")
    sessions, key = context.sessions if shared and create else None, (connection.name, connection.url)
    database: Database = (sessions and sessions.take(key)) or package.connect(connection, context, create=create)
    database.context = context
    with ExitStack() as ending:
        ending.callback(database.close)
        with context.on_cancel(database.interrupt):
            yield database
        if sessions is not None and not context.canceled:
            ending.pop_all()
            sessions.give_back(key, database)


def locate(uri: str, environment: Environment) -> tuple[Store, str]:
    """Return the store that a file's data URI leads to, and the full path in it. Nothing is connected yet."""
    parsed = parse_data_uri(environment.expand(uri))
    path = parsed.path
    if parsed.connection is not None:
        connection = environment.connection(parsed.connection)
    elif is_url(path):
        connection, path = environment.connection(path), ""
    else:
        connection = Connection("project", str(environment.root))
    if connection.scheme not in STORES:
        raise DefinitionError(
            f'"{connection.name}" is not a folder that loadbay can read files from. '
            "Give a path, or a URL that starts with sftp://, s3:// or hdfs://."
        )
    name = STORES[connection.scheme]
    try:
        package = import_module(f"loadbay.connectors.{name}")
    except ModuleNotFoundError as error:
        raise DefinitionError(
            f'{name}:// needs the package {error.name}. Install it with: pip install "loadbay[{name}]"'
        ) from None
    located: tuple[Store, str] = package.locate(connection, path, environment)
    return located
