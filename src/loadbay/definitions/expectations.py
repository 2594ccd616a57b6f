"""By when a load must have delivered: `{cron: …}` or `{within: 15m}`; and how far it may be behind a log."""

import re
from typing import Annotated, Self

from pydantic import PlainSerializer, PlainValidator, model_validator

from loadbay.definitions.base import Duration, Record
from loadbay.definitions.problems import Mistake
from loadbay.definitions.schedules import Cron, Zone

# As PostgreSQL counts them.
_UNITS = {"TB": 1 << 40, "GB": 1 << 30, "MB": 1 << 20, "kB": 1 << 10, "B": 1}
_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,3})?) ?(?:([kmgt])i?)?b?", re.IGNORECASE)


def _size(value: object) -> int:
    if (match := _SIZE.fullmatch(str(value))) is None:
        raise ValueError("Write a size, such as 500MB or 10GB.")
    return int(float(match[1]) * (1 << 10 * " kmgt".index((match[2] or " ").lower())))


def write_size(size: int) -> str:
    name = next((name for name, unit in _UNITS.items() if size >= unit), "B")
    return f"{size / _UNITS[name]:.1f}".removesuffix(".0") + f" {name}"


Size = Annotated[int, PlainValidator(_size, json_schema_input_type=str | int), PlainSerializer(int)]


class Expectation(Record):
    cron: Cron | None = None
    timezone: Zone = "UTC"
    within: Duration | None = None
    # These two are for a load that follows a log.
    lag: Duration | None = None
    retained: Size | None = None

    @property
    def is_of_log(self) -> bool:
        return self.lag is not None or self.retained is not None

    @model_validator(mode="after")
    def _has_one_deadline(self) -> Self:
        if (self.cron is None) == (self.within is None) and (self.cron or not self.is_of_log):
            raise ValueError('Give either deadlines, as in {cron: "0 7 * * 1-5"}, or a longest gap: {within: 15m}.')
        for key in ("within", "lag", "retained"):
            if getattr(self, key) is not None and not getattr(self, key):
                raise Mistake((key,), "It must be more than 0.")
        if not self.cron and self.timezone != "UTC":
            raise Mistake(("timezone",), "It is only for cron.")
        return self
