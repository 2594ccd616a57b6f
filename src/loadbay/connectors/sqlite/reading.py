"""A query's rows as Arrow batches. Any value may have any type, so they wait in a file until all are seen."""

import marshal
import sqlite3
from collections.abc import Iterator, Sequence
from tempfile import SpooledTemporaryFile
from typing import Any

import pyarrow as pa

from loadbay.core.types import TEXT

_PIECE_BYTES, _PIECE_ROWS = 8 << 20, 20_000
_TYPES: dict[type, pa.DataType] = {int: pa.int64(), float: pa.float64(), bytes: pa.binary(), str: TEXT}


def pieces(cursor: sqlite3.Cursor) -> Iterator[list[tuple[Any, ...]]]:
    """Few rows are fetched at a time, since any may be long."""
    rows: list[tuple[Any, ...]] = []
    size = 0
    while more := cursor.fetchmany(8):
        rows += more
        size += len(marshal.dumps(more))
        if size >= _PIECE_BYTES or len(rows) >= _PIECE_ROWS:
            yield list(zip(*rows, strict=True))
            rows, size = [], 0
    if rows:
        yield list(zip(*rows, strict=True))


def batches(cursor: sqlite3.Cursor) -> Iterator[pa.RecordBatch]:
    names = [facts[0] for facts in cursor.description]
    seen: list[set[type]] = [set() for _ in names]
    sizes = []
    with SpooledTemporaryFile(8 << 20) as spool:
        for columns in pieces(cursor):
            for types, values in zip(seen, columns, strict=True):
                types.update(map(type, values))
            sizes.append(spool.write(marshal.dumps(columns)))
        spool.seek(0)
        for size in sizes or [0]:
            columns = marshal.loads(spool.read(size)) if size else [()] * len(names)
            yield pa.record_batch(list(map(_array, columns, seen)), names=names)


def _array(values: Sequence[object], seen: set[type]) -> pa.Array:
    types = [arrow for python, arrow in _TYPES.items() if python in seen]
    if len(types) > 1:
        return texts(values)
    return pa.array(values, types[0] if types else pa.null())


def texts(values: Sequence[object]) -> pa.Array:
    """SQLite's own text for a double may lack its last digits, and bytes need not be text at all."""
    return pa.array(values if set(map(type, values)) <= {str, type(None)} else map(_text, values), TEXT)


def _text(value: object) -> str | None:
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    return None if value is None else str(value)
