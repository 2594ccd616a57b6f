"""PostgreSQL's types as Arrow's, and back."""

import re

import pyarrow as pa
from pyarrow import types

from loadbay.core.types import MAX_DIGITS, TEXT, TIME, TIMESTAMP, TIMESTAMPTZ, Column

_TYPES = {
    "character varying": TEXT,
    "character": TEXT,
    "text": TEXT,
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "date": pa.date32(),
    "time without time zone": TIME,
    "timestamp without time zone": TIMESTAMP,
    "timestamp with time zone": TIMESTAMPTZ,
    "bytea": pa.binary(),
}
_SQL_TYPES = {type: name for name, type in _TYPES.items()}
_FOREIGN = {"uuid": "uuid", "json": "json"} | dict.fromkeys(("numeric", "hugeint", "uhugeint", "bignum"), "numeric")
_SIZE = re.compile(r"\((\d+)(?:,(\d+))?\)")
# What every server has. Not money, which follows the server's locale, nor the types that name its own objects.
_BUILT_IN = re.compile(
    rf"({'|'.join(_TYPES)}|numeric|uuid|jsonb?|xml|interval[a-z ]*|time with time zone|bit( varying)?|inet|cidr"
    r"|macaddr8?|(int[48]|num|ts|tstz|date)(multi)?range|point|line|lseg|box|path|polygon|circle|tsvector|tsquery"
    r"|oid|pg_lsn)(\[\])?"
)


def column_of(name: str, sql_type: str, nullable: bool, has_default: bool) -> Column:
    """`sql_type` is as `format_type` prints it."""
    size, base = _SIZE.search(sql_type), _SIZE.sub("", sql_type)
    type = _TYPES.get(base)
    if base == "numeric" and size and int(size[2]) <= int(size[1]) <= MAX_DIGITS:
        type = pa.decimal128(int(size[1]), int(size[2]))
    return Column(
        name,
        type or TEXT,
        nullable,
        length=int(size[1]) if size and type == TEXT else None,
        second_digits=int(size[1]) if size and type and types.is_temporal(type) else None,
        holds_nul=False,
        native=None if type else sql_type,
        has_default=has_default,
        altered=rf".*(\.\d{{{size[2]},}}[1-9]|\d[eE]).*" if base == "numeric" and size and not type else None,
    )


def sql_type(column: Column) -> str:
    if types.is_decimal(column.type):
        return f"numeric({column.type.precision},{column.type.scale})"
    return column.native or (f"varchar({column.length})" if column.length else _SQL_TYPES[column.type])


def native_for(native: str, dialect: str) -> str | None:
    """Sizes are left out, so that a source may raise them."""
    if dialect != "postgres":
        return _FOREIGN.get(native.lower())
    base = re.sub(r"\([-\d,]+\)", "", native)
    if not _BUILT_IN.fullmatch(base):
        return None
    # Without a size these two would hold one bit or character.
    return re.sub(r"^interval[a-z ]*", "interval", re.sub(r"^(bit|character)(?! )", r"\1 varying", base))
