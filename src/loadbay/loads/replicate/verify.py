"""Verifies the tables of a replicate load, reading each source as the load does."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import pyarrow as pa

from loadbay.connectors import open_database, open_source
from loadbay.connectors.places import side
from loadbay.connectors.source import NeedsText, Source
from loadbay.core.errors import CanceledError, DefinitionError, LoadbayError
from loadbay.core.secrets import redact
from loadbay.core.steps import StepContext
from loadbay.core.types import Column
from loadbay.definitions.replicate import ReplicateLoad
from loadbay.loads.replicate.copies import FEED, UNSURE, TableCopy, is_outdated, settled
from loadbay.loads.replicate.reading import batches
from loadbay.loads.replicate.selection import selected
from loadbay.loads.replicate.shape import in_target, target_columns
from loadbay.loads.verification.comparison import Shape
from loadbay.loads.verification.sides import Side
from loadbay.loads.verification.tables import Pair
from loadbay.loads.verification.verdicts import Verdict
from loadbay.writing.target import Target


def verify(name: str, load: ReplicateLoad, context: StepContext, select: Sequence[str], repair: bool) -> list[Verdict]:
    environment = context.environment
    origin, destination = (environment.connection(side(uri, environment)[0]) for uri in (load.source, load.to))
    with open_source(origin, context, destination) as source:
        copies = selected(load, environment, source)
    if "apply" not in load.changes:
        raise DefinitionError(f'"{name}" only stores changes, so it has no copy to compare. Add apply to `changes`.')
    chosen = [copy for copy in copies if not select or _is_selected(name, copy, select)]
    if not chosen:
        raise DefinitionError(f"No table matches {' or '.join(select)}. `loadbay run {name} --dry-run` lists them.")
    verdicts = [Verdict(copy.name, str(copy.target)) for copy in chosen]
    for copy, verdict in zip(chosen, verdicts, strict=True):
        try:
            _verify_table(copy, context, verdict, repair)
        except CanceledError:
            raise
        except NeedsText as error:
            verdict.status = "different"
            verdict.message = f'The column "{error.column}" now has a value that needs text. Run the load first.'
        except LoadbayError as error:
            verdict.status, verdict.message = "error", redact(str(error))
    return verdicts


def _is_selected(load: str, copy: TableCopy, globs: Sequence[str]) -> bool:
    names = (copy.name, str(copy.source.name), f"{load}.{copy.name}")
    return any(fnmatchcase(name, glob) for glob in globs for name in names)


def _verify_table(copy: TableCopy, context: StepContext, verdict: Verdict, repair: bool) -> None:
    origin, destination = map(context.environment.connection, (copy.source_connection, copy.target_connection))
    with ExitStack() as stack:
        database = stack.enter_context(open_database(destination, context, create=False))
        target = Target(database, copy.target, FEED)
        if repair and database.columns(target.table):
            # From before the snapshot, so that nothing newer can be overwritten.
            stack.enter_context(database.guard(target.table))
        seen, present = target.stream(), database.columns(target.table)
        copy = settled(copy, seen.position)
        columns = target_columns(database, copy, present)
        if lacking := [column.name for column in columns if column not in present]:
            fault = f"lacks the columns {', '.join(lacking)}" if present else "does not exist"
            verdict.status, verdict.message = "different", f"{target.table} {fault}. Run the load first."
            return
        source = stack.enter_context(open_source(origin, context, destination))
        stack.enter_context(source.snapshot())
        key, hidden = (in_target(names, copy, columns) for names in (copy.key, copy.hashed))
        pair = Pair(_side(source, copy, columns), target, columns, Shape([c.name for c in columns], key, hidden))
        is_current = bool(seen.version) and not is_outdated(copy, seen.position)
        if repair and is_current:
            pair.repair(verdict, seen, _after_repair(seen.position))
            return
        pair.verify(verdict)
        if verdict.status == "different" and not is_current:
            verdict.message = "The table was not copied with today's columns and settings. Run the load first."


def _after_repair(position: dict[str, Any]) -> dict[str, Any]:
    """A cursor stays where it is, and its next run reads again all that the repair may have written ahead of it."""
    position = {name: fact for name, fact in position.items() if name != UNSURE}
    return position | {"cursor": position["cursor"] | {"is_exact": False}} if position.get("cursor") else position


def _side(source: Source, copy: TableCopy, columns: Sequence[Column]) -> Side:
    pairs = {column.name: (own, column) for own, column in zip(copy.columns, columns, strict=True)}
    plain = {name: own for name, (own, _) in pairs.items() if own.name not in copy.hashed}
    return Side(source, copy.source, plain, partial(_read, source, copy, pairs), copy.where)


def _read(
    source: Source,
    copy: TableCopy,
    pairs: dict[str, tuple[Column, Column]],
    names: Sequence[str],
    condition: str | None,
) -> Generator[pa.RecordBatch, None, None]:
    own, columns = zip(*(pairs[name] for name in names), strict=True)
    return batches(source, replace(copy, columns=own), columns, condition)
