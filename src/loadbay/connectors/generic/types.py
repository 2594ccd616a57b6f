"""The types that SQLAlchemy's inspector reports as Arrow's, and a driver's values as arrays."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from loadbay.core.types import TEXT, TIMESTAMP, TIMESTAMPTZ, Column, decimal

_TYPES: dict[type[Any], pa.DataType] = {
    sa.Boolean: pa.bool_(),
    sa.Float: pa.float64(),
    sa.Date: pa.date32(),
    sa.String: TEXT,
    **dict.fromkeys([sa.LargeBinary, sa.BINARY, sa.VARBINARY], pa.binary()),
}


def column_of(name: str, sql_type: Any, nullable: bool) -> Column:
    """Whatever has no sure counterpart travels as the database's own text."""
    arrow = next((arrow for kind, arrow in _TYPES.items() if isinstance(sql_type, kind)), None)
    own_name = type(sql_type).__name__.lower()
    if isinstance(sql_type, sa.Integer):
        is_huge = isinstance(sql_type, sa.BigInteger) and getattr(sql_type, "unsigned", False)
        arrow = pa.decimal128(20, 0) if is_huge else pa.int64()
    elif isinstance(sql_type, sa.DateTime):
        arrow = TIMESTAMPTZ if sql_type.timezone else TIMESTAMP
    elif isinstance(sql_type, sa.Numeric) and arrow is None:
        precision, scale = sql_type.precision or 0, sql_type.scale or 0
        if precision and 0 <= scale <= precision and (exact := decimal(precision - scale, scale)) != TEXT:
            arrow = exact
    elif own_name.endswith("blob") or (own_name == "bit" and not hasattr(sql_type, "varying")):
        arrow = pa.binary()
    return Column(name, arrow or TEXT, nullable, native=None if arrow else own_name)


def array_of(values: Sequence[object], type: pa.DataType) -> pa.Array:
    """Raises unless each value fits exactly. Given the type at once, Arrow would cut 2.6 to 2 and make 5 true."""
    if pa.types.is_decimal(type):
        with suppress(pa.ArrowTypeError):  # SQLite keeps decimals as floats.
            return pa.array(values, type)
    found = pa.array(values)
    if found.type == type or pa.types.is_null(found.type):
        return found.cast(type)
    if pa.types.is_timestamp(found.type) and type == TIMESTAMPTZ:
        return found.cast(type)
    return found.cast(TEXT).cast(type)
