"""Loads files once, as `copy` does: all or none, with no ledger, and without touching them."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from loadbay.connectors import open_database
from loadbay.connectors.database import Database
from loadbay.core.environment import DEFAULT_CONNECTION, Connection
from loadbay.core.errors import DataError, DefinitionError, UnavailableError
from loadbay.core.globs import natural_order
from loadbay.core.steps import StepContext, StepResult
from loadbay.core.types import type_name
from loadbay.definitions.files import FilesLoad
from loadbay.formats.spellings import Dates, Numbers, Spelling
from loadbay.loads.files.delivery import Delivery
from loadbay.loads.files.feed import Input
from loadbay.loads.files.folder import select
from loadbay.loads.files.ledger import FEED
from loadbay.loads.files.overlap import outcomes
from loadbay.loads.files.pattern import Capture
from loadbay.loads.files.settings import settings_of
from loadbay.writing.casts import as_text
from loadbay.writing.target import Target

_PREVIEW_ROWS = 10


def copy_files(load: FilesLoad, context: StepContext, label: str | None = None) -> StepResult:
    """`label` stands for the source in messages, where its path would mean nothing."""
    with _delivery(load, context, label, create=True) as delivery:
        result = delivery.commit(lambda _: None)
    if errors := [tally.error for tally in delivery.tallies.values() if tally.error]:
        raise DataError("\n".join([*errors[:5], "Nothing was loaded."]))
    return result


def preview_files(load: FilesLoad, context: StepContext, label: str | None = None) -> dict[str, Any]:
    with _delivery(load, context, label, create=False) as delivery:
        shape, first = delivery.preview(_PREVIEW_ROWS)
    dialect, rows = first or ({}, None)
    spellings = next(iter(shape.spellings.values()), {})
    names = rows.schema.names if rows is not None else []
    columns = [as_text(column).to_pylist() for column in rows.columns] if rows is not None else []
    return {
        "files": [file.source for file in delivery.files],
        "dialect": {name: value for name, value in dialect.items() if name != "quotes_all"} | _marks(spellings),
        "columns": [
            {"name": name, "type": type_name(shape.slots[name].wanted.type), "spelling": spellings[name].name}
            for name in names
        ],
        "rows": [list(row) for row in zip(*columns, strict=True)],
    }


def _marks(spellings: Mapping[str, Spelling]) -> dict[str, str]:
    """Return the decimal marks and forms of dates that the columns showed."""
    found = {
        "decimal": [each.decimal for each in spellings.values() if isinstance(each, Numbers) and each.decimal],
        "dates": [each.name.removeprefix("dates ") for each in spellings.values() if isinstance(each, Dates)],
    }
    return {key: " and ".join(dict.fromkeys(names)) for key, names in found.items() if names}


@contextmanager
def _database(connection: Connection, context: StepContext, scratch: Path, *, create: bool) -> Iterator[Database]:
    """A look at a file does not wait for the default connection, which its user may never have meant to use."""
    with ExitStack() as stack:
        is_optional = not create and connection.name == DEFAULT_CONNECTION
        if is_optional:
            connection = replace(connection, options={**connection.options, "lock_wait": "1s"})
        try:
            database = stack.enter_context(open_database(connection, context, create=create))
        except UnavailableError as error:
            if not is_optional:
                raise
            context.log("warning", f"{error} The types shown are those of a new table.")
            absent = Connection(connection.name, f"duckdb:///{scratch}/absent.duckdb")
            database = stack.enter_context(open_database(absent, context, create=False))
        yield database


@contextmanager
def _delivery(load: FilesLoad, context: StepContext, label: str | None, *, create: bool) -> Iterator[Delivery]:
    settings = replace(settings_of(load, context.environment), is_whole=True)
    with tempfile.TemporaryDirectory(prefix="loadbay-") as scratch:
        try:
            files, captures = _inputs(load, context, Path(scratch))
            files = [replace(file, source=label or file.source) for file in files]
            with _database(settings.connection, context, Path(scratch), create=create) as database:
                target = Target(database, settings.table, FEED)
                with database.guard(target.table) if create else nullcontext():
                    if create and load.mode is None and not load.format.descfile and database.columns(target.table):
                        raise DefinitionError(f"{settings.table} exists. Give --mode append, replace or merge.")
                    yield Delivery(target, target.stream(), settings, captures, files)
        except OSError as error:
            raise UnavailableError(f"{load.source} cannot be read: {error}") from error


def _inputs(load: FilesLoad, context: StepContext, scratch: Path) -> tuple[list[Input], list[Capture]]:
    store, root, pattern = select(load.source, context.environment)
    # A file that is asked for by name is taken whatever its name.
    wanted = pattern.matches if pattern.has_wildcard else pattern.fits
    entries = list(store.list(root, pattern.depth, wanted)) if store.is_folder(root or "/") else []
    if not entries:
        raise DefinitionError(f"No file matches {load.source}.")
    files = []
    entries.sort(key=lambda entry: natural_order(entry.path))
    for entry, fetch in outcomes(lambda entry: store.fetch(entry, scratch), entries, overlap=store.is_remote):
        name = entry.path[len(root) + 1 :]
        files.append(Input(store.address(entry.path), name, fetch(), entry.size, pattern.captured(name)))
    return files, pattern.captures
