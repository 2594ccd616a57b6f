"""The instants at which a schedule is due, and the schedule in plain words.

`anchor` is when the schedule was first seen, and counts only where there is no `start`. An interval of hours or less
has its first tick at the anchor itself. One of days or more has it at the first fitting midnight from then on.
"""

import calendar
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import count
from zoneinfo import ZoneInfo

from loadbay.definitions.base import write_duration
from loadbay.definitions.schedules import WEEKDAYS, Interval, Schedule

_DAY = timedelta(days=1)
_SECOND = timedelta(seconds=1)
_UNITS = {"ms": "millisecond", "s": "second", "m": "minute", "h": "hour", "d": "day", "w": "week", "mo": "month"}


def is_calendar(schedule: Schedule) -> bool:
    """Whether the clock makes it due, and not files or other runs."""
    return schedule.every is not None or schedule.cron is not None


def next_after(schedule: Schedule, moment: datetime, anchor: datetime) -> datetime | None:
    """Return the first tick strictly after `moment`, in UTC."""
    if schedule.every and not schedule.every.counts_days:
        origin = _start(schedule) or anchor.astimezone(UTC)
        step = schedule.every.duration
        return origin + step * max(0, (moment - origin) // step + 1)
    return next((base + ticks[0] * _SECOND for base, ticks in _days_after(schedule, moment, anchor)), None)


def ticks_between(
    schedule: Schedule, after: datetime, until: datetime, anchor: datetime, limit: int | None = None
) -> tuple[int, datetime | None, datetime | None]:
    """Return how many ticks lie after `after` and up to `until` inclusive, with the first and the last of them.

    The count stops at `limit`, but the last tick is the true last one. The work grows with days, not with ticks.
    """
    first = next_after(schedule, after, anchor)
    if first is None or first > until:
        return 0, None, None
    total, last = 0, first
    if schedule.every and not schedule.every.counts_days:
        total = (until - first) // schedule.every.duration + 1
        last = first + schedule.every.duration * (total - 1)
    else:
        for base, ticks in _days_after(schedule, after, anchor):
            if not (due := bisect_right(ticks, (until - base) / _SECOND)):
                break
            total, last = total + due, base + ticks[due - 1] * _SECOND
    return total if limit is None else min(total, limit), first, last


def instant_of(moment: datetime, zone: ZoneInfo) -> datetime:
    """Place a time without an offset in the zone: the first of two, or the end of the gap if the clock skips it."""
    if moment.tzinfo:
        return moment.astimezone(UTC)
    first, second = _readings(moment, zone)
    if first <= second:
        return first
    seconds = range((first - second) // _SECOND)
    offset = first.astimezone(zone).utcoffset()
    jump = bisect_left(seconds, True, key=lambda n: (second + n * _SECOND).astimezone(zone).utcoffset() == offset)
    return second + jump * _SECOND


def _readings(wall: datetime, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """Equal for most times, in order for one that comes twice, and reversed for one that is skipped."""
    return wall.replace(tzinfo=zone, fold=0).astimezone(UTC), wall.replace(tzinfo=zone, fold=1).astimezone(UTC)


def _start(schedule: Schedule) -> datetime | None:
    return instant_of(schedule.start, ZoneInfo(schedule.timezone)) if schedule.start else None


def _wall_start(schedule: Schedule) -> datetime | None:
    start = schedule.start
    return start.astimezone(ZoneInfo(schedule.timezone)) if start and start.tzinfo else start


def _days_after(schedule: Schedule, moment: datetime, anchor: datetime) -> Iterator[tuple[datetime, Sequence[int]]]:
    """Yield the ticks after `moment` a day at a time, as an instant and the seconds from it."""
    zone = ZoneInfo(schedule.timezone)
    if start := _start(schedule):
        moment = max(moment, start.replace(microsecond=0) - _SECOND)
    since = moment.astimezone(zone).date()
    if schedule.cron:
        days, (times, is_spaced) = _cron_days(schedule.cron, since), _cron_times(schedule.cron)
    elif schedule.every:
        at = _wall_start(schedule) or time()
        days = _interval_days(schedule, schedule.every, since, anchor)
        times, is_spaced = (at.hour * 3600 + at.minute * 60 + at.second,), False
    else:
        return
    for day in days:
        base, ticks = _ticks_on(day, times, is_spaced, zone)
        if ticks := ticks[bisect_right(ticks, (moment - base) / _SECOND) :]:
            yield base, ticks
            # A time that the clock skips late in the evening can land on the next day's first tick.
            moment = base + ticks[-1] * _SECOND


def _ticks_on(day: date, times: Sequence[int], is_spaced: bool, zone: ZoneInfo) -> tuple[datetime, Sequence[int]]:
    midnight = datetime.combine(day, time())
    base = midnight.replace(tzinfo=zone).astimezone(UTC)
    if zone.utcoffset(midnight) == zone.utcoffset((midnight + _DAY).replace(fold=1)):
        return base, times
    instants: set[datetime] = set()
    for wall in (midnight + seconds * _SECOND for seconds in times):
        if not is_spaced:
            instants.add(instant_of(wall, zone))
        elif (both := _readings(wall, zone))[0] <= both[1]:
            instants.update(both)
    return base, sorted((instant - base) // _SECOND for instant in instants)


@lru_cache(maxsize=1024)
def _cron_times(cron: str) -> tuple[Sequence[int], bool]:
    """Return its seconds of the day, and whether they are an interval that goes on through a clock change."""
    from cronsim import CronSim

    fields = CronSim(cron, datetime.min.replace(tzinfo=UTC))
    times = sorted(hour * 3600 + minute * 60 for hour in fields.hours for minute in fields.minutes)
    return times, len(fields.hours) == 24 or cron.startswith("*") or "/" in cron.split()[0]


def _cron_days(cron: str, since: date) -> Iterator[date]:
    from cronsim import CronSim

    midnights = CronSim(" ".join(["0", "0", *cron.split()[2:]]), datetime.combine(since, time()) - _SECOND)
    return (midnight.date() for midnight in midnights)


def _interval_days(schedule: Schedule, every: Interval, since: date, anchor: datetime) -> Iterator[date]:
    if start := _wall_start(schedule):
        origin = _period(start.date(), every.unit)
    else:
        first = (anchor - timedelta.resolution).astimezone(ZoneInfo(schedule.timezone)).date() + _DAY
        origin = _period(first, every.unit)
        origin += all(day < first for day in _days_of(origin, every.unit, schedule))
    current = _period(since, every.unit)
    for period in count(current + (origin - current) % every.count, every.count):
        yield from _days_of(period, every.unit, schedule)


def _period(day: date, unit: str) -> int:
    """Number the days, the months, or the weeks, which begin on Monday."""
    return {"d": day.toordinal(), "w": (day.toordinal() - 1) // 7, "mo": day.year * 12 + day.month - 1}[unit]


def _days_of(period: int, unit: str, schedule: Schedule) -> list[date]:
    if unit == "mo":
        year, month = period // 12, period % 12 + 1
        return [date(year, month, min(_day_of_month(schedule), calendar.monthrange(year, month)[1]))]
    if unit == "w":
        return [date.fromordinal(period * 7 + 1 + weekday) for weekday in _weekdays(schedule)]
    day = date.fromordinal(period)
    return [day] if not schedule.weekdays or WEEKDAYS[day.weekday()] in schedule.weekdays else []


def _day_of_month(schedule: Schedule) -> int:
    return schedule.day or (_wall_start(schedule) or date.min).day


def _weekdays(schedule: Schedule) -> list[int]:
    return sorted({WEEKDAYS.index(name) for name in schedule.weekdays}) or [
        (_wall_start(schedule) or date.min).weekday()
    ]


def describe(schedule: Schedule) -> str:
    """Say when it is due. Whether it is switched on is not part of that."""
    if not (reload := schedule.reload_every):
        return _rhythm_words(schedule)
    if isinstance(reload, timedelta):
        written = write_duration(reload)
        unit = written.lstrip("0123456789")
        words = _every(int(written.removesuffix(unit)), _UNITS[unit])
    elif schedule.every and not schedule.weekdays:
        words = _every(reload * schedule.every.count, _UNITS[schedule.every.unit])
    else:
        words = _every(reload, "run")
    return f"{_rhythm_words(schedule)}; tables without CDC are reloaded {words}"


def _every(count: int, unit: str) -> str:
    return f"every {unit}" if count == 1 else f"every {count} {unit}s"


def _rhythm_words(schedule: Schedule) -> str:
    if inputs := schedule.after or schedule.after_all:
        return f"after {(' or ' if schedule.after else ' and ').join(inputs)}"
    every, start = schedule.every, _wall_start(schedule)
    if schedule.cron:
        words = _cron_words(schedule.cron)
    elif every:
        words = _every(every.count, _UNITS[every.unit])
    else:
        return "continuous"
    if every and every.counts_days:
        if every.unit == "mo":
            day = _day_of_month(schedule)
            words += " on the last day" if day == 31 else f" on day {day}"
        elif every.unit == "w" or schedule.weekdays:
            words += f" on {', '.join(calendar.day_name[weekday] for weekday in _weekdays(schedule))}"
        words += f" at {_clock(start)}" + (f" from {start:%Y-%m-%d}" if start else "")
    elif start:
        words += f" from {start:%Y-%m-%d} {_clock(start)}"
    elif every:
        return words
    return f"{words} ({schedule.timezone})"


def _clock(moment: datetime | None) -> str:
    return f"{moment or time():%H:%M:%S}".removesuffix(":00")


@lru_cache(maxsize=1024)
def _cron_words(cron: str) -> str:
    from cronsim import CronSim

    words = CronSim(cron, datetime.min.replace(tzinfo=UTC)).explain()
    return words[0].lower() + words[1:]
