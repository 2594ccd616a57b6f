"""What all definitions share: the frozen record, durations, and the base of every kind of load."""

from loadbay.definitions.base import Duration, Record
from loadbay.definitions.schedules import Schedule

__all__ = ["Duration", "Load", "Record"]


class Load(Record):
    kind: str
    schedule: Schedule | None = None
