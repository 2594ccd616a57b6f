"""Turns logged changes into whole rows that meet the copy's condition and show nothing that it hides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.connectors.source import Source, SourceTable
from loadbay.core.changes import DELETE, INSERT, UPDATE, Changes, Flags
from loadbay.core.errors import DataError
from loadbay.core.types import Column
from loadbay.loads.replicate.copies import TableCopy
from loadbay.writing.net_effect import trail

# Given keys and a column, the values that the target has for them: NULL where it has none.
Held = Callable[[pa.RecordBatch, str], pa.Array]


@dataclass
class Rows:
    source: Source
    table: SourceTable
    copy: TableCopy
    hashes: Callable[[pa.Array, Column], pa.Array] | None
    # The columns that the copy's condition reads.
    judged: Sequence[str] = ()
    # Whether a value was taken from the source, which is ahead of the log.
    has_asked: bool = False

    def whole(self, logged: Changes, held: Held | None, unsure_until: int) -> Changes:
        """Return them as they are applied. Up to the position `unsure_until`, the target's rows may be newer."""
        changes = self._with_old_keys(logged)
        if self.copy.where:
            changes = self._filtered(changes)
        shown = replace(changes, new=self._shown(changes.new), old=self._shown(changes.old))
        for name in shown.unsent.keys() & set(shown.new.schema.names):
            values = self._filled(shown, changes.new, name, held, unsure_until)
            shown = replace(shown, new=_with(shown.new, name, values))
        return shown

    def as_stored(self, shown: Changes, logged: Changes, held: Held | None) -> Changes:
        """Tell a row that enters the filter as an insert, and nothing of one that stays outside."""
        if not self.copy.where or not len(shown):
            return shown
        key, was_in = self.copy.key, np.ones(len(shown), bool)
        if set(self.judged) <= set(logged.old.schema.names) and (logged.has_old | (logged.operations == INSERT)).all():
            old = logged.old.filter(pa.array(np.isin(logged.order, shown.order)))
            was_in = self._meeting(old, shown.operations != INSERT)
        else:
            if held:
                was_in = _flags(held(shown.old.select(key), key[0]).is_valid())
            own = trail(shown, key)
            was_in = np.where(own.previous < 0, was_in, own.follows_row)
        operations = np.where((shown.operations == UPDATE) & ~was_in, INSERT, shown.operations).astype(np.uint8)
        return replace(shown, operations=operations).only(was_in | (operations != DELETE))

    def _with_old_keys(self, changes: Changes) -> Changes:
        """Give `old` every column and every change's key, and `new` what `old` tells of the values not sent."""
        new, has_old, unsent = changes.new, pa.array(changes.has_old), {}
        given, olds = changes.old.schema.names, []
        for name in new.schema.names:
            values, lacking = new[name], pa.nulls(len(new), new[name].type)
            old = pc.if_else(has_old, changes.old[name], lacking) if name in given else lacking
            olds.append(pc.if_else(has_old, old, values) if name in self.copy.key else old)
            if name in changes.unsent:
                new = _with(new, name, pc.if_else(pa.array(changes.unsent[name]), old, values))
                if (left := changes.unsent[name] & _flags(old.is_null())).any():
                    unsent[name] = left
        return replace(changes, new=new, old=pa.record_batch(olds, names=new.schema.names), unsent=unsent)

    def _filtered(self, changes: Changes) -> Changes:
        judged, operations = changes.new.select(self.judged), changes.operations
        for name in changes.unsent.keys() & set(self.judged):
            judged = _with(judged, name, self._filled(changes, changes.new, name, None, 0, hides=False))
        is_in = self._meeting(judged, operations != DELETE)
        unsent = {name: flags & is_in for name, flags in changes.unsent.items()}
        leaving = replace(changes, operations=np.where(is_in, operations, DELETE).astype(np.uint8), unsent=unsent)
        return leaving.only(is_in | (operations != INSERT))

    def _meeting(self, rows: pa.RecordBatch, among: Flags) -> Flags:
        from loadbay.loads.replicate.log.questions import meeting

        met, asked = np.zeros(len(rows), bool), rows.select(self.judged).filter(pa.array(among))
        try:
            met[among] = meeting(self.source, self.table, self.copy.where or "", asked)
        except DataError:
            if self.copy.hiding:
                raise DataError("`where` fails on a row. The database's words may quote a hidden column.") from None
            raise
        return met

    def _filled(
        self, changes: Changes, plain: pa.RecordBatch, name: str, held: Held | None, unsure: int, *, hides: bool = True
    ) -> pa.Array:
        """A value that was not sent is never NULL. It is the row's last among these, the target's, or the source's."""
        key, values, unsent = self.copy.key, changes.new[name], changes.unsent[name]
        own = trail(changes, key)
        # A key may have passed to another row in what the target has seen ahead of the log.
        doubted = unsent & own.changes_key & (changes.positions <= unsure)
        origins = own.origins(unsent & ~doubted)
        lacking = unsent & (origins == np.arange(len(changes)))
        if held and (known := lacking & (own.previous < 0)).any():
            values = pc.replace_with_mask(values, pa.array(known), held(changes.old.select(key).filter(known), name))
        if (asked := doubted | (lacking & _flags(values.is_null()))).any():
            from loadbay.loads.replicate.log.questions import current

            found, self.has_asked = current(self.source, self.table, plain.select(key).filter(asked), name), True
            found = self._hidden(found, name) if hides else found
            values = pc.replace_with_mask(values, pa.array(asked), pc.coalesce(found, values.filter(asked)))
        return values.take(origins)

    def _shown(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        names = [column.name for column in self.copy.columns]
        return pa.record_batch([self._hidden(rows[name], name) for name in names], names=names)

    def _hidden(self, values: pa.Array, name: str) -> pa.Array:
        return self.hashes(values, self.copy.column(name)) if self.hashes and name in self.copy.hashed else values


def _with(rows: pa.RecordBatch, name: str, values: pa.Array) -> pa.RecordBatch:
    return rows.set_column(rows.schema.get_field_index(name), name, values)


def _flags(values: pa.Array) -> Flags:
    return np.asarray(values.to_numpy(zero_copy_only=False), bool)
