"""MySQL's binary form of JSON, as the text that the server makes of it. MariaDB stores the text itself."""

import base64
import struct
from decimal import Decimal
from json.encoder import encode_basestring

import numpy as np

from loadbay.connectors.mysql.binlog.numbers import decimal_texts

_LITERAL, _DOUBLE, _STRING = 4, 11, 12
_LITERALS = ("null", "true", "false")
_NUMBERS = {kind: struct.Struct(f"<{code}") for kind, code in enumerate("hHiIqQd", start=5)}
_DECIMAL, _TIMESTAMP, _DATE, _TIME, _DATETIME, _VARCHAR = 246, 7, 10, 11, 12, 253


def json_text(data: bytes) -> str:
    # A NOT NULL column that was given no value is empty.
    return _value(data, data[0], 1) if data else "null"


def _value(data: bytes, kind: int, at: int) -> str:
    if kind == _STRING:
        return encode_basestring(_counted(data, at).decode())
    if kind < _LITERAL:
        return _container(data, at, is_object=kind < 2, is_large=kind % 2 == 1)
    if kind == _LITERAL:
        return _LITERALS[data[at]]
    if kind in _NUMBERS:
        [number] = _NUMBERS[kind].unpack_from(data, at)
        return _double(number) if kind == _DOUBLE else str(number)
    return _opaque(data[at], _counted(data, at + 1))


def _container(data: bytes, start: int, is_object: bool, is_large: bool) -> str:
    code, width = ("I", 4) if is_large else ("H", 2)
    [count] = struct.unpack_from(f"<{code}", data, start)
    keys_at = start + 2 * width
    entries_at = keys_at + is_object * count * (width + 2)
    places, values = range(entries_at + 1, entries_at + count * (width + 1), width + 1), []
    for at in places:
        # A value that fits stands in the place of its offset.
        is_inline = _LITERAL <= data[at - 1] <= (8 if is_large else 6)
        place = at if is_inline else start + int.from_bytes(data[at : at + width], "little")
        values.append(_value(data, data[at - 1], place))
    if not is_object:
        return f"[{', '.join(values)}]"
    spans = struct.iter_unpack(f"<{code}H", data[keys_at:entries_at])
    keys = (encode_basestring(data[start + at : start + at + size].decode()) for at, size in spans)
    return "{" + ", ".join(f"{key}: {value}" for key, value in zip(keys, values, strict=True)) + "}"


def _counted(data: bytes, at: int) -> bytes:
    size = shift = 0
    while True:
        size, shift, at = size | (data[at] & 0x7F) << shift, shift + 7, at + 1
        if data[at - 1] < 0x80:
            return data[at : at + size]


def _double(number: float) -> str:
    exact = Decimal(repr(number)).normalize()
    point = exact.adjusted() + 1
    if point < -14 or (point > 15 and point >= len(exact.as_tuple().digits)):
        return f"{exact:e}".replace("+", "")
    text = f"{exact:f}"
    return text if "." in text else f"{text}.0"


def _opaque(type: int, data: bytes) -> str:
    """A value of one of SQL's types."""
    if type == _DECIMAL:
        return str(decimal_texts(np.frombuffer(data, np.uint8)[None, 2:], data[0], data[1], np.zeros(1, np.bool_))[0])
    if type == _VARCHAR:
        return encode_basestring(data.decode())
    if type not in (_TIMESTAMP, _DATE, _TIME, _DATETIME):
        return encode_basestring(f"base64:type{type}:{base64.encodebytes(data).decode().rstrip()}")
    signed = int.from_bytes(data, "little", signed=True)
    packed, micros = divmod(abs(signed), 2**24)
    rest = f"{packed >> 6 & 63:02}:{packed & 63:02}.{micros:06}"
    if type == _TIME:
        return f'"{"-" * (signed < 0)}{packed >> 12:02}:{rest}"'
    day = f"{(packed >> 22) // 13:04}-{(packed >> 22) % 13:02}-{packed >> 17 & 31:02}"
    return f'"{day}"' if type == _DATE else f'"{day} {packed >> 12 & 31:02}:{rest}"'
