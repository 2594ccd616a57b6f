"""Writes what a service sent of one table to its copy and its change table."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from loadbay.connectors.service import Rows, typed
from loadbay.core.changes import DELETE, UPDATE, Changes
from loadbay.core.errors import DataError
from loadbay.core.types import Column
from loadbay.loads.replicate.changes import ChangeWriter
from loadbay.loads.replicate.copies import TableCopy
from loadbay.loads.replicate.shape import evolve, in_target, target_columns
from loadbay.writing import change_table
from loadbay.writing.net_effect import trail
from loadbay.writing.target import Mode, Transaction

Hashes = Callable[[pa.Array, Column], pa.Array]


def next_number(stored: Transaction) -> int:
    """A change table's numbers start from the clock, so they rise across the load's tables."""
    return int(max(stored.position.get("sequence", 0), time.time_ns() // 1000))


class Writer(ChangeWriter):
    def __init__(
        self, copy: TableCopy, current: Transaction, stored: Transaction | None, hashes: Hashes | None
    ) -> None:
        self.current, self._hashes = current, hashes
        self.is_new = not current.columns
        super().__init__(copy, stored, {current: evolve(current, copy)})
        if stored:
            self._columns[stored] = target_columns(stored.database, copy, stored.columns)
        self._key = in_target(copy.key, copy, self._columns[current])

    def write_whole(self, parts: Iterable[Rows], mode: Mode) -> None:
        """With a key, the last of its rows wins."""
        live = (self._cast(self.current, self._shown(rows).filter(pa.array(~rows.deleted))) for rows in parts)
        self.current.write(filter(len, live), mode, self._key if mode in ("merge", "compare") else ())

    def remove_deleted(self, parts: Iterable[Rows]) -> None:
        """After `write_whole`, for rows that were sent and then deleted. Those that came back are put back."""
        before = replace(self.current.result)
        for rows in parts:
            self._apply(self._changes(rows))
        self.current.result.rows_updated = before.rows_updated

    def write_changes(self, parts: Iterable[Rows], *, stores: bool) -> None:
        for changes in map(self._changes, parts):
            if stores and self.stored:
                self._store(*change_table.change_rows(changes, self._numbers(len(changes)), self.copy.key))
            self._apply(changes)

    def mark_reload(self) -> None:
        if self.stored:
            self._store(change_table.marker("R", self._numbers(1), 0, None, time.time_ns() // 1000))

    def _changes(self, rows: Rows) -> Changes:
        """A service does not tell an insert from an update, nor when either happened."""
        new, count = self._shown(rows), len(rows.deleted)
        old = [new[name] if name in self.copy.key else pa.nulls(count, new[name].type) for name in new.schema.names]
        if any(new[name].null_count == count for name in self.copy.key) and len(self.copy.key) == 1:
            raise DataError(f"{self.copy.source.name} has changes without their key, {self.copy.key[0]}.")
        none, now = np.zeros(count, np.int64), np.full(count, time.time_ns() // 1000)
        operations = np.where(rows.deleted, DELETE, UPDATE).astype(np.uint8)
        images = (new, pa.record_batch(old, names=new.schema.names), rows.deleted)
        unsent = {name: flags for name, flags in rows.unsent.items() if name in new.schema.names}
        return Changes(self.copy.source.name, operations, np.arange(count), none, now, none, *images, unsent)

    def _apply(self, changes: Changes) -> None:
        current, key, effect = self.current, list(self.copy.key), trail(changes, self.copy.key)
        if len(effect.removed):
            current.delete_matching(self._cast(current, changes.old.select(key).take(effect.removed)))
        if len(effect.kept):
            rows, partial = changes.new.take(effect.kept), {}
            for name, flags in changes.unsent.items():
                # A row that follows its own deletion has nothing to keep.
                keeps = flags & ((effect.previous < 0) | effect.follows_row)
                origins = effect.origins(keeps)[effect.kept]
                partial[name] = changes.new.select([*key, name]).take(origins[~keeps[origins]])
            inserted, updated = current.result.rows_inserted, current.result.rows_updated
            for each in filter(len, [rows.drop_columns(list(partial)), *partial.values()]):
                current.write([self._cast(current, each)], "merge", self._key)
            current.result.rows_updated = updated + len(rows) - (current.result.rows_inserted - inserted)
        current.is_written = True

    def _numbers(self, count: int) -> int:
        """Reserve numbers in the change table."""
        assert self.stored
        first = next_number(self.stored)
        self.stored.advance(self.stored.position | {"sequence": first + 2 * count})
        return first

    def _shown(self, rows: Rows) -> pa.RecordBatch:
        batch = typed(rows.values, len(rows.deleted), self.copy.columns)
        values = [
            self._hashes(own, column) if self._hashes and column.name in self.copy.hashed else own
            for own, column in zip(batch.columns, self.copy.columns, strict=True)
        ]
        return pa.record_batch(values, names=batch.schema.names)
