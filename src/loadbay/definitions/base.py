"""The frozen record that every definition is, and how durations are written."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

_UNITS = {
    "w": timedelta(weeks=1),
    "d": timedelta(days=1),
    "h": timedelta(hours=1),
    "m": timedelta(minutes=1),
    "s": timedelta(seconds=1),
    "ms": timedelta(milliseconds=1),
}
_DURATION = re.compile(r"([0-9]{1,13}) ?(ms|[wdhms])")
# Far enough for any use, and near enough that adding it to today is still a date.
MAX_DURATION = timedelta(days=36500)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True)

    def plain(self) -> dict[str, Any]:
        """Return the keys that were given, as JSON can hold them. `model_validate` makes an equal record of it."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        value = write_duration(value)
    match = _DURATION.fullmatch(value) if isinstance(value, str) else None
    if match is None:
        raise ValueError("Write a whole number and a unit, such as 500ms, 30s, 15m, 2h, 1d or 2w.")
    count, unit = int(match[1]), _UNITS[match[2]]
    if count > MAX_DURATION // unit:
        raise ValueError("A duration can be 100 years at most.")
    return count * unit


def write_duration(duration: timedelta) -> str:
    """Write it in the largest unit that leaves no remainder, to the millisecond."""
    name = next((name for name, unit in _UNITS.items() if duration and not duration % unit), "ms")
    return f"{duration // _UNITS[name]}{name}"


Duration = Annotated[
    timedelta, PlainValidator(parse_duration, json_schema_input_type=str), PlainSerializer(write_duration)
]
