"""Commits the rows before a checkpoint, of all its tables, together with their marks."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import dropwhile

from loadbay.connectors import open_database
from loadbay.connectors.database import Database
from loadbay.connectors.service import Checkpoint, Request, typed
from loadbay.connectors.source import NeedsText
from loadbay.core.errors import UnavailableError
from loadbay.core.steps import StepContext, StepResult
from loadbay.loads.replicate.changes import shape_changes
from loadbay.loads.replicate.copies import FEED, TableCopy
from loadbay.loads.replicate.hashing import hasher, secret_of
from loadbay.loads.replicate.services.spool import Part, Spool
from loadbay.loads.replicate.services.writer import Writer, next_number
from loadbay.loads.replicate.shape import add_key, target_columns
from loadbay.writing.bookkeeping import LostSwap, Stream
from loadbay.writing.change_table import SEQUENCE, change_table
from loadbay.writing.target import Mode, Target, Transaction, transactions

# In a position: what the service gave to go on from, and whether the table was last read to its end.
MARK, COMPLETE = "service_mark", "is_complete"


@dataclass
class Table:
    """One table's way through a step."""

    copy: TableCopy
    request: Request
    seen: Stream
    # Whether it had no rows when the step began, so that a part of it may be committed.
    is_empty: bool
    stores: bool
    # How a one-off copy writes, if not by replacing.
    mode: Mode | None = None
    is_begun: bool = False
    # Whether its keys or hashes are spelled anew, so that only a reload can match them with the old.
    is_respelled: bool = False


@dataclass
class Commits:
    tables: Mapping[str, Table]
    spool: Spool
    allow_empty: bool
    context: StepContext
    errors: list[str]
    result: StepResult = field(default_factory=StepResult)
    is_idle: bool = True

    def commit(self, checkpoint: Checkpoint, counts: Mapping[str, int]) -> None:
        """`counts` says how many of each table's waiting parts came before the checkpoint."""
        chosen = {name: self._parts(name, checkpoint, counts.get(name, 0)) for name in checkpoint.marks}
        if not (due := {name: parts for name, parts in chosen.items() if parts is not None}):
            return
        for name, parts in due.items():
            self._settle_types(name, parts)
        connection = self.context.environment.connection(self.tables[next(iter(due))].copy.target_connection)
        try:
            with open_database(connection, self.context) as database:
                self._write(database, checkpoint, due)
        except LostSwap:
            raise UnavailableError("Another run wrote these tables meanwhile. Run the load again.") from None
        for name in due:
            self.spool.release(name, counts.get(name, 0))

    def _parts(self, name: str, checkpoint: Checkpoint, count: int) -> list[Part] | None:
        """Return None for a table that has nothing to commit now."""
        table, parts, mark = self.tables[name], self.spool.waiting.get(name, [])[:count], checkpoint.marks[name]
        if name in checkpoint.whole:
            parts = [part for part in parts if checkpoint.whole[name] in (None, part.version) or part.version is None]
            if parts or table.is_empty or table.mode or self.allow_empty:
                return parts
            self.errors.append(
                f"{name} came back empty, and {table.copy.target} is as it was. Set `allow_empty` if it may be emptied."
            )
            return None
        if checkpoint.is_last or name in checkpoint.resumed:
            return parts if parts or mark != table.seen.position.get(MARK) else None
        return parts if parts and mark and table.is_empty else None

    def _settle_types(self, name: str, parts: Sequence[Part]) -> None:
        """Find the columns that need text before anything is written."""
        table = self.tables[name]
        for rows in self.spool.read(name, parts):
            for column in table.copy.columns:
                try:
                    typed(rows.values, len(rows.deleted), [column])
                except NeedsText as error:
                    self.context.log("info", f'The column "{column.name}" of {name} is read as text: {error.reason}.')
                    table.copy = table.copy.with_odd([column.name])
                    table.is_respelled |= column.name in (*table.copy.key, *table.copy.hashed)

    def _write(self, database: Database, checkpoint: Checkpoint, due: Mapping[str, Sequence[Part]]) -> None:
        tables = {name: self.tables[name] for name in due}
        stored = {n: Target(database, change_table(t.copy.target), FEED) for n, t in tables.items() if t.stores}
        for name, target in stored.items():
            shape_changes(target, tables[name].copy, {})
        # A lake commits them in this order, so a kill never leaves a mark ahead of its change table.
        targets = [*stored.values(), *(Target(database, table.copy.target, FEED) for table in tables.values())]
        seen = [*(target.stream() for target in stored.values()), *(table.seen for table in tables.values())]
        with ExitStack() as stack:
            keys = [table.copy.hash_key for table in tables.values() if table.copy.hashed]
            hashes = stack.enter_context(hasher(secret_of(keys[0], self.context.environment))) if keys else None
            parts = stack.enter_context(transactions(targets, seen))
            changes, parts = dict(zip(stored, parts, strict=False)), parts[len(stored) :]
            for name, each in changes.items() if database.is_lake else ():
                _take_back_unfollowed(each, tables[name].seen.version)
            for (name, table), current in zip(tables.items(), parts, strict=True):
                self._write_table(name, Writer(table.copy, current, changes.get(name), hashes), checkpoint, due[name])
            for each in changes.values():
                each.result = StepResult()
        for table, current in zip(tables.values(), parts, strict=True):
            table.seen, table.is_begun = (
                replace(table.seen, version=table.seen.version + 1, position=current.position),
                True,
            )
            self.context.committed.add(current.result)
            self.result.add(current.result)
            self.is_idle &= not current.changes and current.result == StepResult()

    def _write_table(self, name: str, writer: Writer, checkpoint: Checkpoint, parts: Sequence[Part]) -> None:
        table, current, copy = self.tables[name], writer.current, writer.copy
        is_whole, goes_on = name in checkpoint.whole, table.is_begun and name not in checkpoint.resumed
        if is_whole and not goes_on:
            # A replace would empty the columns that the source no longer has.
            compares = copy.key or copy.method == "compare" or len(current.columns) > len(copy.columns)
            mode: Mode = "merge" if copy.key and table.is_empty else "compare" if compares else "replace"
            writer.write_whole(self.spool.read(name, parts), table.mode or mode)
            if copy.key and table.mode != "append":
                writer.remove_deleted(self.spool.read(name, list(dropwhile(lambda part: not part.has_deleted, parts))))
        else:
            writer.write_changes(self.spool.read(name, parts), stores=name in checkpoint.resumed and not is_whole)
        if (is_whole or name not in checkpoint.resumed) and (writer.is_new or current.result != StepResult()):
            writer.mark_reload()
        if writer.is_new and not table.mode:
            add_key(current, copy, target_columns(current.database, copy, current.columns))
        is_sound = not table.is_respelled or (is_whole and not goes_on)
        noted = {MARK: checkpoint.marks[name] if is_sound else None, COMPLETE: is_sound and checkpoint.is_last}
        current.advance(current.position | noted)


def _take_back_unfollowed(stored: Transaction, version: int) -> None:
    """Remove the changes of a commit that the copy, at this version, never followed. The service sends them again."""
    earlier, first = stored.position.get("ahead_of", (None, 0))
    if earlier == version:
        stored.delete(f"{SEQUENCE.name} >= $1", first)
    first = next_number(stored)
    stored.advance(stored.position | {"ahead_of": [version, first], "sequence": first})
