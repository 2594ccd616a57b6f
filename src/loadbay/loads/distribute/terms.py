"""A checked piece of a user's expression, and the types that casts and operators give."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
from pyarrow import types
from sqlglot import exp

from loadbay.core.errors import DefinitionError
from loadbay.core.types import (
    MAX_DIGITS,
    TEXT,
    TIMESTAMP,
    TIMESTAMPTZ,
    common_type,
    decimal,
    digits,
    is_exact_number,
    is_number,
)
from loadbay.loads.distribute.values import shown

BOOLEAN, WHOLE, DOUBLE = pa.bool_(), pa.int64(), pa.float64()
_NUMBER = re.compile(r"([0-9]{1,38})(?:\.([0-9]{0,38}))?([eE][-+]?[0-9]{1,3})?")
# By sqlglot's names. Every whole number is a bigint and every float a double, as in Vertica.
_CASTS = {
    **dict.fromkeys(("TEXT", "VARCHAR", "CHAR"), TEXT),
    **dict.fromkeys(("TINYINT", "SMALLINT", "INT", "BIGINT"), WHOLE),
    **dict.fromkeys(("FLOAT", "DOUBLE"), DOUBLE),
    **dict.fromkeys(("TIMESTAMP", "DATETIME"), TIMESTAMP),
    "BOOLEAN": BOOLEAN,
    "DATE": pa.date32(),
    "TIMESTAMPTZ": TIMESTAMPTZ,
}
# Vertica's, for a NUMERIC without sizes.
_ANY_DECIMAL = (37, 15)


@dataclass(frozen=True)
class Term:
    # Whole in itself: no operator beside it can take a part of it.
    sql: str
    # One that holds all its values, or None if that cannot be told.
    type: pa.DataType | None


def number(text: str) -> Term:
    if not (match := _NUMBER.fullmatch(text)):
        raise DefinitionError(f"{shown(text)} is not a number of at most {MAX_DIGITS} digits.")
    if match[3]:
        return Term(text, DOUBLE)
    is_whole = match[2] is None and int(text) < 2**63
    return Term(text, WHOLE if is_whole else _exact(len(match[1]), len(match[2] or "")))


def cast_type(to: exp.Expr) -> tuple[pa.DataType, int | None]:
    """Return the type, and the most characters if it is a text with a length."""
    name = getattr(to.this, "name", "")
    sizes = [int(size.name) if re.fullmatch("[0-9]{1,8}", size.name) else -1 for size in to.expressions]
    if name == "DECIMAL" and len(sizes) <= 2:
        precision, scale = (*sizes, 0)[:2] if sizes else _ANY_DECIMAL
        if 0 <= scale <= precision <= MAX_DIGITS and precision:
            return pa.decimal128(precision, scale), None
    elif name in _CASTS and not sizes:
        return _CASTS[name], None
    elif _CASTS.get(name) == TEXT and len(sizes) == 1 and sizes[0] > 0:
        return TEXT, sizes[0]
    raise DefinitionError(
        f"A cast to {shown(to.sql())} is not allowed. The types are VARCHAR, VARCHAR(n), INTEGER, FLOAT, "
        f"NUMERIC(p, s) with up to {MAX_DIGITS} digits, BOOLEAN, DATE, TIMESTAMP and TIMESTAMPTZ."
    )


def either(terms: Sequence[Term]) -> pa.DataType | None:
    """Return the type of a value that may be any of these."""
    known = [term.type for term in terms if term.type is None or not types.is_null(term.type)]
    if None in known or not known:
        return None
    if all(map(is_number, known)) and any(map(types.is_floating, known)):
        return DOUBLE
    common = reduce(common_type, known)
    return common if common != TEXT or set(known) == {TEXT} else None


def calculated(operator: str, left: Term, right: Term) -> pa.DataType | None:
    """Return the type that holds every sum, difference, product or remainder exactly."""
    sides = (left.type, right.type)
    if not all(side is not None and is_number(side) for side in sides):
        return None
    if not all(map(is_exact_number, sides)):
        return DOUBLE
    if all(map(types.is_integer, sides)):
        return WHOLE
    wholes, scales = zip(*map(digits, sides), strict=True)
    whole, scale = (sum(wholes), sum(scales)) if operator == "*" else (max(wholes) + 1, max(scales))
    # A value with more whole digits than fit fails when it is read. It is never rounded.
    return _exact(min(whole, MAX_DIGITS - scale), scale) if scale < MAX_DIGITS else None


def _exact(whole: int, scale: int) -> pa.DataType | None:
    return decimal(whole, scale) if whole + scale <= MAX_DIGITS else None
