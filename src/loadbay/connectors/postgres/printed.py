"""Values as the server prints them, turned into those that a query of the same column gives."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from loadbay.connectors.moments import infinity
from loadbay.connectors.source import NeedsText
from loadbay.core.buffers import text_buffers
from loadbay.core.types import TEXT, TIME, TIMESTAMP, Column, is_moment

_DAY = 86_400_000_000
_UNUSUAL = r"infinity|BC$|^\d{5}"
_MOMENT = re.compile(r"(\d+)(-\d\d-\d\d)(?: ([\d:.]+))?(?:\+00)?( BC)?")


def values_of(texts: pa.Array, column: Column, base_type: str) -> pa.Array:
    """`base_type` is the name in `pg_type` of the column's type, or of what its domain rests on."""
    type = column.type
    if type == TEXT:
        return _as_cast(texts, base_type)
    if types.is_boolean(type):
        return pc.equal(texts, "t")
    if types.is_binary(type):
        return _from_hex(texts)
    if type == TIME:
        stamps = pc.binary_join_element_wise("1970-01-01 ", texts, "")
        return pc.replace_substring(stamps, "01 24:", "02 00:").cast(TIMESTAMP).view(TIME)
    try:
        return texts.cast(type)
    except pa.ArrowInvalid as error:
        if not is_moment(type):
            raise NeedsText(column.name, "it holds NaN") from error
    return _with_unusual_moments(texts, column)


def _as_cast(texts: pa.Array, base_type: str) -> pa.Array:
    """These types' casts to text are not what they print."""
    if base_type == "bpchar":
        return pc.ascii_rtrim(texts, " ")
    if base_type == "bool":
        return pc.if_else(pc.equal(texts, "t"), "true", "false")
    if base_type == "inet":
        whole = pc.if_else(pc.match_substring(texts, ":"), "/128", "/32")
        return pc.if_else(pc.match_substring(texts, "/"), texts, pc.binary_join_element_wise(texts, whole, ""))
    return texts


def _from_hex(texts: pa.Array) -> pa.Array:
    starts, digits = text_buffers(pc.binary_slice(texts.view(pa.binary()), 2, 2**31 - 1))
    buffers = [None, pa.py_buffer(starts // 2), pa.py_buffer(bytes.fromhex(digits.tobytes().decode()))]
    values = pa.Array.from_buffers(pa.binary(), len(texts), buffers)
    return pc.if_else(texts.is_valid(), values, pa.scalar(None, pa.binary()))


def _with_unusual_moments(texts: pa.Array, column: Column) -> pa.Array:
    unusual = pc.match_substring_regex(texts, _UNUSUAL).fill_null(False)
    spellings = texts.filter(unusual).dictionary_encode()
    counts = [_count(text, column) for text in spellings.dictionary.to_pylist()]
    found = pa.array(counts, f"int{column.type.bit_width}").take(spellings.indices).view(column.type)
    return pc.replace_with_mask(pc.if_else(unusual, pa.scalar(None, TEXT), texts).cast(column.type), unusual, found)


def _count(text: str, column: Column) -> int:
    most = infinity(column.type)
    if not (parts := _MOMENT.fullmatch(text)):
        return {"infinity": most, "-infinity": -most}[text]
    year, day, time, is_bc = parts.groups()
    days = int(np.datetime64(f"{1 - int(year) if is_bc else int(year):04}{day}").astype(np.int64))
    count = days * _DAY + int(np.datetime64(f"1970-01-01T{time}", "us").astype(np.int64)) if time else days
    if count >= most:
        raise NeedsText(column.name, "it holds a time past the year 294246")
    return count
