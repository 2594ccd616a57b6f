"""`method: cursor`: after the first copy, only rows at or near the cursor are read."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

from loadbay.connectors.database import Database
from loadbay.connectors.source import Source
from loadbay.core.errors import DefinitionError, LoadbayError
from loadbay.core.steps import RunOptions, StepResult
from loadbay.loads.cursors.following import Follower, idle_among
from loadbay.loads.cursors.positions import Position
from loadbay.loads.cursors.rulers import NONE, Ruler, target_ruler
from loadbay.loads.replicate.copies import TableCopy, is_outdated, settled
from loadbay.loads.replicate.hashing import secret_of
from loadbay.loads.replicate.reading import batches
from loadbay.loads.replicate.shape import add_key, evolve, in_target, target_columns
from loadbay.loads.replicate.whole import FirstCopy
from loadbay.writing.bookkeeping import Stream
from loadbay.writing.target import Target

# Chooses the same rows in the source and in the target.
Part = Callable[[Ruler], str]


def run(
    source: Source, target: Target, seen: Stream, copy: TableCopy, options: RunOptions, first_copy: FirstCopy
) -> StepResult:
    table = _Table(source, target, seen, copy, _follower(source, copy))
    if (options.start, options.end) != (None, None):
        if options.full:
            raise DefinitionError("--full reads every row, so it cannot go with --from or --to.")
        return table.backfill(options.start, options.end)
    if not options.full and (old := table.position()) and (result := table.catch_up(old)):
        return result
    start = table.follower.beginning()
    return first_copy(lambda: table.stored(table.follower.increment(start).new))


def problems(source: Source, copy: TableCopy) -> list[str]:
    """Say why a table cannot be followed by its cursor, if it has one."""
    try:
        if copy.cursor and not copy.problem:
            _follower(source, copy)
    except DefinitionError as error:
        return [f"{copy.source.name}: {error}"]
    return []


def idle(source: Source, database: Database, tables: Sequence[tuple[Target, Stream, TableCopy]]) -> set[str]:
    """Return the names of the copies for which `run` would find nothing to do, by one query on each side."""
    known = []
    for target, seen, copy in tables:
        with suppress(DefinitionError):  # Its own step reports it.
            copy = settled(copy, seen.position)
            if not is_outdated(copy, seen.position):
                table = _Table(source, target, seen, copy, _follower(source, copy))
                known += [(table, old)] if (old := table.restored()) else []
    lost = _emptied(database, [(table.target, old) for table, old in known])
    known = [each for at, each in enumerate(known) if at not in lost]
    source.context.check_canceled()
    return {known[at][0].copy.name for at in idle_among(source, [(table.follower, old) for table, old in known])}


def _emptied(database: Database, tables: Sequence[tuple[Target, Position]]) -> set[int]:
    """Return the places of the tables that have lost all their rows. It raises if one of them is missing."""
    filled = database.filled([target.table for target, _ in tables])
    return {at for at, (target, old) in enumerate(tables) if old.has_rows and target.table not in filled}


def _follower(source: Source, copy: TableCopy) -> Follower:
    # As the source has it, even if it is read as text.
    cursor = next(column for column in copy.source.columns if column.name == copy.cursor)
    secret = secret_of(copy.hash_key, source.context.environment) if copy.hashed else b""
    follower = Follower(source, copy.source, copy.columns, cursor, copy.lookback, copy.where, secret)
    if not copy.key and follower.cursor != cursor:
        raise DefinitionError(f'The cursor "{cursor.name}" is text, so {copy.source.name} needs a `key`.')
    return follower


@dataclass(frozen=True)
class _Table:
    source: Source
    target: Target
    seen: Stream
    copy: TableCopy
    follower: Follower

    def restored(self) -> Position | None:
        stored = self.seen.position.get("cursor")
        return Position.restored(stored, self.follower.scale) if stored else None

    def position(self) -> Position | None:
        """Return None if there is none, or the target has lost the rows that it stands for."""
        if not (old := self.restored()):
            return None
        database = self.target.database
        try:
            if not _emptied(database, [(self.target, old)]):
                return old
        except LoadbayError:
            if database.columns(self.target.table):
                raise
        self.source.context.log("warning", f"{self.target.table} was dropped or emptied, and needs a full copy.")
        return None

    def stored(self, position: Position | None) -> dict[str, Any]:
        return {"cursor": position and position.stored(self.follower.scale), "tallied": self._tallied}

    def catch_up(self, old: Position) -> StepResult | None:
        """Return None if only a full copy will do."""
        follower = self.follower
        if follower.is_idle(old):
            return StepResult(is_idle=True)
        with self.source.snapshot():
            step = follower.increment(old, self.seen.position.get("tallied") == self._tallied)
            if step.is_refilled or follower.misses_rows(step, self._count):
                message = f"{self.copy.source.name} has changed behind its cursor, and is copied in full."
                self.source.context.log("warning", message)
                return None
            return self._write(step.condition, step.new)

    def backfill(self, start: str | None, end: str | None) -> StepResult:
        bound, old = self.follower.scale.bound, self.position()
        low, high = None if start is None else bound(start, "--from"), None if end is None else bound(end, "--to")
        if low is not None and high is not None and low >= high:
            raise DefinitionError("--from must be before --to, which is the first value that is left out.")
        with self.source.snapshot():
            return self._write(lambda ruler: ruler.before(low, high), old and replace(old, is_exact=False))

    @property
    def _tallied(self) -> int:
        """Tallies of other columns cannot be compared."""
        return zlib.crc32(repr([column.name for column in self.copy.columns]).encode())

    def _write(self, part: Part, position: Position | None) -> StepResult:
        copy, where = self.copy, part(self.follower.ruler)
        with self.target.transaction(self.seen) as transaction:
            is_new = not transaction.columns
            columns = evolve(transaction, copy)
            if where != NONE:
                if not copy.key:
                    transaction.delete(part(self._ruler()))
                with closing(batches(self.source, copy, columns, where)) as rows:
                    transaction.write(rows, "merge" if copy.key else "append", in_target(copy.key, copy, columns))
            if is_new:
                add_key(transaction, copy, columns)
            transaction.advance(transaction.position | self.stored(position))
        return transaction.result

    def _ruler(self) -> Ruler:
        database, copy = self.target.database, self.copy
        columns = target_columns(database, copy, database.columns(self.target.table))
        return target_ruler(database, columns[copy.columns.index(copy.column(copy.cursor or ""))], self.follower.scale)

    def _count(self, part: Part) -> int | None:
        if self.follower.cursor not in self.copy.source.columns:  # Text, which the target may not read as a time.
            return None
        database = self.target.database
        return int(
            database.rows(f"SELECT count(*) FROM {database.name(self.target.table)} WHERE {part(self._ruler())}")[0][0]
        )
