"""Rows in PostgreSQL's binary form as Arrow batches. All rows are stepped through together, a column at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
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
PADDING = bytes(8)
PIECE_BYTES = 4 << 20


@dataclass(frozen=True)
class Rows:
    """Where rows lie in some bytes, which end with `PADDING`."""

    data: bytes
    starts: Positions
    ends: Positions

    @classmethod
    def of(cls, rows: Sequence[bytes]) -> "Rows":
        sizes = np.fromiter(map(len, rows), np.int64, len(rows))
        ends = np.cumsum(sizes)
        return cls(b"".join([*rows, PADDING]), ends - sizes, ends)

    def joined(self) -> memoryview:
        offsets, contents = cut_out(self.data, self.starts, self.ends)
        return memoryview(contents)[: np.frombuffer(offsets, np.int32)[len(self.starts)]]


def sent(expression: str, column: Column) -> str:
    """Return SQL for a value in the form that `batch_of` takes. A decimal's text is quicker to read than its digits."""
    if column.native == "xml":  # As the log has it. A cast would keep a declaration that says nothing.
        return f"textin(xml_out({expression}))"
    is_text = column.type == TEXT or types.is_decimal(column.type)
    return f"CAST({expression} AS {'text' if is_text else sql_type(column)})"


def batch_of(rows: Rows, columns: Sequence[Column], first: int, gap: int) -> pa.RecordBatch:
    """Each row has `first` bytes to skip, and then for each value `gap` more, its length and its bytes."""
    data, at = rows.data, rows.starts + first
    arrays = []
    for column in columns:
        lengths = numbers(data, at + gap, 4)
        at += gap + 4
        valid = lengths >= 0
        lengths = np.maximum(lengths, 0)
        arrays.append(_values(data, at, lengths, valid, column))
        at += lengths
    return pa.record_batch(arrays, names=[column.name for column in columns])


def numbers(data: bytes, at: Positions, width: int) -> npt.NDArray[Any]:
    at_every_byte = np.ndarray(len(data) - width + 1, f">i{width}", data, strides=1)
    return at_every_byte[at].astype(f"i{width}")


def _values(data: bytes, at: Positions, lengths: Positions, valid: Mask, column: Column) -> pa.Array:
    type = column.type
    validity = None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))
    if types.is_boolean(type):
        return pa.array(numbers(data, at, 1) != 0, mask=~valid)
    if types.is_primitive(type):
        found = numbers(data, at, type.bit_width // 8)
        if is_moment(type):
            found = _from_epoch(found * valid, column)
        return pa.Array.from_buffers(type, len(at), [validity, pa.py_buffer(found)])
    offsets, contents = cut_out(data, at, at + lengths)
    values = pa.Array.from_buffers(type if types.is_binary(type) else TEXT, len(at), [validity, offsets, contents])
    try:
        return values.cast(type)
    except pa.ArrowInvalid as error:
        raise NeedsText(column.name, "it holds NaN") from error


def cut_out(data: bytes, at: Positions, ends: Positions) -> tuple[pa.Buffer, pa.Buffer]:
    # Seen as one array, the data is a value, what lies before the next, that value, and so on.
    edges = np.zeros(len(at) * 2 + 1, np.int32)
    edges[1::2], edges[2::2] = at, ends
    pieces = pa.Array.from_buffers(pa.binary(), len(at) * 2, [None, pa.py_buffer(edges), pa.py_buffer(data)])
    _, offsets, contents = pieces.take(np.arange(1, len(pieces), 2, dtype=np.int32)).buffers()
    return offsets, contents


def _from_epoch(counts: npt.NDArray[Any], column: Column) -> npt.NDArray[Any]:
    most, shift = infinity(column.type), epoch(column.type)
    if ((counts >= most - shift) & (counts != most)).any():
        raise NeedsText(column.name, "it holds a time past the year 294246")
    return np.where(counts == most, most, np.where(counts < -most, -most, counts + shift)).astype(counts.dtype)
