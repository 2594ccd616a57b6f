"""The type in which all values of a SQLite column travel: the declared one if they keep to it."""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
from pyarrow import types

from loadbay.connectors.sqlite.types import column_of
from loadbay.core.names import quote
from loadbay.core.types import TEXT, TIME, TIMESTAMP, TIMESTAMPTZ, Column, digits

_AT_ONCE = 500
_FRACTION = "({0} = '' OR ({0} GLOB '.[0-9]*' AND length({0}) <= 7 AND ltrim(substr({0}, 2), '0123456789') = ''))"
_MOMENT = "datetime(substr(@, 1, 19), '+0 days') IN (replace(substr(@, 1, 19), 'T', ' '), @ || ' 00:00:00')"
_ZONE_LENGTH = "CASE WHEN @ GLOB '*Z' THEN 1 WHEN @ GLOB '*:*[-+][0-9][0-9]:[0-9][0-9]' THEN 6 ELSE 0 END"
# Conditions on a value, which is @.
_FITS = {
    pa.int64(): "typeof(@) = 'integer'",
    pa.float64(): f"(typeof(@) = 'real' OR @ = 'NaN' OR (typeof(@) = 'integer' AND @ BETWEEN -{2**53} AND {2**53}))",
    pa.binary(): "typeof(@) = 'blob'",
    pa.bool_(): "typeof(@) = 'integer' AND @ IN (0, 1)",
    pa.date32(): "date(@, '+0 days') = @ AND @ >= '0001-01-01'",
    TIME: f"time(substr(@, 1, 8)) = substr(@, 1, 8) AND @ < '24:' AND {_FRACTION.format('substr(@, 9)')}",
    TIMESTAMP: f"{_MOMENT} AND @ >= '0001-' AND {_FRACTION.format('substr(@, 20)')}",
    TIMESTAMPTZ: f"{_MOMENT} AND @ >= '0001-' AND "
    + _FRACTION.format(f"substr(substr(@, 1, length(@) - {_ZONE_LENGTH}), 20)"),
}
_UNDECLARED = (pa.int64(), pa.float64(), pa.binary())


def columns(
    rows: Callable[[str], list[tuple[Any, ...]]], table: str, declared: Sequence[tuple[str, str]]
) -> list[Column]:
    """Look at all columns in one pass over the table. A column without values keeps its declared type."""
    trials = [(name, type) for name, sql_type in declared for type in candidates(sql_type)]
    verdicts: list[int | None] = []
    for start in range(0, len(trials), _AT_ONCE):
        tests = (_all_fit(quote(name), type) for name, type in trials[start : start + _AT_ONCE])
        verdicts += rows(f"SELECT {', '.join(tests)} FROM {table}")[0]
    typed = {name for name, sql_type in declared if sql_type}
    found: dict[str, pa.DataType] = {}
    for (name, type), fits in zip(trials, verdicts, strict=True):
        if fits or (fits is None and name in typed):
            found.setdefault(name, type)
    return [Column(name, found.get(name, TEXT)) for name, _ in declared]


def candidates(declared: str) -> Sequence[pa.DataType]:
    """Return the types to try, in order. Text is what remains."""
    column = column_of("", declared, True, False)
    if not declared:
        return _UNDECLARED
    if column.is_any_number:
        return _UNDECLARED[:2]
    return () if column.type == TEXT else (column.type,)


def _all_fit(name: str, type: pa.DataType) -> str:
    condition = _decimal_fits(*digits(type)) if types.is_decimal(type) else _FITS[type]
    return f"min(CASE WHEN @ IS NULL THEN NULL WHEN {condition} THEN 1 ELSE 0 END)".replace("@", name)


def _decimal_fits(whole: int, scale: int) -> str:
    unsigned = "substr(@, 1 + (@ GLOB '-*'))"
    point = f"instr({unsigned} || '.', '.')"
    text = (
        f"{unsigned} GLOB '[0-9]*' AND {unsigned} NOT GLOB '*[^0-9.]*' AND @ NOT GLOB '*.*.*' "
        f"AND {unsigned} NOT GLOB '0[0-9]*' AND {point} - 1 - ({unsigned} GLOB '0*') <= {whole} "
        f"AND length({unsigned}) - {point} <= {scale}"
    )
    number = f"round(@, {scale}) = @ AND @ > -1e{whole} AND @ < 1e{whole}"
    return f"CASE typeof(@) WHEN 'text' THEN {text} WHEN 'blob' THEN 0 ELSE {number} END"
