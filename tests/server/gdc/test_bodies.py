import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.core.errors import DefinitionError
from loadbay.server.gdc.bodies import present, unwrapped
from loadbay.server.gdc.wishes import wish_of

quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)
KEYS = ("name", "state", "hiddenParams", "cron", "timezone", "triggerScheduleId", "reschedule")
VALUES = st.sampled_from([None, True, -1, 0, 5, 1.5, "", " 7 ", "²", "x", [], [1], {}, {"a": None}, {"": 1}])


@quick
@given(st.dictionaries(st.sampled_from("abc"), st.text('ab\n"é{ ')))
def test_line_breaks_mean_the_same_raw_and_escaped(params):
    escaped = json.dumps({"execution": {"params": params}}).encode()
    for body in (escaped, escaped.replace(b"\\n", b"\n")):
        assert present(unwrapped(body, "execution"), "params") == params


@quick
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3))
def test_any_values_give_a_schedule_or_a_refusal(fields):
    with suppress(DefinitionError):
        wish = wish_of({"params": {"PROCESS_ID": "ping"}} | fields)
        assert (wish.schedule() is None) == (not fields.get("cron") and not fields.get("triggerScheduleId"))


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b"", "line 1, column 1"),
        (b'{"execution": {\n"params": {"a": 1 "b": 2}}}', "line 2, column 19"),
        (b'{"params": {}}', "of the form"),
        (b'{"execution": []}', "of the form"),
        (b'{"execution": {"a": 1, "a": 2}}', "twice"),
        (b'{"execution": {"a": "\xff"}}', "UTF-8"),
        (b'{"execution": {"a": "\\ud800"}}', "UTF-8"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(b"9" * 5000, "too long", id="long"),
    ],
)
def test_a_body_that_cannot_be_read_says_why(body, said):
    with pytest.raises(DefinitionError, match=said):
        unwrapped(body, "execution")
