"""Writes a result to a file or a table, whole or not at all."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from loadbay.connectors import open_database
from loadbay.core.errors import DataError, DefinitionError, UnavailableError
from loadbay.core.steps import StepContext
from loadbay.core.types import BY_NAME, TEXT, TIMESTAMPTZ, Column, is_number, portable_type
from loadbay.definitions.column_types import parse_type
from loadbay.definitions.execute import DataDefinition
from loadbay.loads.execute.places import File, Table
from loadbay.writing.casts import as_text, cast
from loadbay.writing.naming import column_names
from loadbay.writing.target import Target

_TYPES = {int: pa.int64(), str: TEXT, datetime: TIMESTAMPTZ}
_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".parquet": "parquet",
}
_FEED = "execute"


def batch_of(columns: Mapping[str, type], rows: Sequence[Sequence[object]]) -> pa.RecordBatch:
    values = list(zip(*rows, strict=True)) or [()] * len(columns)
    return pa.record_batch(values, pa.schema({name: _TYPES[type] for name, type in columns.items()}))


def store(
    batches: Iterable[pa.RecordBatch],
    place: File | Table,
    context: StepContext,
    definition: DataDefinition | None = None,
    media_type: str | None = None,
) -> int:
    """Return the number of rows. There is at least one batch."""
    definition, count = definition or DataDefinition(), 0

    def declared() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in batches:
            context.check_canceled()
            count += len(batch)
            context.progress(count, None)
            yield _as_declared(batch, definition)

    rest = declared()
    # The source may fail or take long before its first row, and the target is not touched until then.
    first = next(rest)
    if isinstance(place, Table):
        _to_table(first.schema, chain([first], rest), place, definition, context)
    else:
        format = media_type or _SUFFIXES.get(place.path.suffix.lower(), "text")
        _to_file(first.schema, chain([first], rest), place, definition, format)
    return count


def _as_declared(batch: pa.RecordBatch, definition: DataDefinition) -> pa.RecordBatch:
    names = column_names(batch.schema.names, [], 1000)
    columns = dict(zip(names, batch.columns, strict=True))
    for name, settings in definition.columns.items():
        if name not in columns:
            raise DefinitionError(f'target_data_def names "{name}", and the result has only {", ".join(names)}.')
        declared = parse_type(settings.type)
        type = BY_NAME.get(declared.name) or pa.decimal128(declared.precision, declared.scale)
        columns[name] = _cast(columns[name], Column(name, type, length=declared.length))
    return pa.record_batch(columns)


def _cast(values: pa.Array, column: Column) -> pa.Array:
    result, misfits = cast(values, column)
    if misfits:
        raise DataError(f'A value in the column "{column.name}" {misfits[0].reason}. The result was not stored.')
    return result


def _to_table(
    schema: pa.Schema, batches: Iterator[pa.RecordBatch], place: Table, definition: DataDefinition, context: StepContext
) -> None:
    with open_database(place.connection, context) as database:
        target = Target(database, place.name, _FEED)
        with database.guard(target.table), target.transaction(target.stream()) as transaction:
            present = [column.name for column in transaction.columns]
            names = column_names(schema.names, present, database.longest_name)
            kept = (_kept_as(type, nested=database.holds_nested) for type in schema.types)
            transaction.evolve([column for column in map(Column, names, kept) if column.name not in present])
            by_name = {column.name: column for column in transaction.columns}
            columns = [by_name[name] for name in names]
            fitted = (pa.record_batch(list(map(_cast, batch.columns, columns)), names=names) for batch in batches)
            transaction.write(fitted, definition.mode)


def _kept_as(given: pa.DataType, *, nested: bool) -> pa.DataType:
    type = portable_type(given)
    return TEXT if types.is_null(type) or (types.is_nested(type) and not nested) else type


def _to_file(
    schema: pa.Schema, batches: Iterator[pa.RecordBatch], place: File, definition: DataDefinition, format: str
) -> None:
    part = place.path.with_name(f".{os.urandom(8).hex()}.part")
    try:
        place.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with part.open("wb") as file:
                if format == "parquet":
                    _write_parquet(file, schema, batches)
                elif format in ("json", "jsonl"):
                    _write_json(file, batches, as_list=format == "json")
                elif format == "text" and schema.names == ["line"]:
                    file.writelines(_lines(_text(batch[0]).fill_null("").to_pylist()) for batch in batches)
                else:
                    _write_delimited(file, batches, definition, "," if format == "csv" else "\t")
            part.replace(place.path)
        finally:
            part.unlink(missing_ok=True)
    except OSError as error:
        raise UnavailableError(f"{place.uri} cannot be written: {error}") from error
    except pa.ArrowException as error:
        raise DataError(f"{place.uri} cannot be written: {error}. Select that column as text.") from error


def _write_parquet(file: IO[bytes], schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
    from pyarrow import parquet

    with parquet.ParquetWriter(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_delimited(file: IO[bytes], batches: Iterator[pa.RecordBatch], definition: DataDefinition, mark: str) -> None:
    from pyarrow import csv

    for place, batch in enumerate(batches):
        columns = [values if is_number(values.type) else _text(values) for values in batch.columns]
        options = csv.WriteOptions(
            include_header=definition.header and not place, delimiter=definition.delimiter or mark
        )
        csv.write_csv(pa.record_batch(columns, names=batch.schema.names), file, options)


def _write_json(file: IO[bytes], batches: Iterator[pa.RecordBatch], *, as_list: bool) -> None:
    """A decimal is written as text, because most readers make a float of a number."""
    opening = "["
    for batch in filter(len, batches):
        columns = [values if _is_json(values) else _text(values) for values in batch.columns]
        objects = as_text(pa.StructArray.from_arrays(columns, batch.schema.names)).to_pylist()
        file.write((opening + "\n" + ",\n".join(objects)).encode() if as_list else _lines(objects))
        opening = ","
    if as_list:
        file.write(b"[]\n" if opening == "[" else b"\n]\n")


def _is_json(values: pa.Array) -> bool:
    if types.is_floating(type := values.type):  # JSON has no NaN or infinity.
        return bool(pc.all(pc.is_finite(values), min_count=0).as_py())
    return bool(types.is_integer(type) or types.is_boolean(type) or types.is_nested(type))


def _text(values: pa.Array) -> pa.Array:
    if portable_type(values.type) == pa.binary():
        return pa.array([None if value is None else f"\\x{value.hex()}" for value in values.to_pylist()], TEXT)
    return as_text(values)


def _lines(lines: list[str]) -> bytes:
    return "\n".join([*lines, ""]).encode()
