"""One package per system, imported when a connection first names it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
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
STORES = {"file": "local"}


@contextmanager
def open_database(connection: Connection, context: StepContext, *, create: bool = True) -> Iterator["Database"]:
    """Connect for one thread's use. Without `create`, a database file that is missing reads as an empty one."""
    if connection.scheme not in DATABASES:
        raise DefinitionError(
            f'The connection "{connection.name}" is not a database that loadbay knows. '
            "Its URL must start with duckdb://, postgresql:// or sqlite://."
        )
    package = import_module(f"loadbay.connectors.{DATABASES[connection.scheme]}")
    database: Database = package.connect(connection, context, create=create)
    with closing(database), context.on_cancel(database.interrupt):
        yield database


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
        raise DefinitionError(f'"{connection.name}" is not a folder that loadbay can read files from.')
    package = import_module(f"loadbay.connectors.{STORES[connection.scheme]}")
    located: tuple[Store, str] = package.locate(connection, path, environment)
    return located
