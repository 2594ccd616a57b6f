"""When a plan runs: `continuous`, `{every: 5m}`, `{cron: …}`, `{after: …}` or `{after_all: …}`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Self, get_args
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from loadbay.definitions.base import Duration, Record, parse_duration, write_duration
from loadbay.definitions.problems import Mistake, suggest

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)
YEARS = range(1970, 3000)
MAX_RELOAD_TICKS = 1000

_INTERVAL = re.compile(r"([0-9]{1,13}) ?(ms|mo|[wdhms])")
_RHYTHMS = ("continuous", "every", "cron", "after", "after_all")


@dataclass(frozen=True)
class Interval:
    count: int
    # ms, s, m, h, d, w or mo.
    unit: str

    def __str__(self) -> str:
        return f"{self.count}{self.unit}"

    @property
    def counts_days(self) -> bool:
        """A day is one of the calendar, which a clock change makes shorter or longer than 24h."""
        return self.unit in ("d", "w", "mo")

    @property
    def duration(self) -> timedelta:
        """Only the usual length, if it counts days."""
        return parse_duration(f"{30 * self.count}d" if self.unit == "mo" else str(self))


def _interval(value: object) -> Interval:
    if (match := _INTERVAL.fullmatch(str(value))) is None:
        raise ValueError("Write a whole number and a unit, such as 30s, 15m, 2h, 1d, 2w or 1mo.")
    interval = Interval(int(match[1]), match[2])
    if not interval.duration:
        raise ValueError("The interval must be longer than zero. To load files as they come, write continuous.")
    return interval


def _reload_every(value: object) -> timedelta | int:
    with suppress(ValueError):
        every = int(str(value)) if str(value).isdecimal() else parse_duration(value)
        if every and (isinstance(every, timedelta) or every <= MAX_RELOAD_TICKS):
            return every
    raise ValueError(f"Write a number of intervals from 1 to {MAX_RELOAD_TICKS:,}, or a duration such as 4h or 1d.")


def parse_time(value: object) -> datetime:
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(str(value))).year in YEARS:
            return moment
    raise ValueError(f"Write a date and a time, such as 2027-01-04 02:30, in the years {YEARS[0]} to {YEARS[-1]}.")


@cache
def _known_zone(name: str) -> str:
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name).key
    # People often give the city alone.
    zones = {word.lower(): zone for zone in sorted(available_timezones()) for word in (zone.split("/")[-1], zone)}
    nearest = suggest(name, zones).split('"')[1:2]
    advice = f'Did you mean "{zones[nearest[0]]}"?' if nearest else "Write a name such as Europe/Berlin or UTC."
    raise ValueError(f"There is no such time zone. {advice}")


@lru_cache(maxsize=4096)
def _firing_cron(text: str) -> str:
    from cronsim import CronSim, CronSimError

    if len(text.split()) != 5 or len(text) > 500:
        raise ValueError(
            'Write five fields in up to 500 characters: minute, hour, day, month and weekday, as in "30 2 * * 1-5". '
            "For seconds, write {every: 30s}."
        )
    try:
        # It looks 50 years ahead, and the calendar repeats after 28.
        fires = next(CronSim(text, datetime.fromisoformat("2001-01-01")), None)
    except CronSimError as error:
        raise ValueError(
            f"{error}. The fields are minute (0-59), hour (0-23), day (1-31), month (1-12) and weekday (0-7). "
            "It never fires on a day that its months lack."
        ) from None
    if fires is None:
        raise ValueError("It never fires: no date has this day, month and weekday.")
    return " ".join(text.split())


def _listed(value: object) -> object:
    if value == []:
        raise ValueError("The list is empty. Fill it, or leave the key out.")
    return [value] if isinstance(value, str) else value


Every = Annotated[Interval, PlainValidator(_interval, json_schema_input_type=str), PlainSerializer(str)]
Start = Annotated[datetime, PlainValidator(parse_time, json_schema_input_type=str), PlainSerializer(datetime.isoformat)]
ReloadEvery = Annotated[
    timedelta | int,
    PlainValidator(_reload_every, json_schema_input_type=str | int),
    PlainSerializer(lambda value: value if isinstance(value, int) else write_duration(value)),
]
Cron = Annotated[str, AfterValidator(_firing_cron)]
Zone = Annotated[str, AfterValidator(_known_zone)]
Names = Annotated[list[str], BeforeValidator(_listed)]


class Schedule(Record):
    continuous: bool = False
    every: Every | None = None
    # In `timezone`, unless it has an offset.
    start: Start | None = None
    timezone: Zone = "UTC"
    weekdays: Annotated[list[Weekday], BeforeValidator(_listed)] = Field(default_factory=list)
    day: Annotated[int, Field(ge=1, le=31)] | None = None
    cron: Cron | None = None
    # Loads or plans.
    after: Names = Field(default_factory=list)
    after_all: Names = Field(default_factory=list)
    # For the tables of a cdc load that have no log: a number of ticks, or a duration.
    reload_every: ReloadEvery | None = None
    retry: Duration | None = None
    missed: Literal["asap", "skip"] = "asap"
    enabled: bool = True

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, value: object) -> object:
        if value == "continuous":
            return {"continuous": True}
        if isinstance(value, str):
            advice = suggest(value, ["continuous"])
            raise ValueError(f'Write continuous, an interval as {{every: 5m}}, or {{cron: "30 2 * * *"}}.{advice}')
        return value

    @model_validator(mode="after")
    def _has_one_rhythm(self) -> Self:
        given = [key for key in _RHYTHMS if getattr(self, key)]
        if not given:
            raise ValueError("A schedule is either continuous or has every, cron, after or after_all: {every: 5m}.")
        if len(given) > 1:
            raise ValueError(f"Give either {given[0]} or {given[1]}. For two rhythms, make two plans.")
        return self

    @model_validator(mode="after")
    def _keys_fit_the_rhythm(self) -> Self:
        unit = self.every.unit if self.every else None
        if not (self.every or self.cron):
            for key, unset in (("start", None), ("timezone", "UTC"), ("missed", "asap")):
                if getattr(self, key) != unset:
                    raise Mistake((key,), "It is only for a schedule with every or cron.")
        if self.weekdays and unit != "w" and self.every != Interval(1, "d"):
            raise Mistake(("weekdays",), 'It needs every: 1d or weeks. Otherwise use a cron, as in "0 * * * 1-5".')
        if self.day and unit != "mo":
            raise Mistake(("day",), "It needs an interval in months, as in {every: 1mo, day: 15}.")
        if isinstance(self.reload_every, int) and not (self.every or self.cron):
            raise Mistake(("reload_every",), "This schedule has no interval to multiply. Give a duration, such as 15m.")
        if self.retry is not None and not self.retry:
            raise Mistake(("retry",), "It must be more than 0. For no retries, leave it out.")
        return self


def input_mistakes(
    schedules: Mapping[str, Schedule | None], members: Mapping[str, Iterable[str]]
) -> Iterator[tuple[str, Mistake]]:
    """Find each `after` that would never fire or never stop. `schedules` has every load and plan, by name."""
    inputs = {name: each.after or each.after_all for name, each in schedules.items() if each}
    keys = {name: ("schedule", "after" if each.after else "after_all") for name, each in schedules.items() if each}
    for name, names in inputs.items():
        for place, other in enumerate(names):
            if other not in schedules:
                problem = f'There is no load or plan named "{other}".{suggest(other, schedules)}'
                yield name, Mistake((*keys[name], place), problem)
    causes = TopologicalSorter(inputs)
    # A plan's run is a success of each of its loads too.
    for plan, loads in members.items():
        for load in loads:
            causes.add(load, plan)
    try:
        causes.prepare()
    except CycleError as error:
        circle = error.args[1]
        problem = f"These would start each other without end: {' -> '.join(circle)}. Take one out."
        first = next(name for name in circle if inputs.get(name))
        yield first, Mistake(keys[first], problem)
