from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from loadbay.scheduler.timing import retry_delay, tick_after

START = datetime(2026, 1, 1, tzinfo=UTC)


@given(st.timedeltas(timedelta(seconds=1), timedelta(days=30)), st.timedeltas(timedelta(0), timedelta(days=999)))
def test_the_next_tick_is_the_first_of_the_rhythm_that_lies_ahead(every, late):
    tick = tick_after(START, every, START + late)
    assert tick - every <= START + late < tick
    assert not (tick - START) % every


def test_retries_slow_down_to_a_limit():
    assert [retry_delay(n).seconds for n in (1, 2, 3, 4, 5, 6, 10**6)] == [1, 2, 4, 8, 16, 30, 30]
