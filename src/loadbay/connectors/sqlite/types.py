"""SQLite keeps what it is given, so a column's declared name is all that says what it holds."""

import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from loadbay.connectors import moments
from loadbay.core.types import BY_NAME, MAX_DIGITS, TEXT, TIMESTAMP, Column, type_name

# A column that is not declared as text turns a decimal into a double, which keeps this many digits.
_DOUBLE_DIGITS = 15
_BY_WORD = {"INT": pa.int64(), "CHAR": TEXT, "CLOB": TEXT, "TEXT": TEXT, "BLOB": pa.binary(), "BOOL": pa.bool_()}
_BY_WORD |= {"REAL": pa.float64(), "FLOA": pa.float64(), "DOUB": pa.float64(), "DATETIME": TIMESTAMP}
_DECIMAL = re.compile(r"(DECIMAL_TEXT|DECIMAL|NUMERIC)\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)")
# What such a column changes: numbers with more digits, and where it is meant for text, their spelling too.
_ROUNDED = rf".*([1-9](\.?\d){{{_DOUBLE_DIGITS - 1},}}\.?[1-9]|[eE][-+]?\d{{3}}).*"
_RESPELLED = r"\s*([-+]?(0\d+|\d{19,}|\d+\.\d*|\.\d+|[\d.]+[eE][-+]?\d+)|\+\d+|\s-?\d+|-?\d+\s)\s*"


def column_of(name: str, declared: str, nullable: bool, has_default: bool) -> Column:
    declared = declared.upper()
    column = Column(name, TEXT, nullable, has_default=has_default)
    if declared in ("NUMERIC", "DECIMAL"):
        return replace(column, native="numeric", altered=_ROUNDED)
    if decimal := _DECIMAL.fullmatch(declared):
        most = MAX_DIGITS if decimal[1] == "DECIMAL_TEXT" else _DOUBLE_DIGITS
        scale = min(int(decimal[3] or 0), most)
        return replace(column, type=pa.decimal128(max(min(int(decimal[2]), most), scale, 1), scale))
    by_word = (type for word, type in _BY_WORD.items() if word in declared)
    type = next(by_word, None) or BY_NAME.get(declared.lower())
    return replace(column, type=type) if type else replace(column, altered=_RESPELLED if declared else None)


def affinity(declared: str) -> str:
    """Return the type that decides how values are stored, as CREATE TABLE AS spells it."""
    rules = (("INT", "INT"), ("CHAR|CLOB|TEXT", "TEXT"), ("BLOB|^$", ""), ("REAL|FLOA|DOUB", "REAL"))
    return next((name for words, name in rules if re.search(words, declared.upper())), "NUM")


def sql_type(column: Column) -> str:
    if types.is_decimal(column.type):
        # "TEXT" in the name makes SQLite keep the digits as they are.
        return f"DECIMAL_TEXT({column.type.precision},{column.type.scale})"
    return "BLOB" if types.is_binary(column.type) else (column.native or type_name(column.type)).upper()


def storable(values: pa.Array) -> list[object]:
    """Return integers, doubles, text or bytes. Times are text as SQLite's own functions write it."""
    if types.is_decimal(values.type):
        values = _decimal_text(values)
    elif types.is_temporal(values.type):
        values = pc.replace_substring(moments.as_text(values), ".000000", "")
    stored: list[object] = values.to_pylist()
    if types.is_floating(values.type):
        # SQLite would store NULL.
        for place in pc.indices_nonzero(pc.is_nan(values)).to_pylist():
            stored[place] = "NaN"
    return stored


def _decimal_text(values: pa.Array) -> pa.Array:
    """Arrow prints a small decimal with an exponent, so the point is put into its digits here."""
    scale = values.type.scale
    digits = values.view(pa.decimal128(MAX_DIGITS, 0)).cast(TEXT)
    if not scale:
        return digits
    padded = pc.utf8_lpad(pc.utf8_ltrim(digits, "-"), scale + 1, "0")
    sign = pc.if_else(pc.starts_with(digits, "-"), "-", "")
    return pc.binary_join_element_wise(sign, pc.binary_replace_slice(padded, -scale, -scale, "."), "")
