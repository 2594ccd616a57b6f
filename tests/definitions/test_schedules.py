from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.core.errors import DefinitionError
from loadbay.definitions.problems import validate
from loadbay.definitions.schedules import Schedule


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "either continuous or has"),
        ({"every": "1d", "cron": "* * * * *"}, "either every or cron"),
        ({"every": "1y"}, "a whole number and a unit"),
        ({"every": "9999mo"}, "100 years"),
        ({"cron": "0 0 30 2 *"}, "never fires"),
        ({"cron": "0 0 */31 2 1#2"}, "never fires"),
        ({"cron": "61 * * * *"}, "Bad minute"),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"every": "1d", "timezone": "Europe/Berlinn"}, 'Did you mean "Europe/Berlin"'),
        ({"every": "1d", "timezone": "New York"}, 'Did you mean "America/New_York"'),
        ({"every": "1d", "timezone": "../x"}, "no such time zone"),
        ({"every": "1d", "start": "tomorrow"}, "a date and a time"),
        ({"every": "1h", "weekdays": "mon"}, "weekdays: It needs"),
        ({"every": "1w", "weekdays": ["monday"]}, 'Did you mean "mon"'),
        ({"every": "1w", "day": 3}, "day: It needs"),
        ({"after": []}, "empty"),
        ({"after": "a", "start": "2027-01-01"}, "start: It is only for"),
        ({"every": "1h", "retry": "0s"}, "more than 0"),
    ],
)
def test_a_schedule_that_makes_no_sense_is_refused(keys, message):
    with pytest.raises(DefinitionError, match=message):
        validate(Schedule, keys)


def test_a_schedule_is_stored_and_read_back_equal():
    schedule = validate(Schedule, {"every": "2w", "start": "2027-01-04 02:30", "weekdays": "mon", "retry": "5m"})
    assert validate(Schedule, schedule.plain()) == schedule


FIELD = st.lists(st.sampled_from(["*", "*", "1", "5", "31", "/", "-", ",", "L", "#", "W"]), min_size=1, max_size=3)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(FIELD.map("".join), st.integers(0, 4), st.text(max_size=8), st.sampled_from(["every", "start"]))
def test_any_text_is_refused_clearly_or_survives_storing(field, place, text, key):
    for keys in ({"cron": "* " * place + field + " *" * (4 - place)}, {"every": "1d", key: text}):
        with suppress(DefinitionError):
            schedule = validate(Schedule, keys)
            assert Schedule.model_validate(schedule.plain()) == schedule
