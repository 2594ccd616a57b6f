"""Dates and times from the bytes in which they are stored, as values or as the server spells them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.connectors.mysql.binlog.numbers import Matrix, big_endian, joined, little_endian, padded
from loadbay.connectors.mysql.binlog.table_map import Field
from loadbay.core.changes import Flags, Numbers
from loadbay.core.types import TEXT, TIMESTAMP


def dates(matrix: Matrix, field: Field, nulls: Flags, type: pa.DataType) -> pa.Array:
    """Of a date or a datetime. One that is in no calendar is NULL, unless it is wanted as text."""
    if field.kind == "date":
        packed = little_endian(matrix)
        year, month, day = packed >> 9, packed >> 5 & 15, packed & 31
    else:
        packed, micros = big_endian(matrix[:, :5]) & 2**39 - 1, _micros(big_endian(matrix[:, 5:]), field)
        year, month, day = (packed >> 22) // 13, (packed >> 22) % 13, packed >> 17 & 31
    if type == TEXT:
        texts = joined(padded(year, 4), "-", padded(month, 2), "-", padded(day, 2))
        texts = texts if field.kind == "date" else joined(texts, " ", _clock(packed & 2**17 - 1, micros, field))
        return pc.if_else(pa.array(nulls), None, texts)
    months = (year - 1970) * 12 + month - 1
    first, beyond = (each.astype("M8[M]").astype("M8[D]").astype(np.int64) for each in (months, months + 1))
    days = first + day - 1
    nulls = nulls | (month == 0) | (day == 0) | (days >= beyond)
    if field.kind == "date":
        return pa.array(days.astype(np.int32), type, mask=nulls)
    seconds = ((days * 24 + (packed >> 12 & 31)) * 60 + (packed >> 6 & 63)) * 60 + (packed & 63)
    return pa.array(seconds * 10**6 + micros, type, mask=nulls)


def timestamps(matrix: Matrix, field: Field, nulls: Flags, type: pa.DataType) -> pa.Array:
    """They are stored in UTC, and 0 stands for 0000-00-00."""
    micros = big_endian(matrix[:, :4]) * 10**6 + _micros(big_endian(matrix[:, 4:]), field)
    if type != TEXT:
        return pa.array(micros, type, mask=nulls | (micros == 0))
    texts = pa.array(micros, TIMESTAMP).cast(TEXT)
    texts = pc.if_else(pa.array(micros == 0, mask=nulls), "0000-00-00 00:00:00.000000", texts)
    return pc.utf8_slice_codeunits(texts, 0, 19 + bool(field.scale) + field.scale)


def times(matrix: Matrix, field: Field, nulls: Flags) -> pa.Array:
    signed, fraction_bits = big_endian(matrix) - 2 ** (8 * field.width - 1), 8 * (field.width - 3)
    packed, fraction = np.divmod(np.abs(signed), 2**fraction_bits)
    sign = pc.if_else(pa.array(signed < 0, mask=nulls), "-", "")
    return joined(sign, _clock(packed, _micros(fraction, field), field))


def _micros(fraction: Numbers, field: Field) -> Numbers:
    """Each byte of a fraction holds two digits."""
    return fraction * (10**6, 10**4, 100, 1)[(field.scale + 1) // 2]


def _clock(packed: Numbers, micros: Numbers, field: Field) -> pa.Array:
    texts = joined(padded(packed >> 12, 2), ":", padded(packed >> 6 & 63, 2), ":", padded(packed & 63, 2))
    return joined(texts, ".", padded(micros // 10 ** (6 - field.scale), field.scale)) if field.scale else texts
