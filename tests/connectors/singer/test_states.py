import json

from hypothesis import given
from hypothesis import strategies as st

from loadbay.connectors.singer.states import mark_in, state_of

BOOKMARKS = st.dictionaries(
    st.sampled_from("abc"), st.dictionaries(st.text(), st.integers() | st.text(), min_size=1, max_size=2)
)


@given(BOOKMARKS)
def test_a_state_is_put_together_from_its_marks(bookmarks):
    state = json.dumps({"bookmarks": bookmarks})
    found, _ = state_of({name: mark_in(state, name, "ab") for name in "ab"})
    assert json.loads(found).get("bookmarks", {}) == bookmarks


def test_a_table_that_is_read_whole_gets_no_state_that_could_skip_its_rows():
    mark = mark_in('{"since": 7, "bookmarks": {"a": {"at": 0.10000000000000000001}, "b": {"at": 2}}}', "a", "ab")
    assert state_of({"a": mark, "b": None}) == ('{"bookmarks":{"a":{"at":0.10000000000000000001}}}', {"a"})


def test_a_state_keeps_its_zeros_and_falses():
    state = '{"users":2,"locations":0,"is_done":false}'
    assert state_of({"users": mark_in(state, "users", ["users"])}) == (state, {"users"})
