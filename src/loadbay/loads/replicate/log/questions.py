"""What only the source can say about logged rows: whether they meet a condition, and what they hold today."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from sqlglot import exp

from loadbay.connectors.source import Source, SourceTable, quoted_text
from loadbay.core.changes import Flags
from loadbay.core.types import TEXT, Column
from loadbay.writing.casts import as_text
from loadbay.writing.net_effect import key_numbers

_ROWS_A_QUERY, _NUMBER = 200, "_loadbay_row"


def named_in(condition: str, table: SourceTable, dialect: str) -> list[str]:
    """Return the columns that a condition may read."""
    try:
        words = {name.name.lower() for name in sqlglot.parse_one(condition, dialect).find_all(exp.Identifier)}
    except sqlglot.errors.SqlglotError:
        words = set()
    names = [column.name for column in table.columns]
    return [name for name in names if name.lower() in words] or names


def meeting(source: Source, table: SourceTable, condition: str, rows: pa.RecordBatch) -> Flags:
    """The source judges each distinct row, in its columns' own types and collations."""
    [numbers] = key_numbers(rows)
    distinct = rows.take(np.unique(numbers, return_index=True)[1])
    columns = _columns(table, rows.schema.names)
    is_quick = source.dialect == "postgres" and not any((c.native or "").endswith("]") for c in columns)
    spell, step = (_as_arrays, 20_000) if is_quick else (_as_union, _ROWS_A_QUERY)
    met = np.zeros(len(distinct), bool)
    for start in range(0, len(distinct), step):
        given = f"({spell(source, table, columns, distinct.slice(start, step))}) AS {source.quote(table.name.name)}"
        met[start + np.array(source.rows(f"SELECT {_NUMBER} FROM {given} WHERE ({condition}\n)"), int).ravel() - 1] = (
            True
        )
    return met[numbers]


def current(source: Source, table: SourceTable, keys: pa.RecordBatch, name: str) -> pa.Array:
    """Return the value that the row with each key has now, or NULL if there is no such row."""
    key, [column] = _columns(table, keys.schema.names), _columns(table, [name])
    names = ", ".join(source.quote(part.name) for part in key)
    found: list[pa.RecordBatch] = []
    for start in range(0, len(keys), _ROWS_A_QUERY):
        listed = ", ".join(f"({row})" for row in _literals(source, key, keys.slice(start, _ROWS_A_QUERY)))
        with closing(source.read(table, [*key, column], f"({names}) IN ({listed})")) as read:
            found += read
    if not found:
        return pa.nulls(len(keys), column.type)
    rows = pa.concat_batches(found)
    wanted, present = key_numbers(keys, rows.select(keys.schema.names))
    return rows[name].take(pc.index_in(pa.array(wanted), pa.array(present)))


def _as_union(source: Source, table: SourceTable, columns: Sequence[Column], rows: pa.RecordBatch) -> str:
    names = ", ".join(source.quote(column.name) for column in columns)
    typed = f"SELECT {names}, 0 AS {_NUMBER} FROM {source.name(table.name)} WHERE false"
    given = (f"SELECT {row}, {number}" for number, row in enumerate(_literals(source, columns, rows), 1))
    return " UNION ALL ".join([typed, *given])


def _as_arrays(source: Source, table: SourceTable, columns: Sequence[Column], rows: pa.RecordBatch) -> str:
    names, arrays = [source.quote(column.name) for column in columns], []
    for name, values in zip(names, rows.columns, strict=True):
        escaped = pc.replace_substring_regex(_texts(values), r'["\\]', r"\\\0")
        elements = ",".join(pc.binary_join_element_wise('"', escaped, '"', "").fill_null("NULL").to_pylist())
        typed = f"SELECT array_agg({name}) FROM {source.name(table.name)} WHERE false"
        arrays.append(f"coalesce(({typed}), {quoted_text('{' + elements + '}')})")
    return f"SELECT * FROM unnest({', '.join(arrays)}) WITH ORDINALITY AS given ({', '.join(names)}, {_NUMBER})"


def _literals(source: Source, columns: Sequence[Column], rows: pa.RecordBatch) -> list[str]:
    spelled = (
        ["NULL" if text is None else source.literal(text, column) for text in _texts(values).to_pylist()]
        for column, values in zip(columns, rows.columns, strict=True)
    )
    return [", ".join(row) for row in zip(*spelled, strict=True)]


def _texts(values: pa.Array) -> pa.Array:
    if pa.types.is_binary(values.type):
        return pa.array([None if value is None else f"\\x{value.hex()}" for value in values.to_pylist()], TEXT)
    return as_text(values.cast(pa.int8()) if pa.types.is_boolean(values.type) else values)


def _columns(table: SourceTable, names: Sequence[str]) -> list[Column]:
    by_name = {column.name: column for column in table.columns}
    return [by_name[name] for name in names]
