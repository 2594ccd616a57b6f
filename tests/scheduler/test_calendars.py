from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.definitions.schedules import Schedule
from loadbay.scheduler.calendars import is_calendar, next_after, ticks_between

BERLIN, NEW_YORK, SANTIAGO, LORD_HOWE = "Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe"
CHANGES = {
    BERLIN: ("2026-03-29", "2026-10-25"),
    NEW_YORK: ("2026-03-08", "2026-11-01"),
    SANTIAGO: ("2026-04-05", "2026-09-06"),
    LORD_HOWE: ("2026-04-05", "2026-10-04"),
}
EACH_CHANGE = [(zone, day) for zone, days in CHANGES.items() for day in days]
DAY = timedelta(days=1)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def ticks(keys, after, count):
    schedule, found = Schedule.model_validate(keys), [after]
    for _ in range(count):
        found.append(next_after(schedule, found[-1], after))
    return found[1:]


def daily(clock, zone):
    hour, minute = clock.split(":")
    return [
        {"every": "1d", "start": f"2020-01-01 {clock}", "timezone": zone},
        {"cron": f"{minute} {hour} * * *", "timezone": zone},
    ]


@pytest.mark.parametrize(
    ("zone", "clock", "expected"),
    [
        (BERLIN, "02:30", "03-28T01:30 03-29T01:00 03-30T00:30"),
        (BERLIN, "02:30", "10-24T00:30 10-25T00:30 10-26T01:30"),
        (BERLIN, "00:00", "03-28T23:00 03-29T22:00"),
        (BERLIN, "00:00", "10-24T22:00 10-25T23:00"),
        (NEW_YORK, "02:30", "03-07T07:30 03-08T07:00 03-09T06:30"),
        (NEW_YORK, "02:30", "10-31T06:30 11-01T07:30 11-02T07:30"),
        (NEW_YORK, "01:30", "10-31T05:30 11-01T05:30 11-02T06:30"),
        (NEW_YORK, "00:00", "03-08T05:00 03-09T04:00"),
        (NEW_YORK, "00:00", "11-01T04:00 11-02T05:00"),
        (SANTIAGO, "00:00", "09-05T04:00 09-06T04:00 09-07T03:00"),
        (SANTIAGO, "00:00", "04-04T03:00 04-05T04:00 04-06T04:00"),
        (SANTIAGO, "23:30", "04-04T02:30 04-05T02:30 04-06T03:30"),
        (SANTIAGO, "02:30", "09-05T06:30 09-06T05:30"),
        (SANTIAGO, "02:30", "04-04T05:30 04-05T06:30"),
        (LORD_HOWE, "02:30", "10-02T16:00 10-03T15:30 10-04T15:30"),
        (LORD_HOWE, "02:15", "10-02T15:45 10-03T15:30 10-04T15:15"),
        (LORD_HOWE, "02:30", "04-03T15:30 04-04T16:00"),
        (LORD_HOWE, "01:45", "04-03T14:45 04-04T14:45 04-05T15:15"),
        (LORD_HOWE, "00:00", "04-04T13:00 04-05T13:30"),
        (LORD_HOWE, "00:00", "10-03T13:30 10-04T13:00"),
    ],
)
def test_a_daily_time_runs_at_the_first_instant_that_exists_or_the_first_of_two(zone, clock, expected):
    instants = [utc(f"2026-{each}") for each in expected.split()]
    for keys in daily(clock, zone):
        assert ticks(keys, instants[0] - DAY / 2, len(instants)) == instants


@pytest.mark.parametrize(("zone", "day"), EACH_CHANGE)
@pytest.mark.parametrize(
    ("keys", "minutes"), [({"every": "15m"}, 15), ({"cron": "*/15 * * * *"}, 15), ({"every": "2h"}, 120)]
)
def test_minutes_and_hours_keep_their_spacing_across_a_clock_change(zone, day, keys, minutes):
    found = ticks(keys | {"timezone": zone}, utc(day) - DAY, 200)
    assert {later - earlier for earlier, later in pairwise(found)} == {timedelta(minutes=minutes)}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"every": "1mo", "day": 31}, "01-31 02-28 03-31 04-30"),
        ({"every": "1mo", "start": "2025-10-31 06:00"}, "01-31T06:00 02-28T06:00 03-31T06:00"),
        ({"every": "3mo", "start": "2025-11-30"}, "02-28 05-30"),
        ({"every": "2mo"}, "02-01 04-01"),
        ({"every": "1d"}, "01-08 01-09"),
        ({"every": "3d"}, "01-08 01-11"),
        ({"every": "3d", "start": "2026-01-01"}, "01-10 01-13"),
        ({"every": "1d", "weekdays": ["fri", "mon"]}, "01-09 01-12 01-16"),
        ({"every": "2w"}, "01-12 01-26"),
        ({"every": "1w", "start": "2026-02-04 09:00"}, "02-04T09:00 02-11T09:00"),
        ({"every": "2w", "weekdays": ["thu", "mon"], "start": "2026-01-13"}, "01-15 01-26 01-29 02-09"),
        ({"every": "5h"}, "01-07T17:00 01-07T22:00"),
        ({"every": "5h", "start": "2026-01-07"}, "01-07T15:00 01-07T20:00"),
        ({"every": "5h", "start": "2026-06-01T00:00+02:00"}, "05-31T22:00 06-01T03:00"),
        ({"cron": "0 6 L * *", "start": "2026-02-28 06:00"}, "02-28T06:00 03-31T06:00"),
    ],
)
def test_the_ticks_of_a_schedule_first_seen_on_a_wednesday_noon(keys, expected):
    instants = [utc(f"2026-{each}") for each in expected.split()]
    assert ticks(keys, utc("2026-01-07T12:00"), len(instants)) == instants


@pytest.mark.parametrize("keys", ["continuous", {"after": "a"}, {"after_all": ["a", "b"]}])
def test_an_event_schedule_has_no_ticks(keys):
    schedule, now = Schedule.model_validate(keys), utc("2026-01-01")
    assert not is_calendar(schedule)
    assert ticks_between(schedule, now, now + DAY, now) == (0, None, None)


@pytest.mark.parametrize(("keys", "seconds"), [({"every": "1s"}, 1), ({"cron": "* * * * *"}, 60)])
def test_a_year_of_ticks_is_counted_without_visiting_each(keys, seconds):
    schedule, after, until = Schedule(**keys, timezone=BERLIN), utc("2026-01-01"), utc("2027-01-01")
    first = after + timedelta(seconds=seconds)
    assert ticks_between(schedule, after, until, after) == (365 * 86400 // seconds, first, until)
    assert ticks_between(schedule, after, until, after, 10) == (10, first, until)


RHYTHMS = st.sampled_from(
    [{"every": every} for every in ("7m", "5h", "1d", "3d", "2w", "1mo")]
    + [{"cron": cron} for cron in ("*/20 * * * *", "0,30 0-3,23 * * *", "0 */2 * * *", "30 2 * * 0", "5 * * * *")]
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(RHYTHMS, st.sampled_from(EACH_CHANGE), st.integers(-200_000, 100_000), st.none() | st.integers(-99, 99))
def test_ticks_increase_and_counting_them_equals_visiting_them(rhythm, change, seconds, hours):
    zone, day = change
    after = utc(day) + timedelta(seconds=seconds)
    start = None if hours is None else datetime.fromisoformat(day) + timedelta(hours=hours)
    keys = rhythm | {"timezone": zone, "start": start}
    found, schedule = ticks(keys, after, 20), Schedule(**keys)
    assert all(earlier < later for earlier, later in pairwise([after, *found]))
    assert ticks_between(schedule, after, found[-1], after) == (20, found[0], found[-1])
    assert ticks_between(schedule, found[0], found[-1] - timedelta.resolution, after) == (18, found[1], found[-2])


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.sampled_from(list(CHANGES)), st.sampled_from([0, 1, 2, 3, 23]), st.integers(0, 59))
def test_a_daily_time_runs_once_on_each_day_of_a_year(zone, hour, minute):
    for keys in daily(f"{hour:02}:{minute:02}", zone):
        days = [tick.astimezone(ZoneInfo(zone)).date() for tick in ticks(keys, utc("2026-01-01"), 365)]
        assert {later - earlier for earlier, later in pairwise(days)} == {DAY}
