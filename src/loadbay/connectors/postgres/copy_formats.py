"""Batches as the bytes that COPY reads."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pgpq import ArrowToPostgresBinaryEncoder
from pyarrow import csv, types

from loadbay.connectors import moments
from loadbay.core.buffers import text_buffers, to_mask
from loadbay.core.errors import DataError
from loadbay.core.types import is_moment

BINARY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
BINARY_TRAILER = b"\xff\xff"


def binary_rows(batch: pa.RecordBatch) -> list[memoryview]:
    """Encode one batch apart from all others, so that any thread can."""
    columns = [_as_numbers(column) if types.is_temporal(column.type) else column for column in batch.columns]
    batch = pa.record_batch(columns, names=batch.schema.names)
    encoder = ArrowToPostgresBinaryEncoder(batch.schema)
    encoder.write_header()
    return [memoryview(encoder.write_batch(batch)), memoryview(encoder.finish())[: -len(BINARY_TRAILER)]]


def csv_rows(batch: pa.RecordBatch) -> list[memoryview]:
    """For tables with a type that only the server can read from text."""
    columns = list(map(_printable, batch.columns))
    sink = pa.BufferOutputStream()
    csv.write_csv(pa.record_batch(columns, names=batch.schema.names), sink, csv.WriteOptions(include_header=False))
    return [memoryview(sink.getvalue())]


def epoch(type: pa.DataType) -> int:
    """Return the start of 2000, from which the server counts, as Arrow counts it."""
    return 10_957 if types.is_date(type) else 946_684_800_000_000


def _as_numbers(values: pa.Array) -> pa.Array:
    """The encoder knows no infinity."""
    numbers = moments.numbers_of(values)
    if is_moment(values.type):
        most, shift = moments.infinity(values.type), epoch(values.type)
        if ((numbers > -most) & (numbers <= shift - most)).any():  # The shift would wrap around.
            raise DataError("a date is before 4713 BC, where PostgreSQL's begin")
        numbers = np.where(numbers == most, most, np.where(numbers == -most, -most - 1, numbers - shift))
    return pa.array(numbers, mask=to_mask(values.is_null()) if values.null_count else None)


def _printable(values: pa.Array) -> pa.Array:
    if types.is_temporal(values.type):
        return moments.as_text(values)
    return _in_hex(values) if types.is_binary(values.type) else values


def _in_hex(values: pa.Array) -> pa.Array:
    starts, data = text_buffers(values)
    offsets = pa.py_buffer((starts * 2).astype(np.int32))
    digits = pa.StringArray.from_buffers(len(values), offsets, pa.py_buffer(data.tobytes().hex().encode()))
    return pc.if_else(values.is_valid(), pc.binary_join_element_wise("\\x", digits, ""), pa.scalar(None, pa.string()))
