"""A query's rows as Arrow batches, through a cursor on the server."""

from collections.abc import Iterator, Sequence
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg.types.string import TextLoader

from loadbay.connectors.database import rows_to_fetch
from loadbay.connectors.postgres.types import column_of
from loadbay.core.errors import DataError
from loadbay.core.types import TEXT, TIME, TIMESTAMP

# Python holds every value of these. The others are fetched as the server's text.
_AS_PYTHON = (pa.bool_(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.binary())
_TYPE_NAMES = "SELECT format_type(type, modifier) FROM unnest($1::oid[], $2::int[]) AS given (type, modifier)"


def batches(session: psycopg.Connection[Any], sql: str, parameters: Sequence[object]) -> Iterator[pa.RecordBatch]:
    with session.transaction(), psycopg.RawServerCursor(session, "_loadbay_read") as cursor:
        cursor.execute(sql.encode(), parameters or None)
        assert cursor.pgresult is not None
        names = [column.name for column in cursor.description or ()]
        oids = [cursor.pgresult.ftype(place) for place in range(len(names))]
        found = session.execute(_TYPE_NAMES, [oids, [cursor.pgresult.fmod(place) for place in range(len(names))]])
        types = [column_of("", sql_type, True, False).type for (sql_type,) in found]
        for oid, type in zip(oids, types, strict=True):
            if type not in _AS_PYTHON:
                cursor.adapters.register_loader(oid, TextLoader)
        wanted = 16
        while True:
            rows = cursor.fetchmany(wanted)
            columns = list(zip(*rows, strict=True)) or [()] * len(names)
            batch = pa.record_batch(list(map(_array, columns, types, names)), names=names)
            yield batch
            if len(rows) < wanted:
                return
            wanted = rows_to_fetch(len(rows), batch.nbytes)


def _array(values: Sequence[object], type: pa.DataType, name: str) -> pa.Array:
    if type in _AS_PYTHON:
        return pa.array(values, type)
    texts = pa.array(values, TEXT)
    try:
        if type == TIME:  # Arrow reads a time only as part of a timestamp.
            return pc.binary_join_element_wise("1970-01-01", texts, " ").cast(TIMESTAMP).cast(TIME)
        return texts.cast(type)
    except pa.ArrowInvalid as error:  # Such as infinity or NaN.
        raise DataError(f'The column "{name}" cannot be read: {error}. Select it as text.') from None
