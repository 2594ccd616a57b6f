"""Events of many tables, as a few large batches of changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from loadbay.connectors.mysql.binlog import values
from loadbay.connectors.mysql.binlog.images import Images
from loadbay.connectors.mysql.binlog.table_map import Field
from loadbay.connectors.mysql.binlog.texts import Texts
from loadbay.connectors.source import SourceTable
from loadbay.core.changes import INSERT, UPDATE, Changes, Numbers, TableEvent
from loadbay.core.errors import DataError
from loadbay.core.names import TableName
from loadbay.core.types import is_moment

Kind = Literal["truncate", "reshape", "needs_text"]


@dataclass(frozen=True, eq=False)
class Layout:
    """How a table's rows are stored for a while. Without fields, they cannot be given in the table's columns."""

    table: SourceTable
    fields: Sequence[Field] = ()


class Entry(NamedTuple):
    """An event's rows, or with a `kind` what happened to the whole table."""

    layout: Layout
    # It also numbers the transaction.
    position: int
    time: int
    operation: int = 0
    body: bytes = b""
    kind: Kind | None = None
    hides_rows: bool = False


def layout_of(table: SourceTable, fields: Sequence[Field] | None) -> Layout:
    columns = {column.name: column for column in table.columns}
    # MariaDB keeps a hidden column for each unique key that is too long for an index.
    shown = [field for field in fields or () if field.name in columns or not field.name.startswith("DB_ROW_HASH_")]
    is_same = {field.name for field in shown} == columns.keys()
    return Layout(table, fields if fields and is_same and all(values.fits(f, columns[f.name]) for f in shown) else ())


def items_of(entries: Sequence[Entry], texts: Texts) -> list[Changes | TableEvent]:
    places: dict[TableName, list[int]] = {}
    for place, entry in enumerate(entries):
        places.setdefault(entry.layout.table.name, []).append(place)
    runs: list[tuple[list[int], Images | None]] = []
    counts = np.ones(len(entries), np.int64)
    for of_table in places.values():
        for (layout, kind), group in groupby(of_table, lambda place: (entries[place].layout, entries[place].kind)):
            run = list(group)
            images = None if kind else Images(layout.fields, [entries[place].body for place in run])
            if images:
                counts[run] = np.bincount(images.events, minlength=len(run))
            runs.append((run, images))
    orders = counts.cumsum() - counts
    items: list[Changes | TableEvent] = []
    for run, images in runs:
        own = [entries[place] for place in run]
        items += _changes(own, orders[run], images, texts) if images else _events(own, orders[run])
    return items


def _events(entries: Sequence[Entry], orders: Numbers, column: str | None = None) -> Iterator[TableEvent]:
    """One for each transaction."""
    for entry, order in {each.position: (each, order) for each, order in zip(entries, orders, strict=True)}.values():
        kind, place = entry.kind or "needs_text", (int(order), entry.position, entry.time, entry.position)
        yield TableEvent(entry.layout.table.name, kind, *place, column, entry.hides_rows)


def _changes(entries: Sequence[Entry], orders: Numbers, images: Images, texts: Texts) -> Iterator[Changes | TableEvent]:
    layout, table = entries[0].layout, entries[0].layout.table
    cells = {field.name: (each, field) for each, field in zip(images.columns(), layout.fields, strict=True)}
    arrays = {}
    for column in table.columns:
        try:
            arrays[column.name] = values.decoded(*cells[column.name], column, texts)
        except (pa.ArrowInvalid, UnicodeError):  # Their messages would show the value, which may be one to hide.
            raise DataError(f'{table.name}: a value of "{column.name}" cannot be read as {column.type}.') from None
    rows = pa.record_batch(arrays)

    positions, times, operations = np.array([entry[1:4] for entry in entries], np.int64).T
    within = np.arange(len(images.events)) - np.searchsorted(images.events, np.arange(len(entries)))[images.events]
    first = np.flatnonzero((operations[images.events] != UPDATE) | (within % 2 == 0))
    events = images.events[first]
    done, positions = operations[events].astype(np.uint8), positions[events]
    is_update = done == UPDATE
    new, old = (rows.take(first + is_update), rows.take(first)) if is_update.any() else (rows, rows)
    order = orders[events] + within[first]
    changes = Changes(table.name, done, order, positions, times[events], positions, new, old, done != INSERT)

    for column in table.columns:
        if column.name in table.key and is_moment(column.type):
            nulls = cells[column.name][0].nulls
            if arrays[column.name].null_count > nulls.sum():  # A date that is in no calendar.
                yield from _events(entries, orders, column.name)
                return
    yield changes
