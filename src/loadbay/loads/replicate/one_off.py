"""Copies tables once, as `copy` does. Each table arrives whole or not at all."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from loadbay.connectors import SERVICES, open_database, open_source
from loadbay.connectors.places import side
from loadbay.core.errors import CanceledError, DefinitionError, LoadbayError
from loadbay.core.sessions import Sessions
from loadbay.core.steps import StepContext, StepResult
from loadbay.definitions.replicate import ReplicateLoad
from loadbay.loads.lakes import refuse_merge
from loadbay.loads.replicate import explained
from loadbay.loads.replicate.copies import FEED, TableCopy
from loadbay.loads.replicate.selection import selected
from loadbay.loads.replicate.table import opened, with_odd_as_text
from loadbay.loads.replicate.whole import copy_whole
from loadbay.writing.target import Mode, Target


def copy_tables(load: ReplicateLoad, mode: Mode | None, context: StepContext) -> StepResult:
    copies, total, errors = _checked(load, mode, context, create=True), StepResult(), []
    with _sharing_sessions(context):
        for copy in copies:
            try:
                total.add(_copy(load, copy, mode, context))
            except LoadbayError as error:
                if len(copies) == 1 or isinstance(error, CanceledError):
                    raise
                errors.append(f"{copy.name}: {error}")
    if len(copies) > 1:
        total.message = f"{len(copies) - len(errors):,} of {len(copies):,} tables copied."
    return replace(total, error="\n".join(errors) or None)


def preview_tables(load: ReplicateLoad, mode: Mode | None, context: StepContext) -> dict[str, Any]:
    facts = (explained(copy, context.environment) for copy in _checked(load, mode, context, create=False))
    return {"tables": [{name: fact for name, fact in each.items() if name != "method"} for each in facts]}


def _copy(load: ReplicateLoad, copy: TableCopy, mode: Mode | None, context: StepContext) -> StepResult:
    if context.environment.connection(copy.source_connection).scheme in SERVICES:
        from loadbay.loads.replicate.services.step import copy_once

        return copy_once(load, copy, mode, context)
    with opened(copy, context) as (source, target):
        whole = partial(copy_whole, source, target, target.stream(), mode=None if mode == "replace" else mode)
        return with_odd_as_text(whole, copy, context)


def _checked(load: ReplicateLoad, mode: Mode | None, context: StepContext, *, create: bool) -> Sequence[TableCopy]:
    environment = context.environment
    origin, destination = (environment.connection(side(uri, environment)[0]) for uri in (load.source, load.to))
    if mode == "merge":
        refuse_merge(destination, "--mode merge", "--mode append or replace")
    with open_source(origin, context, destination) as source:
        copies = selected(load, environment, source)
    for copy in copies:
        if copy.problem:
            raise DefinitionError(copy.problem)
        if mode == "merge" and not copy.key:
            raise DefinitionError(f"{copy.source.name} has no primary key. Give --key with the columns to merge on.")
    if create and mode is None:
        with open_database(destination, context, create=False) as database:
            for copy in copies:
                if database.columns(Target(database, copy.target, FEED).table):
                    raise DefinitionError(f"{copy.target} exists. Give --mode append, replace or merge.")
    return copies


@contextmanager
def _sharing_sessions(context: StepContext) -> Iterator[None]:
    sessions = context.sessions = Sessions()
    try:
        yield
    finally:
        context.sessions = None
        sessions.close()
