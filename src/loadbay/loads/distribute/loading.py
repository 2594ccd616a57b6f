"""The step that loads a chunk of workspaces. They share a fetch, and each succeeds or fails alone."""

import shlex
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from loadbay.connectors import open_database, open_source
from loadbay.connectors.database import Database
from loadbay.connectors.source import NeedsText, Source, as_text
from loadbay.core.errors import CanceledError, DataError, LoadbayError
from loadbay.core.steps import StepContext, StepResult
from loadbay.loads.distribute.chunks import Chunk, Job, by_connection
from loadbay.loads.distribute.delivery import Delivery, Outcome
from loadbay.loads.distribute.fetching import fetched
from loadbay.loads.distribute.orders import Order
from loadbay.loads.distribute.parts import Part, kept_of
from loadbay.loads.distribute.positions import FEED
from loadbay.loads.distribute.workspaces import Workspace
from loadbay.writing import bookkeeping
from loadbay.writing.bookkeeping import Stream
from loadbay.writing.target import Target, streams_of


def load_chunk(name: str, chunk: Chunk, run: str, context: StepContext) -> StepResult:
    loadings = [_Loading(name, chunk, job, run, context) for job in chunk.jobs]
    try:
        with ThreadPoolExecutor(chunk.parallelism) as pool:
            list(pool.map(_Loading.load, loadings))
    finally:
        for loading in loadings:
            context.committed.add(loading.outcome.result)
    failures = [f'Workspace "{id}": {reason}' for id, reason in chunk.broken.items()]
    failed, written = set(chunk.broken), set[str]()
    for loading in loadings:
        dataset, outcome = loading.job.order.dataset.name, loading.outcome
        failures += [f'Workspace "{id}", dataset {dataset}: {reason}' for id, reason in outcome.failed.items()]
        failed.update(outcome.failed)
        written.update(outcome.written)
    message = f"Loaded {len(written - failed):,} of {len(chunk.workspaces):,} workspaces."
    error = "\n".join(failures) or None
    return replace(
        context.committed, message=message, error=error, is_unfinished=bool(error), is_idle=not (written or error)
    )


class _Loading:
    """One dataset, for the workspaces of a chunk."""

    def __init__(self, name: str, chunk: Chunk, job: Job, run: str, context: StepContext) -> None:
        self.name = name
        self.chunk, self.job, self.run, self.context, self.outcome = chunk, job, run, context, Outcome()

    def load(self) -> None:
        workspaces, absent, outcome = self.job.workspaces, self.job.absent, self.outcome
        connection = self.context.environment.connection
        twin = self.chunk.twin and connection(self.chunk.twin)
        while workspaces:
            parts = []
            for name, group in by_connection(workspaces).items():
                with self._failing(group), self._opened(name) as database:
                    parts += self._parts(database, group, absent)
            if parts:
                with (
                    self._failing([part.workspace for part in parts]),
                    open_source(connection(self.chunk.source), self.context, twin or None) as source,
                ):
                    self._deliver(source, self.job.order, parts)
            workspaces, absent = tuple(each for each in workspaces if each.id in outcome.overtaken), frozenset()
            outcome.overtaken.clear()

    def _parts(self, database: Database, workspaces: Sequence[Workspace], absent: frozenset[str]) -> list[Part]:
        order, targets = self.job.order, {}
        for workspace in workspaces:
            with self._failing([workspace]):
                targets[workspace] = Target(database, workspace.table(order.dataset.name), FEED)
        parts = []
        for (workspace, target), seen in zip(targets.items(), streams_of(list(targets.values())), strict=True):
            # An earlier try of this run has done it.
            if seen.position.get("run") != self.run:
                # Asking DuckDB for a table that it lacks makes it search every schema for a similar name.
                columns = [] if workspace.id in absent and not seen.version else database.columns(target.table)
                if refusal := _refusal(self.name, database, workspace, target, seen, order, bool(columns)):
                    self.outcome.failed[workspace.id] = refusal
                else:
                    parts.append(Part(workspace, target.table, seen, columns, {}, has_rows=False))
        return list(self._probed(database, parts))

    def _probed(self, database: Database, parts: Sequence[Part]) -> Iterator[Part]:
        try:
            filled = database.filled([part.table for part in parts if part.columns])
        except LoadbayError:
            if len(parts) == 1:
                raise
            for part in parts:
                with self._failing([part.workspace]):
                    yield from self._probed(database, [part])
            return
        for part in parts:
            position, has_rows = part.seen.position, part.table in filled
            if position and (not part.columns or (position["has_rows"] and not has_rows)):
                self.context.log("warning", f"{part.table} was dropped or emptied, and needs a full load.")
            order = self.job.order
            kept = kept_of(position, order, bool(part.columns), has_rows)
            if has_rows and not (kept or order.is_complete or order.is_full):
                advice = "Run once in the mode DEFAULT or FULL, which replaces them."
                self.outcome.failed[part.workspace.id] = f"{part.table} has rows that were loaded otherwise. {advice}"
            else:
                yield replace(part, kept=kept, has_rows=has_rows)

    def _deliver(self, source: Source, order: Order, parts: Sequence[Part]) -> None:
        """A value that cannot be read is one client's, so the fetch is halved until it is known whose."""
        try:
            with fetched(source, order, parts) as fetch:
                places = {fetch.parts[at].workspace: at for at in fetch.due}
                for name, group in by_connection(places).items():
                    with self._failing(group), self._opened(name) as database:
                        Delivery(fetch, database, self.run, self.outcome).write([places[each] for each in group])
        except DataError as error:
            if len(parts) > 1 and not order.dataset.is_shared:
                self._deliver(source, order, parts[: len(parts) // 2])
                self._deliver(source, order, parts[len(parts) // 2 :])
            elif isinstance(error, NeedsText) and (wider := _with_text(order, error.column)) != order:
                self._deliver(source, wider, parts)
            else:
                self.outcome.failed |= {part.workspace.id: str(error) for part in parts}

    def _opened(self, connection: str) -> AbstractContextManager[Database]:
        # Sessions that are handed on stay open until the load ends, which thousands of files cannot.
        return open_database(self.context.environment.connection(connection), self.context, shared=self.chunk.is_single)

    @contextmanager
    def _failing(self, workspaces: Sequence[Workspace]) -> Iterator[None]:
        try:
            yield
        except CanceledError:
            raise
        except LoadbayError as error:
            self.context.check_canceled()
            for workspace in workspaces:
                if workspace.id not in self.outcome.written:
                    self.outcome.failed.setdefault(workspace.id, str(error))


def _refusal(
    load: str, database: Database, workspace: Workspace, target: Target, seen: Stream, order: Order, exists: bool
) -> str | None:
    position, table = seen.position, target.table
    if not exists:
        return None
    if not seen.version:
        if bookkeeping.is_prepared(database) and bookkeeping.feeds_of(database, table):
            return f"{table} is filled by another load. Give `to` another name, or retire that with `loadbay drop`."
        return None
    advice = f"To start it anew, run: loadbay drop {load} --workspace {shlex.quote(position['workspace'])} --data"
    if position["client_id"] != workspace.client_id:
        return f'{table} holds the rows of the client "{position["client_id"]}". {advice}'
    if position["is_routed"] and order.dataset.is_shared:
        return (
            f"{order.dataset.table.name} has lost its x__client_id, and {table} would get every client's rows. {advice}"
        )
    return None


def _with_text(order: Order, place: str) -> Order:
    """`place` is a field's name in a fetch."""
    fields = order.dataset.fields.items()
    wider = {name: as_text(column) if place == f"f{at}" else column for at, (name, column) in enumerate(fields)}
    return replace(order, dataset=replace(order.dataset, fields=wider))
