"""The log's messages as the changes of the tables that were asked for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.connectors.postgres.captured import Captured
from loadbay.connectors.postgres.pgoutput import BEGIN, RELATION, TRUNCATE, Attribute, Cells, Messages
from loadbay.connectors.postgres.printed import values_of
from loadbay.connectors.source import NeedsText
from loadbay.core.buffers import Mask, Positions, to_mask
from loadbay.core.changes import DELETE, INSERT, UPDATE, Changes, TableEvent
from loadbay.core.types import Column

Item = Changes | TableEvent


class Decoder:
    """Remembers the tables' shapes and the open transaction from one stretch of messages to the next."""

    def __init__(self, tables: Mapping[int, Captured]) -> None:
        self._tables = tables
        self._shapes: dict[int, tuple[Attribute, ...]] = {}
        self._open = np.zeros((3, 1), np.int64)

    def items(self, messages: Messages, count: int) -> list[Item]:
        """Decode the first so many."""
        begins, rows, breaks = (
            places[places < count]
            for places in (
                messages.of_kind(BEGIN),
                messages.of_kind(INSERT, UPDATE, DELETE),
                messages.of_kind(RELATION, TRUNCATE),
            )
        )
        stretch = _Stretch(messages, begins, np.hstack([self._open, messages.transactions(begins)]))
        self._open = stretch.transactions[:, -1:]
        oids = messages.tables(rows)
        waiting = {int(oid): rows[oids == oid] for oid in np.unique(oids) if oid in self._tables}
        items: list[Item] = []

        def decode(oid: int, before: int) -> None:
            places = waiting.get(oid, rows[:0])
            places, waiting[oid] = np.split(places, [np.searchsorted(places, before)])
            if len(places):
                items.extend(stretch.changes(self._tables[oid], self._shapes[oid], places))

        for place in breaks.tolist():
            if messages.kinds[place] == TRUNCATE:
                for oid in filter(self._tables.__contains__, messages.truncated(place)):
                    decode(oid, place)
                    items.extend(stretch.events(self._tables[oid], "truncate", np.array([place])))
                continue
            oid, shape = int(messages.tables(np.array([place]))[0]), messages.attributes(place)
            # The server also repeats a shape, as after an ANALYZE.
            if oid in self._tables and shape != self._shapes.get(oid):
                decode(oid, place)
                self._shapes[oid] = shape
        for oid in list(waiting):
            decode(oid, count)
        return items


@dataclass(frozen=True)
class _Stretch:
    messages: Messages
    begins: Positions
    # Numbers, times and positions, first of the transaction that was open before.
    transactions: Positions

    def events(
        self,
        captured: Captured,
        kind: Literal["truncate", "reshape", "needs_text"],
        places: Positions,
        column: str | None = None,
    ) -> Iterator[TableEvent]:
        """Yield one for each transaction among these messages."""
        owners, firsts = np.unique(np.searchsorted(self.begins, places), return_index=True)
        for place, (number, time, position) in zip(places[firsts], self.transactions.T[owners].tolist(), strict=True):
            yield TableEvent(captured.table.name, kind, int(place), number, time, position, column)

    def changes(self, captured: Captured, shape: Sequence[Attribute], places: Positions) -> Iterator[Item]:
        if not captured.fits(shape):
            *earlier, last = (replace(each, hides_rows=True) for each in self.events(captured, "reshape", places))
            salvaged = self._salvaged(captured, shape, places)
            yield from (
                replace(each, salvaged=None if salvaged is None else salvaged.between(0, 0)) for each in earlier
            )
            yield replace(last, salvaged=salvaged)
            return
        try:
            yield self._decoded(captured, shape, places)
        except NeedsText as error:
            # A copy may have some of these transactions already, and the others must not be lost with them.
            owners = np.searchsorted(self.begins, places)
            if owners[0] == owners[-1]:
                yield from self.events(captured, "needs_text", places, error.column)
            else:
                for half in np.split(places, [np.searchsorted(owners, (owners[0] + owners[-1]) // 2, "right")]):
                    yield from self.changes(captured, shape, half)

    def _salvaged(self, captured: Captured, shape: Sequence[Attribute], places: Positions) -> Changes | None:
        try:
            changes = self._decoded(narrowed, shape, places) if (narrowed := captured.narrowed(shape)) else None
        except NeedsText:
            return None
        if changes is None:
            return None
        given = changes.new.schema.names
        columns = {
            column.name: changes.new[column.name] if column.name in given else pa.nulls(len(changes), column.type)
            for column in captured.table.columns
        }
        return replace(changes, new=pa.record_batch(columns), absent=tuple(n for n in columns if n not in given))

    def _decoded(self, captured: Captured, shape: Sequence[Attribute], places: Positions) -> Changes:
        table, operations = captured.table, self.messages.kinds[places]
        *images, has_old = self.messages.images(places, len(shape))
        old, new = ({each.name: cells for each, cells in zip(shape, image, strict=True)} for image in images)
        new = {name: _completed(cells, old[name]) for name, cells in new.items()}
        bases = {each.name: (captured.type_names(each.type, each.modifier) or ("", ""))[1] for each in shape}
        is_full = captured.is_full and all(each.is_identity for each in shape)
        if captured.generated:
            new |= captured.generated.cells(new, operations != DELETE)
            old |= captured.generated.cells(old, has_old) if is_full else {}
            bases |= captured.generated.base_types

        def batch(image: Mapping[str, Cells], columns: Sequence[Column]) -> pa.RecordBatch:
            arrays = [values_of(image[column.name].texts, column, bases[column.name]) for column in columns]
            return pa.record_batch(arrays, names=[column.name for column in columns])

        before = batch(old, [column for column in table.columns if is_full or column.name in table.key])
        unsent = {name: cells.unsent for name, cells in new.items() if cells.unsent.any()}
        numbers, times, positions = self.transactions[:, np.searchsorted(self.begins, places)]
        after = batch(new, table.columns)
        return Changes(table.name, operations, places, numbers, times, positions, after, before, has_old, unsent)


def _completed(new: Cells, old: Cells) -> Cells:
    """A large value that an update left alone is not in the new row, but may be in the old."""
    if not new.unsent.any():
        return new
    known: Mask = new.unsent & to_mask(old.texts.is_valid())
    return replace(new, texts=pc.if_else(known, old.texts, new.texts), unsent=new.unsent & ~known)
