"""MySQL's types as Arrow's, and its values to and from text."""

import re

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from pymysql.converters import escape_string

from loadbay.core.types import TEXT, TIMESTAMP, TIMESTAMPTZ, Column, decimal, is_moment, is_number

_UNSIGNED_64 = pa.decimal128(20, 0)
# Signed, and unsigned. A tinyint(1) is no boolean, because it can hold 5.
_INTEGERS = {
    "tinyint": (pa.int16(), pa.int16()),
    "smallint": (pa.int16(), pa.int32()),
    "mediumint": (pa.int32(), pa.int32()),
    "int": (pa.int32(), pa.int64()),
    "bigint": (pa.int64(), _UNSIGNED_64),
}
_SHAPES = "geometry point linestring polygon multipoint multilinestring multipolygon geometrycollection geomcollection"
_TYPES = {
    "year": pa.int16(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "datetime": TIMESTAMP,
    "timestamp": TIMESTAMPTZ,
    **dict.fromkeys(["char", "varchar", "tinytext", "text", "mediumtext", "longtext"], TEXT),
    **dict.fromkeys(["binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector"], pa.binary()),
    **dict.fromkeys(_SHAPES.split(), pa.binary()),
}
_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")


def column_of(name: str, sql_type: str, nullable: bool = True) -> Column:
    """`sql_type` is as `information_schema.columns.column_type` has it. A time is text: it spans ±838 hours."""
    base, sizes = re.split(r"\W", sql_type)[0], [int(size) for size in re.findall(r"\d+", sql_type)]
    type = _TYPES.get(base)
    if base in _INTEGERS:
        type = _INTEGERS[base]["unsigned" in sql_type]
    elif base == "bit":
        type = pa.int64() if sizes[0] < 64 else _UNSIGNED_64
    elif base == "decimal" and (exact := decimal(sizes[0] - sizes[1], sizes[1])) != TEXT:
        type = exact
    # Even a NOT NULL date can be 0000-00-00, which is read as NULL.
    nullable = nullable or (type is not None and is_moment(type))
    return Column(name, type or TEXT, nullable, native=None if type else sql_type)


def selected(expression: str, column: Column) -> str:
    """Return SQL whose result shows all of a value. Left alone, a float shows six digits and a bit field its bytes."""
    if types.is_floating(column.type):
        return f"({expression} * 1e0)"
    # The catalogue's type is gone by now, and these are the types that a bit field can have.
    return f"({expression} + 0)" if column.type in (pa.int64(), _UNSIGNED_64) else expression


def text_of(expression: str, column: Column) -> str:
    if column.type == pa.binary():
        return rf"CONCAT('\\x', LOWER(HEX({expression})))"
    return f"CAST({selected(expression, column)} AS CHAR)"


def literal(text: str, column: Column) -> str:
    if column.type == pa.binary():
        is_hex = re.fullmatch(r"\\x([0-9a-f]{2})*", text)
        return f"X'{text[2:] if is_hex else text.encode().hex()}'"
    # In quotes, a number would be compared as a double.
    if (is_number(column.type) or (column.native or "").startswith("decimal")) and _NUMBER.fullmatch(text):
        return f"CAST({text} AS FLOAT)" if column.type == pa.float32() else text
    if column.type == TIMESTAMPTZ:
        text = re.sub(r"(Z|\+00(:?00)?)$", "", text)
    quoted = f"'{escape_string(text)}'"
    # Compared with a document, a text would count as one JSON string.
    return f"CAST({quoted} AS JSON)" if column.native == "json" else quoted


def parse(values: pa.Array, type: pa.DataType) -> pa.Array:
    """Return the server's texts as values. A date that is in no calendar becomes NULL."""
    if type == pa.binary():
        return values
    texts = values.cast(TEXT)
    if not is_moment(type):
        return texts.cast(type)
    zoneless = TIMESTAMP if type == TIMESTAMPTZ else type
    try:
        return texts.cast(zoneless).cast(type)
    except pa.ArrowInvalid:
        days = pc.utf8_slice_codeunits(texts, 0, 10)
        respelled = pc.strptime(days, "%Y-%m-%d", "s", error_is_null=True).cast(pa.date32()).cast(TEXT)
        return pc.if_else(pc.equal(days, respelled), texts, None).cast(zoneless).cast(type)
