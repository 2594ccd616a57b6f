"""Writes one table's part of the log to its copy and its change table, within a transaction over many tables."""

import time
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.connectors.log import ChangeLog
from loadbay.core.changes import Changes, Flags, TableEvent
from loadbay.core.errors import DataError
from loadbay.core.types import TEXT, Column
from loadbay.loads.replicate.changes import ChangeWriter
from loadbay.loads.replicate.copies import UNSURE
from loadbay.loads.replicate.log.capture import MARK, Mark
from loadbay.loads.replicate.log.progress import Place
from loadbay.loads.replicate.log.reached import reached_by
from loadbay.loads.replicate.log.rows import Rows
from loadbay.loads.replicate.shape import in_target, target_columns
from loadbay.writing import change_table
from loadbay.writing.casts import cast
from loadbay.writing.merge import staged
from loadbay.writing.net_effect import trail
from loadbay.writing.target import Transaction

# Values that were not sent are large, and no piece's size counts them. So many bytes of them are held at a time.
_UNSENT_BYTES, _FIRST_UNSENT, _MOST_UNSENT = 32 << 20, 64, 4096


class Outdated(Exception):
    """The log cannot carry the copy on. `column` must be read as text in the next."""

    def __init__(self, column: str | None = None) -> None:
        self.column = column


class Follower:
    """A table that follows the log."""

    def __init__(self, log: ChangeLog, rows: Rows, mark: Mark, place: Place) -> None:
        self.log, self.rows, self.mark, self.place = log, rows, mark, place
        self.copy, self.position = rows.copy, place.position or 0

    def news(self, item: Changes | TableEvent, *, stores: bool, applies: bool) -> Changes | TableEvent | None:
        """Return what is left to do of it. Raises `Outdated`."""
        if isinstance(item, Changes):
            is_new = item.positions > self.position
            left = item.only(is_new if stores else is_new & ~self.copied(item))
            return left if len(left) else None
        if item.position <= self.position:
            return None
        if item.kind != "truncate" and not self.copied(item)[0]:
            raise Outdated(item.column)
        # A condition may read a column that they lack.
        if item.salvaged is not None and not self.copy.where:
            return self.news(item.salvaged, stores=stores, applies=applies)
        if item.hides_rows and not applies:
            raise DataError("some changes were logged before its columns changed, and cannot be stored in today's.")
        return item if item.kind == "truncate" else None

    def copied(self, item: Changes | TableEvent) -> Flags:
        if isinstance(item, Changes):
            return self.log.copied(self.mark["snapshot"], item.transactions, item.positions)
        return self.log.copied(self.mark["snapshot"], np.array([item.transaction]), np.array([item.position]))


class Writer(ChangeWriter):
    def __init__(self, follower: Follower, current: Transaction | None, stored: Transaction | None) -> None:
        self.follower, self.current = follower, current
        self.parts = [part for part in (current, stored) if part]
        columns = {part: target_columns(part.database, follower.copy, part.columns) for part in self.parts}
        super().__init__(follower.copy, stored, columns)
        is_whole = all(column in part.columns for part in self.parts for column in self._columns[part])
        if not is_whole or self.parts[0].position.get(MARK, {}).get("id") != follower.mark["id"]:
            raise Outdated
        self._applied = reached_by(current, follower.mark, is_stored=False)
        self.kept = reached_by(stored, follower.mark, is_stored=True)

    def write(self, item: Changes | TableEvent, first: int) -> None:
        """`first` is the number in the change table of the piece's start."""
        copied = self.follower.copied(item)
        if isinstance(item, Changes):
            to_store, to_apply = item.positions > self.kept.position, item.positions > self._applied.position
            for stores, applies in product((False, True), repeat=2):
                chosen = (to_store == stores) & ((to_apply & ~copied) == applies)
                if (stores or applies) and chosen.any():
                    self._write_changes(item.only(chosen), self.current if applies else None, first, stores=stores)
            return
        if self.current and not copied[0] and item.position > self._applied.position:
            self.current.delete("true")
            self.current.is_written = True
        if item.position > self.kept.position:
            self._store(change_table.marker("T", first + 2 * item.order, item.position, item.transaction, item.time))

    def mark_reload(self, number: int) -> None:
        mark = self.follower.mark
        if self.kept.marked != mark["id"]:
            self._store(change_table.marker("R", number, mark["snapshot"]["position"], None, time.time_ns() // 1000))
            self.kept = replace(self.kept, marked=mark["id"])

    def note(self, position: int, sequence: int) -> None:
        """Have each table commit how far it has come, where they do not commit together."""
        for part, before in ((self.current, self._applied), (self.stored, self.kept)):
            if part:
                now = replace(before, position=max(before.position, position), sequence=sequence)
                now.note(part, self.follower.mark)

    def _write_changes(self, changes: Changes, current: Transaction | None, first: int, *, stores: bool) -> None:
        rows, held, limit = self.follower.rows, self._held if current else None, _FIRST_UNSENT
        lacking = np.flatnonzero(np.any(list(changes.unsent.values()), axis=0)) if changes.unsent else np.array([], int)
        start = 0
        while start < len(changes):
            if current and current.position.get(UNSURE) is None:
                self._doubt(current)
            end = int(lacking[limit]) if len(lacking) > limit else len(changes)
            logged = changes.between(start, end)
            whole = rows.whole(logged, held, (current and current.position.get(UNSURE)) or 0)
            if stores and self.stored and len(told := rows.as_stored(whole, logged, held)):
                self._store(*change_table.change_rows(told, first, logged.old.schema.names))
            if current and len(whole):
                self._apply(current, whole)
            if current and rows.has_asked:
                self._doubt(current)
            start, lacking = end, lacking[limit:]
            limit = min(max(limit * _UNSENT_BYTES // max(whole.new.nbytes, 1), 1), 4 * limit, _MOST_UNSENT)

    def _doubt(self, current: Transaction) -> None:
        current.advance(current.position | {UNSURE: self.follower.log.position()})
        self.follower.rows.has_asked = False

    def _apply(self, current: Transaction, changes: Changes) -> None:
        key, effect = self.copy.key, trail(changes, self.copy.key)
        if len(effect.removed):
            current.delete_matching(self._cast(current, changes.old.select(key).take(effect.removed)))
        if len(effect.kept):
            kept = self._cast(current, changes.new.take(effect.kept))
            current.merge_likely_new(
                kept, effect.is_first[effect.kept], in_target(key, self.copy, self._columns[current])
            )
        current.is_written = True

    def _held(self, keys: pa.RecordBatch, name: str) -> pa.Array:
        assert self.current
        database, given = self.current.database, self._cast(self.current, keys)
        *key, column = self._named(self.current, [*keys.schema.names, name])
        type = TEXT if name in self.copy.hashed else self.copy.column(name).type
        with staged(database, key, (), [given]) as stage:
            rows = stage.values_in(self.current.table, given.schema.names, column.name)
        places = pc.index_in(pa.array(np.arange(len(keys))), rows["row"].cast(pa.int64()))
        found = rows["value"].take(places).combine_chunks()
        if name in self.copy.key:  # Only asked to learn whether the row is there.
            return found
        values, misfits = cast(found, Column(name, type))
        return pa.nulls(len(keys), type) if misfits else values
