"""Columns, the types of their values, and which type holds two others."""

from dataclasses import dataclass

import pyarrow as pa
from pyarrow import types

MAX_DIGITS = 38
TEXT = pa.string()
TIMESTAMP = pa.timestamp("us")
TIMESTAMPTZ = pa.timestamp("us", "UTC")
TIME = pa.time64("us")

# The types that users name, and that every target has.
BY_NAME = {
    "text": TEXT,
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "time": TIME,
    "timestamp": TIMESTAMP,
    "timestamptz": TIMESTAMPTZ,
    "binary": pa.binary(),
}
_NAMES = {type: name for name, type in BY_NAME.items()}
_WIDER = {
    pa.int8(): pa.int16(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
}


@dataclass(frozen=True)
class Column:
    """A column of a table, with all that a value must satisfy to arrive unchanged."""

    name: str
    type: pa.DataType
    nullable: bool = True
    # The most characters of a text.
    length: int | None = None
    # The digits of a second that are kept, where the type's unit has more.
    second_digits: int | None = None
    holds_nul: bool = True
    # The database's name for a type that Arrow lacks. Its values travel as text, and the database reads them.
    native: str | None = None
    # Whether the database fills the column when a write leaves it out.
    has_default: bool = False
    # A pattern of the texts that the database would round or respell without a word.
    altered: str | None = None
    # Whether a time with a zone may go into a column without one, and the other way round, by way of UTC.
    assumes_utc: bool = True

    @property
    def is_any_number(self) -> bool:
        """Whether it holds decimals of any size, which travel as text."""
        return self.native == "numeric"


def type_name(type: pa.DataType) -> str:
    if types.is_decimal(type):
        return f"decimal({type.precision},{type.scale})"
    return _NAMES.get(type, str(type))


def is_exact_number(type: pa.DataType) -> bool:
    return bool(types.is_integer(type) or types.is_decimal(type))


def is_number(type: pa.DataType) -> bool:
    return is_exact_number(type) or types.is_floating(type)


def is_moment(type: pa.DataType) -> bool:
    return bool(types.is_date(type) or types.is_timestamp(type))


def digits(type: pa.DataType) -> tuple[int, int]:
    """Return how many digits an exact number has before and after the point."""
    if types.is_decimal(type):
        return type.precision - type.scale, type.scale
    return len(str(2 ** (type.bit_width - types.is_signed_integer(type)))), 0


def decimal(whole: int, scale: int) -> pa.DataType:
    """Return the type of numbers with these digits, which is text when there are too many."""
    return pa.decimal128(max(whole + scale, 1), scale) if whole + scale <= MAX_DIGITS else TEXT


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """Return the narrowest type that holds every value of both exactly. Text holds everything."""
    if first == second or types.is_null(second):
        return first
    if types.is_null(first):
        return second
    if types.is_signed_integer(first) and types.is_signed_integer(second):
        return max(first, second, key=lambda type: type.bit_width)
    if is_exact_number(first) and is_exact_number(second):
        whole, scale = map(max, digits(first), digits(second))
        if scale == 0 and pa.int64() in (first, second) and min(digits(first)[0], digits(second)[0]) < whole == 19:
            return pa.int64()
        return decimal(whole, scale)
    if types.is_floating(first) and types.is_floating(second):
        return pa.float64()
    if {first, second} == {pa.date32(), TIMESTAMP}:
        return TIMESTAMP
    return TEXT


def portable_type(type: pa.DataType) -> pa.DataType:
    """Return the type in which values of any Arrow type are kept: one of `BY_NAME`, a decimal, or a nested type."""
    if types.is_dictionary(type):
        return portable_type(type.value_type)
    if type in _WIDER:
        return _WIDER[type]
    if types.is_decimal(type):
        return decimal(type.precision - type.scale, max(type.scale, 0))
    if types.is_timestamp(type):
        return TIMESTAMPTZ if type.tz else TIMESTAMP
    if types.is_date(type):
        return pa.date32()
    if types.is_time(type):
        return TIME
    if types.is_large_binary(type) or types.is_fixed_size_binary(type) or types.is_binary_view(type):
        return pa.binary()
    return type if type in _NAMES or types.is_null(type) or types.is_nested(type) else TEXT
