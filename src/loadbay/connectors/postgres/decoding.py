"""Rows in PostgreSQL's binary form as Arrow batches. All rows are stepped through together, a column at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from pyarrow import types

from loadbay.connectors.moments import infinity
from loadbay.connectors.postgres.copy_formats import epoch
from loadbay.connectors.postgres.types import sql_type
from loadbay.connectors.source import NeedsText
from loadbay.core.buffers import Mask, Positions
from loadbay.core.types import TEXT, Column, is_moment

# So that the eight bytes at the place of a last value that is NULL can be looked at.
_PADDING = bytes(8)


def sent(expression: str, column: Column) -> str:
    """Return SQL for a value in the form that `batch_of` takes. A decimal's text is quicker to read than its digits."""
    is_text = column.type == TEXT or types.is_decimal(column.type)
    return f"CAST({expression} AS {'text' if is_text else sql_type(column)})"


def batch_of(rows: Sequence[bytes | memoryview], columns: Sequence[Column], first: int, gap: int) -> pa.RecordBatch:
    """Each row has `first` bytes to skip, and then for each value `gap` more, its length and its bytes."""
    data = b"".join([*rows, _PADDING])
    sizes = np.fromiter(map(len, rows), np.int64, len(rows))
    at = np.cumsum(sizes) - sizes + first
    arrays = []
    for column in columns:
        lengths = _numbers(data, at + gap, 4)
        at += gap + 4
        valid = lengths >= 0
        lengths = np.maximum(lengths, 0)
        arrays.append(_values(data, at, lengths, valid, column))
        at += lengths
    return pa.record_batch(arrays, names=[column.name for column in columns])


def _numbers(data: bytes, at: Positions, width: int) -> npt.NDArray[Any]:
    at_every_byte = np.ndarray(len(data) - width + 1, f">i{width}", data, strides=1)
    return at_every_byte[at].astype(f"i{width}")


def _values(data: bytes, at: Positions, lengths: Positions, valid: Mask, column: Column) -> pa.Array:
    type = column.type
    validity = None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))
    if types.is_boolean(type):
        return pa.array(_numbers(data, at, 1) != 0, mask=~valid)
    if types.is_primitive(type):
        numbers = _numbers(data, at, type.bit_width // 8)
        if is_moment(type):
            numbers = _from_epoch(numbers * valid, column)
        return pa.Array.from_buffers(type, len(at), [validity, pa.py_buffer(numbers)])
    # Seen as one array, the data is a value, what lies before the next, that value, and so on.
    edges = np.zeros(len(at) * 2 + 1, np.int32)
    edges[1::2], edges[2::2] = at, at + lengths
    pieces = pa.Array.from_buffers(pa.binary(), len(at) * 2, [None, pa.py_buffer(edges), pa.py_buffer(data)])
    _, offsets, contents = pieces.take(np.arange(1, len(pieces), 2, np.int32)).buffers()
    values = pa.Array.from_buffers(type if types.is_binary(type) else TEXT, len(at), [validity, offsets, contents])
    try:
        return values.cast(type)
    except pa.ArrowInvalid as error:
        raise NeedsText(column.name, "it holds NaN") from error


def _from_epoch(numbers: npt.NDArray[Any], column: Column) -> npt.NDArray[Any]:
    most, shift = infinity(column.type), epoch(column.type)
    if ((numbers >= most - shift) & (numbers != most)).any():
        raise NeedsText(column.name, "it holds a time past the year 294246")
    return np.where(numbers == most, most, np.where(numbers < -most, -most, numbers + shift)).astype(numbers.dtype)
