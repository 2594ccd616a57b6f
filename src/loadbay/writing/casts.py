"""The one checked cast that precedes every write. A value arrives exactly, or it is a misfit."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from loadbay.connectors import moments
from loadbay.core.buffers import Mask, has_byte, to_mask
from loadbay.core.errors import DataError
from loadbay.core.types import TEXT, Column, is_exact_number, type_name
from loadbay.formats import plain
from loadbay.formats.spellings import PLAIN, Spelling

_UUID = r"\{?[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}\}?"


@dataclass(frozen=True)
class Misfits:
    rows: Mask
    # Follows the value in a sentence: "is not a date".
    reason: str


def cast(values: pa.Array, column: Column, spelling: Spelling = PLAIN) -> tuple[pa.Array, list[Misfits]]:
    """Return the values in the column's type, and those among them that must not be written."""
    values = _canonical(values, column)
    if types.is_nested(column.type) and _has_nanoseconds(values):
        raise DataError(f'the column "{column.name}" has nanoseconds that would be cut. Make them text first')
    expected = type_name(column.type) if column.native is None else column.native
    not_a = f"is not {'an' if expected[0] in 'aeio' else 'a'} {expected}"
    if values.type == column.type and not column.is_any_number and column.native != "uuid":
        result, checks = values, []
    else:
        result, given = _converted(values, column, spelling)
        lost = given.null_count < result.null_count
        checks = [(pc.and_(given.is_valid(), result.is_null()), not_a)] if lost else []
        values = given
    if not column.nullable and values.null_count:
        checks.append((values.is_null(), "is empty, which the column does not allow"))
    if column.length is not None:
        checks.append((pc.greater(pc.utf8_length(result), column.length), f"is longer than {column.length} characters"))
    if not column.holds_nul and result.type == TEXT and has_byte(result, 0):
        checks.append((pc.match_substring(result, "\0"), "holds U+0000, which this database cannot store"))
    if column.altered:
        checks.append((plain.matches(result, column.altered), "would be changed by the column's type in the database"))
    if column.second_digits is not None:
        finer = result.view(pa.int64()).fill_null(0).to_numpy() % 10 ** (6 - column.second_digits) != 0
        checks.append((pa.array(finer), f"has more than {column.second_digits} digits of a second"))
    found = (Misfits(to_mask(rows), reason) for rows, reason in checks)
    return result, [misfits for misfits in found if misfits.rows.any()]


def as_text(values: pa.Array) -> pa.Array:
    """Return any values as text that keeps all they hold. Nested ones become JSON."""
    if types.is_nested(values.type) or types.is_interval(values.type) or types.is_duration(values.type):
        return _text_by_duckdb(values)
    if types.is_timestamp(values.type) and values.type.tz:
        values = values.cast(pa.timestamp(values.type.unit, "UTC"))
    try:
        return moments.as_text(values) if types.is_temporal(values.type) else values.cast(TEXT)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise DataError(f"values of type {values.type} cannot be stored as text: {error}") from None


def _text_by_duckdb(values: pa.Array) -> pa.Array:
    import duckdb

    if _has_nanoseconds(values):
        raise DataError(f"values of type {values.type} have nanoseconds that would be cut. Make them text first")
    expression = "to_json(value)::VARCHAR" if types.is_nested(values.type) else "value::VARCHAR"
    try:
        with duckdb.connect() as session:
            session.execute("SET TimeZone = 'UTC'")
            text = session.from_arrow(pa.table({"value": values})).select(expression).to_arrow_table()[0]
    except duckdb.Error as error:
        raise DataError(f"values of type {values.type} cannot be stored as text: {error}") from None
    return text.combine_chunks().cast(TEXT)


def _has_nanoseconds(values: pa.Array) -> bool:
    """Whether there are any that DuckDB drops: it keeps them only in timestamps without a zone."""
    type = values.type
    if types.is_struct(type):
        return any(map(_has_nanoseconds, values.flatten()))
    if types.is_nested(type):
        return not types.is_union(type) and _has_nanoseconds(values.values)
    if types.is_interval(type):
        parts = np.frombuffer(values.buffers()[1], np.int64)[values.offset * 2 + 1 :: 2][: len(values)]
        return bool((parts[to_mask(values.is_valid())] % 1000).any())
    return getattr(type, "tz", "") is not None and is_finer_than_microseconds(values)


def is_finer_than_microseconds(values: pa.Array) -> bool:
    if getattr(values.type, "unit", None) != "ns":
        return False
    return bool((values.view(pa.int64()).drop_null().to_numpy() % 1000).any())


def _canonical(values: pa.Array, column: Column) -> pa.Array:
    if types.is_dictionary(values.type):
        return _canonical(values.dictionary_decode(), column)
    if isinstance(values.type, pa.UuidType):
        digits = np.frombuffer(values.storage.buffers()[1].hex().lower(), "S32")[values.offset :][: len(values)]
        text = pa.array(digits, mask=to_mask(values.is_null())).cast(TEXT)
        return pc.replace_substring_regex(text, "(.{8})(.{4})(.{4})(.{4})", r"\1-\2-\3-\4-")
    if isinstance(values.type, pa.BaseExtensionType):
        return values.storage
    return pa.nulls(len(values), column.type) if types.is_null(values.type) else values


def _converted(values: pa.Array, column: Column, spelling: Spelling) -> tuple[pa.Array, pa.Array]:
    """Return the values, with NULL for what does not fit, and what was given, with NULL for what was blank."""
    type = column.type
    is_strict = types.is_timestamp(type) and not column.assumes_utc
    changes_zone = is_strict and bool(type.tz) != bool(getattr(values.type, "tz", None))
    if values.type != TEXT and not changes_zone and (direct := _cast_directly(values, type)) is not None:
        return direct, values
    text = values if values.type == TEXT else as_text(values)
    if types.is_binary(type) or (type == TEXT and not column.is_any_number and column.native != "uuid"):
        return text.cast(type), text
    if types.is_nested(type):
        return pa.nulls(len(text), type), text
    if type != TEXT and spelling.reads_plain(text) and (parsed := plain.parse_quickly(text, type)) is not None:
        return parsed, text
    text = plain.trimmed(text)
    if column.native == "uuid":
        return plain.keep(text, _UUID), text
    if column.is_any_number:
        return plain.keep(spelling.respell(text), rf"{plain.NUMBER}|NaN|-?Infinity"), text
    respelled = spelling.respell(text)
    if is_strict:
        respelled = pc.if_else(pc.equal(plain.has_zone(respelled), bool(type.tz)), respelled, pa.scalar(None, TEXT))
    return plain.parse(respelled, type), text


def _cast_directly(values: pa.Array, type: pa.DataType) -> pa.Array | None:
    """Use Arrow's cast between types where it is exact or fails. Everything else goes by way of text."""
    source = values.type
    is_safe = (
        (is_exact_number(source) and is_exact_number(type))
        or (types.is_floating(source) and (type == pa.float64() or types.is_integer(type)))
        or (types.is_timestamp(type) and (types.is_timestamp(source) or types.is_date(source)))
        or (types.is_date(source) and types.is_date(type))
        or (types.is_time(source) and types.is_time(type))
        or types.is_binary(type)
        or (types.is_nested(source) and types.is_nested(type))
    )
    try:
        result = values.cast(type) if is_safe else None
        # A cast between structs drops the fields that the other lacks.
        return None if result is not None and types.is_nested(type) and result.cast(source) != values else result
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
        return None
