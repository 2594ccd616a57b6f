"""The files that a load has seen."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from loadbay.connectors import open_database
from loadbay.core.environment import Environment
from loadbay.core.steps import StepContext
from loadbay.definitions.files import FilesLoad
from loadbay.loads.files.folder import DropFolder
from loadbay.loads.files.ledger import FEED, Ledger, Line
from loadbay.loads.files.settings import target_of
from loadbay.writing.target import Target


@contextmanager
def target_and_prefix(environment: Environment, load: FilesLoad) -> Iterator[tuple[Target, str]]:
    """The prefix is what the ledger has before the names of the load's files."""
    (table, connection), prefix = target_of(load, environment), DropFolder(load, environment).path("")
    with open_database(connection, StepContext(environment), create=False) as database:
        yield Target(database, table, FEED), prefix


def named_lines(environment: Environment, load: FilesLoad) -> list[tuple[str, Line]]:
    """Return the ledger's lines for the load's folder, oldest first, each with its file's name."""
    with target_and_prefix(environment, load) as (target, prefix):
        lines = Ledger(target, target.stream()).all()
    return [(line.path.removeprefix(prefix), line) for line in lines if line.path.startswith(prefix)]


def ledger(environment: Environment, load: FilesLoad) -> list[dict[str, Any]]:
    return [_entry(name, line) for name, line in named_lines(environment, load)]


def ledger_page(
    environment: Environment, load: FilesLoad, before: int | None, limit: int
) -> list[tuple[int, dict[str, Any]]]:
    """Newest first, each with the number that `before` takes."""
    with target_and_prefix(environment, load) as (target, prefix):
        lines = Ledger(target, target.stream()).newest(prefix, before, limit)
    return [(line.number, _entry(line.path.removeprefix(prefix), line)) for line in lines]


def _entry(name: str, line: Line) -> dict[str, Any]:
    return {
        "file": name,
        "outcome": line.outcome,
        "rows": line.loaded,
        "rejected": line.rejected,
        "size": line.size,
        "time": line.time,
        "error": line.error,
    }
