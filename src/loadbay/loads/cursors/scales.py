"""The values that a cursor can have, and how far behind them a row may still appear."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import pyarrow as pa
from pyarrow import types

from loadbay.core.errors import DefinitionError
from loadbay.core.types import Column, is_moment

# An int, a date, or a datetime without a zone, which is in UTC if the column has one.
Value = Any
# Before this lie -infinity and zero dates. Every database can spell it.
_EARLIEST = datetime(1000, 1, 1)
_IDS, _TIME = 1000, timedelta(minutes=15)
# A local clock repeats an hour when summer time ends.
_LOCAL_TIME = _TIME + timedelta(hours=1)


@dataclass(frozen=True)
class Scale:
    type: pa.DataType
    lookback: timedelta | int

    @property
    def earliest(self) -> Value | None:
        """Return the lowest value that can move the cursor. Numbers have none."""
        return self.at(_EARLIEST)

    def at(self, moment: datetime) -> Value | None:
        if not is_moment(self.type):
            return None
        return moment.date() if types.is_date(self.type) else moment

    def parse(self, text: str) -> Value:
        if not is_moment(self.type):
            return int(text)
        moment = datetime.fromisoformat(text)
        return self.at(moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment)

    def spell(self, value: Value) -> str:
        """Return it as Arrow's cast to text would."""
        if isinstance(value, datetime):
            return value.isoformat(" ", "microseconds") + ("Z" if self.type.tz else "")
        return str(value)

    def behind(self, value: Value) -> Value | None:
        """Return the lowest value with which a row may still appear, or None if that is any."""
        if isinstance(self.lookback, int):
            return value - self.lookback if value - self.lookback >= self._least else None
        span = self.lookback if isinstance(value, datetime) else timedelta(days=-(-self.lookback // timedelta(days=1)))
        return value - span if value - self.earliest > span else None

    def above(self, value: Value | None) -> Value | None:
        """Return the next value. None stays None."""
        if value is None or isinstance(value, int):
            return None if value is None else value + 1
        return value + (timedelta(microseconds=1) if isinstance(value, datetime) else timedelta(days=1))

    def bound(self, text: str, option: str) -> Value:
        """Read what a user gave for a backfill."""
        try:
            value = self.parse(text)
            if type(value) is date and datetime.fromisoformat(text).time() != datetime.min.time():
                raise ValueError
            if isinstance(value, datetime) and not self.type.tz and datetime.fromisoformat(text).tzinfo:
                raise ValueError
        except (ValueError, OverflowError):
            example = self.spell(self.at(datetime(2026, 1, 31, 8)) or 1000)
            raise DefinitionError(f'{option} must be a value of the cursor, such as {example}, not "{text}".') from None
        return value

    @property
    def _least(self) -> int:
        return int(1 - 10**self.type.precision if types.is_decimal(self.type) else -(2 ** (self.type.bit_width - 1)))


def scale_of(column: Column, lookback: timedelta | int | None) -> Scale:
    type = column.type
    if types.is_integer(type) or (types.is_decimal(type) and type.scale == 0):
        if isinstance(lookback, timedelta):
            raise DefinitionError(f'The cursor "{column.name}" is a number, so `lookback` must be one, such as {_IDS}.')
        return Scale(type, _IDS if lookback is None else lookback)
    if not is_moment(type):
        raise DefinitionError(
            f'The cursor "{column.name}" must be a timestamp, a date or a whole number. '
            "Name another column, or use method: compare."
        )
    if isinstance(lookback, int) and lookback:
        raise DefinitionError(f'The cursor "{column.name}" is a time, so `lookback` must be a duration, such as 15m.')
    default = _TIME if getattr(type, "tz", None) else _LOCAL_TIME
    return Scale(type, default if lookback is None else lookback or timedelta())
