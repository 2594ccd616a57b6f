"""The layout of `{table}__ct`: header columns, then the source's."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.core.changes import DELETE, UPDATE, Changes, Flags, Numbers
from loadbay.core.names import TableName
from loadbay.core.types import TEXT, TIMESTAMP, Column
from loadbay.definitions.replicate import CHANGES_SUFFIX

SEQUENCE = Column("header__change_seq", pa.int64())
HEADER = (
    SEQUENCE,
    Column("header__change_oper", TEXT),
    # A bit for each of the source's columns, from the lowest of the first byte. It is set if the log gave the value.
    Column("header__change_mask", pa.binary()),
    Column("header__stream_position", TEXT),
    Column("header__operation", TEXT),
    Column("header__transaction_id", TEXT),
    # Of the commit, in UTC.
    Column("header__timestamp", TIMESTAMP),
)
# The last two are markers without values. Before a reload's, changes may be missing.
OPERATIONS = {"I": "INSERT", "U": "UPDATE", "D": "DELETE", "B": "BEFOREIMAGE", "T": "TRUNCATE", "R": "RELOAD"}
# In the position of a table that reads a change table: which one, and the last number that it has taken.
READ_FROM, CONSUMED = "reads_changes", "consumed"
_LETTERS, _WORDS = pa.array(list(OPERATIONS)), pa.array(list(OPERATIONS.values()))
_PLACES = np.zeros(128, np.int8)
_PLACES[list(map(ord, OPERATIONS))] = range(len(OPERATIONS))


def change_table(table: TableName) -> TableName:
    return TableName(table.schema, table.name + CHANGES_SUFFIX)


def change_rows(changes: Changes, first: int, in_old: Sequence[str]) -> tuple[pa.RecordBatch, pa.RecordBatch]:
    """Return headers and values. `old` has all columns, and the log gave those `in_old`. A change takes two numbers."""
    operations, names = changes.operations, changes.new.schema.names
    has_old = (operations == DELETE) | ((operations == UPDATE) & changes.has_old)
    moments = np.flatnonzero(np.column_stack([has_old, operations != DELETE]))
    at, is_new = moments // 2, moments % 2 == 1
    values = pa.concat_batches([changes.old, changes.new]).take(at + is_new * len(changes))
    sent = [np.where(is_new, ~changes.unsent[n][at] if n in changes.unsent else True, n in in_old) for n in names]
    sent = [flags & (name not in changes.absent) for name, flags in zip(names, sent, strict=True)]
    letters = np.where(~is_new & (operations[at] == UPDATE), ord("B"), operations[at])
    facts = (changes.positions[at], changes.transactions[at], changes.times[at])
    return _headers(first + 2 * changes.order[at] + is_new, letters, _masks(sent), *facts), values


def marker(letter: str, number: int, position: int, transaction: int | None, time: int) -> pa.RecordBatch:
    masks = pa.nulls(1, pa.binary())
    return _headers([number], np.array([ord(letter)]), masks, [position], [transaction], [time])


def _headers(
    numbers: object, letters: Numbers, masks: pa.Array, positions: object, transactions: object, times: object
) -> pa.RecordBatch:
    sequence, position, transaction, time = (pa.array(v, pa.int64()) for v in (numbers, positions, transactions, times))
    places, sortable = _PLACES[letters], pc.utf8_lpad(position.cast(TEXT), 19, "0")
    values = [sequence, _LETTERS.take(places), masks, sortable, _WORDS.take(places), transaction.cast(TEXT)]
    return pa.record_batch([*values, time.cast(TIMESTAMP)], names=[column.name for column in HEADER])


def _masks(sent: Sequence[Flags]) -> pa.Array:
    bits = np.packbits(np.column_stack(sent), axis=1, bitorder="little")
    fixed = pa.Array.from_buffers(pa.binary(bits.shape[1]), len(bits), [None, pa.py_buffer(bits.tobytes())])
    return fixed.cast(pa.binary())
