from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from loadbay.definitions.schedules import Schedule
from loadbay.scheduler.timing import passed, retry_delay

START = datetime(2026, 1, 1, tzinfo=UTC)


@given(st.integers(1, 10**6), st.timedeltas(timedelta(0), timedelta(days=999)), st.sampled_from(["asap", "skip"]))
def test_each_tick_that_has_passed_is_missed_or_run(seconds, late, missed):
    every, now = timedelta(seconds=seconds), START + late
    found = passed(Schedule(every=f"{seconds}s", missed=missed), START, START, now, up_since=now)
    assert found.next_time - every <= now < found.next_time
    assert (found.missed.count if found.missed else 0) + bool(found.tick) == late // every + 1
    assert bool(found.tick) == (missed == "asap" or not late % every)


def test_retries_slow_down_to_a_limit():
    assert [retry_delay(n).seconds for n in (1, 2, 3, 4, 5, 6, 10**6)] == [1, 2, 4, 8, 16, 30, 30]
