"""Batches as the bytes that COPY reads."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pgpq import ArrowToPostgresBinaryEncoder
from pyarrow import csv, types

from loadbay.core.buffers import text_buffers

BINARY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
BINARY_TRAILER = b"\xff\xff"


def binary_rows(batch: pa.RecordBatch) -> list[memoryview]:
    """Encode one batch apart from all others, so that any thread can."""
    encoder = ArrowToPostgresBinaryEncoder(batch.schema)
    encoder.write_header()
    return [memoryview(encoder.write_batch(batch)), memoryview(encoder.finish())[: -len(BINARY_TRAILER)]]


def csv_rows(batch: pa.RecordBatch) -> list[memoryview]:
    """For tables with a type that only the server can read from text."""
    columns = [_in_hex(column) if types.is_binary(column.type) else column for column in batch.columns]
    sink = pa.BufferOutputStream()
    csv.write_csv(pa.record_batch(columns, names=batch.schema.names), sink, csv.WriteOptions(include_header=False))
    return [memoryview(sink.getvalue())]


def _in_hex(values: pa.Array) -> pa.Array:
    starts, data = text_buffers(values)
    offsets = pa.py_buffer((starts * 2).astype(np.int32))
    digits = pa.StringArray.from_buffers(len(values), offsets, pa.py_buffer(data.tobytes().hex().encode()))
    return pc.if_else(values.is_valid(), pc.binary_join_element_wise("\\x", digits, ""), pa.scalar(None, pa.string()))
