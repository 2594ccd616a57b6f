"""One package per system, imported when a connection first names it."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from loadbay.connectors.standby import STANDBY
from loadbay.connectors.store import Store
from loadbay.core.environment import Connection, Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.steps import StepContext
from loadbay.core.uris import is_url, parse_data_uri

if TYPE_CHECKING:
    from loadbay.connectors.database import Database
    from loadbay.connectors.source import Source

# Each scheme's package.
DATABASES = {"duckdb": "duckdb", "postgresql": "postgres", "postgres": "postgres", "sqlite": "sqlite"}
# Each scheme's module in the package `lake`.
LAKES = {name + place: name for name in ("delta", "parquet", "csv", "jsonl") for place in ("", "+s3")}
SERVICES = {"odata+https": "odata", "odata+http": "odata", "singer": "singer"}
# Each of these packages has a module `source` with `connect(connection, context, target)`.
SOURCES = {**DATABASES, "mysql": "mysql", "mariadb": "mysql", **SERVICES, **dict.fromkeys(LAKES, "lake")}
# The packages whose sessions have `refresh`, and may outlive a run.
_SERVERS = ("postgres", "mysql")
STORES = {"file": "local", "sftp": "sftp", "s3": "s3", "hdfs": "hdfs"}


def dialect_of(connection: Connection) -> str:
    """Return sqlglot's name for a database, which is also its package's. A lake takes DuckDB's SQL."""
    if connection.scheme in LAKES:
        return "duckdb"
    if connection.scheme not in DATABASES:
        raise DefinitionError(
            f'The connection "{connection.name}" is not a database that loadbay knows. '
            "Its URL must start with duckdb://, postgresql://, sqlite:// or a lake's scheme, such as delta://."
        )
    return DATABASES[connection.scheme]


@contextmanager
def open_database(
    connection: Connection, context: StepContext, *, create: bool = True, shared: bool = True
) -> Iterator["Database"]:
    """Connect for one thread's use. Without `create`, a database file that is missing reads as an empty one.

    Turn `shared` off for users' own statements, which may leave a session in any state.
    """
    package = import_module(f"loadbay.connectors.{'lake' if connection.scheme in LAKES else dialect_of(connection)}")
    key = (connection.name, connection.url) if shared and create else None
    with _session(lambda: package.connect(connection, context, create=create), connection, key, context) as database:
        yield database


def lake_format(connection: Connection) -> Any:
    name = LAKES[connection.scheme]
    return import_extra(f"lake.{name}", connection, name)


def source_package(connection: Connection) -> str:
    if connection.scheme in STORES:
        raise DefinitionError(f'The connection "{connection.name}" is not a database that loadbay can read.')
    return SOURCES.get(connection.scheme, "generic")


@contextmanager
def open_source(connection: Connection, context: StepContext, target: Connection | None = None) -> Iterator["Source"]:
    """Connect for one thread's reading. Name the `target` that will be written meanwhile: it may be the same file."""
    name = source_package(connection)
    module = import_extra(f"{name}.source", connection, "sqlalchemy" if name == "generic" else name)
    key = ("source", connection.name, connection.url)
    with _session(lambda: module.connect(connection, context, target), connection, key, context) as source:
        yield source


@contextmanager
def _session(
    connect: Callable[[], Any], connection: Connection, key: Hashable | None, context: StepContext
) -> Iterator[Any]:
    """With a key, take an idle session if there is one, and hand it on unless its use fails."""
    is_kept = (
        STANDBY.is_on and SOURCES.get(connection.scheme) in _SERVERS and "max_connections" not in connection.options
    )
    sessions = None if key is None else STANDBY if is_kept else context.sessions
    key = (key, repr(connection.options))
    session = (sessions and sessions.take(key)) or connect()
    session.context = context
    with ExitStack() as ending:
        ending.callback(session.close)
        with context.on_cancel(session.interrupt):
            yield session
        if sessions is not None and not context.canceled:
            ending.pop_all()
            session.context = StepContext(context.environment)
            sessions.give_back(key, session)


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
    located: tuple[Store, str] = import_extra(name, connection, name).locate(connection, path, environment)
    return located


def import_extra(module: str, connection: Connection, extra: str) -> Any:
    try:
        return import_module(f"loadbay.connectors.{module}")
    except ModuleNotFoundError as error:
        raise DefinitionError(
            f'{connection.scheme}:// needs the package {error.name}. Install it with: pip install "loadbay[{extra}]"'
        ) from None
