"""Reads a target's table as a source, whatever has been done to it by hand."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.connectors import open_source
from loadbay.connectors.source import NeedsText, Source, SourceTable
from loadbay.core.types import TEXT, Column
from loadbay.loads.verification.sides import Side
from loadbay.loads.verification.tally import text_of
from loadbay.writing.casts import cast
from loadbay.writing.target import Target


class ReadAgain(NeedsText):
    """The column is to be counted among the odd ones."""


@contextmanager
def open_copy(target: Target, columns: Sequence[Column], odd: set[str]) -> Iterator[Side]:
    """`odd` are the columns known to hold values that their type cannot carry."""
    database, by_name = target.database, {column.name: column for column in columns}
    with open_source(database.connection, database.context, database.connection) as source, source.snapshot():
        table = SourceTable(target.table, tuple(columns))
        yield Side(source, table, by_name, partial(_read, source, table, odd))


def _read(
    source: Source, table: SourceTable, odd: set[str], names: Sequence[str], condition: str | None
) -> Generator[pa.RecordBatch, None, None]:
    by_name = {column.name: column for column in table.columns}
    columns = [replace(by_name[name], type=TEXT) if name in odd else by_name[name] for name in names]
    try:
        with closing(source.read(table, columns, condition)) as batches:
            for batch in batches:
                values = [_respelled(batch[name], by_name[name]) if name in odd else batch[name] for name in names]
                yield pa.record_batch(values, names=names)
    except NeedsText as error:
        if error.column in odd:
            raise
        raise ReadAgain(error.column, "it holds a value of another type") from None


def _respelled(texts: pa.Array, column: Column) -> pa.Array:
    """Spell the values that fit the column as the source's are spelled, and leave the others as they are."""
    if pa.types.is_binary(column.type):
        return texts
    values, misfits = cast(texts, column)
    is_odd = np.logical_or.reduce([np.zeros(len(texts), bool), *(each.rows for each in misfits)])
    return pc.if_else(pa.array(is_odd), texts, text_of(values))
