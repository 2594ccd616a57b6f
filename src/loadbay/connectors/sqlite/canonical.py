"""SQLite's SQL for checksums that other engines share. It has no MD5, decimals or times, so Python lends them."""

import hashlib
import re
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from loadbay.connectors.canonical import Canonical, Family

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DECIMAL = re.compile(r"-?\d+(\.\d+)?(e[-+]\d{1,3})?", re.ASCII)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d(:?\d\d)?)?)?", re.ASCII)
# Any column may hold any value. One that is not of the column's type is marked, and equals no other engine's.
_ODD = "typeof({0}) || hex({0})"
_INTEGER = f"CASE typeof({{0}}) WHEN 'integer' THEN CAST({{0}} AS TEXT) ELSE {_ODD} END"
_TEXTS: dict[Family, str] = {
    "integer": _INTEGER,
    "decimal": f"coalesce(_loadbay_decimal({{0}}), {_ODD})",
    "boolean": _INTEGER,
    "moment": f"coalesce(_loadbay_moment({{0}}), {_ODD})",
    "time": f"coalesce(_loadbay_moment('1970-01-01 ' || {{0}}), {_ODD})",
    "text": f"CASE typeof({{0}}) WHEN 'text' THEN _loadbay_md5({{0}}) ELSE {_ODD} END",
    "binary": f"CASE typeof({{0}}) WHEN 'blob' THEN _loadbay_md5({{0}}) ELSE {_ODD} END",
}


class SqliteCanonical(Canonical):
    def __init__(self, session: sqlite3.Connection) -> None:
        for function in (_md5, _number, _decimal, _moment):
            session.create_function(f"_loadbay{function.__name__}", 1, function, deterministic=True)
        session.create_aggregate("_loadbay_total", 1, _Total)  # type: ignore[arg-type]

    def text(self, value: str, family: Family) -> str:
        return _TEXTS[family].format(value)

    def number(self, md5: str) -> str:
        return f"_loadbay_number({md5})"

    def md5(self, text: str) -> str:
        return f"_loadbay_md5({text})"

    def joined(self, texts: Sequence[str]) -> str:
        return " || ',' || ".join(texts)

    def total(self, number: str) -> str:
        return f"_loadbay_total({number})"


class _Total:
    """SQLite's own sum ends at 64 bits."""

    total = 0

    def step(self, number: int) -> None:
        self.total += number

    def finalize(self) -> str:
        return str(self.total)


def _md5(value: str | bytes) -> str:
    return hashlib.md5(value.encode() if isinstance(value, str) else value, usedforsecurity=False).hexdigest()


def _number(md5: str) -> int:
    return int(md5[:15], 16)


def _decimal(value: object) -> str | None:
    if not _DECIMAL.fullmatch(str(value)):
        return None
    text = format(Decimal(str(value)), "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


def _moment(value: object) -> str | None:
    if isinstance(value, str) and _MOMENT.fullmatch(value):
        with suppress(ValueError):
            moment = datetime.fromisoformat(value)
            return str((moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1))
    return None
