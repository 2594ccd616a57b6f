from hypothesis import example, given
from hypothesis import strategies as st

from loadbay.writing.naming import column_names, new_origins

NAMES = st.sampled_from(["a", "A", " a", "a_2", "a_3", "a b", "a_b", "", "column_1", "é" * 40, "É" * 40, "x" * 62])
HEADERS = st.lists(NAMES, max_size=7)


@given(HEADERS, HEADERS)
@example(["A"], ["a", "a"])
@example(["a_2"], ["a", "a"])
def test_columns_are_distinct_short_enough_and_stay_put(earlier, header):
    table = column_names(earlier, [], 63)
    origins = new_origins(earlier, table, [])
    names = column_names(header, table, 63, origins)
    origins |= new_origins(header, names, table)
    table += [name for name in names if name not in table]
    assert len(set(names)) == len(header)
    assert len({name.lower() for name in table}) == len(table)
    assert all(0 < len(name.encode()) <= 63 for name in names)
    assert column_names(header, table, 63, origins) == names
    assert column_names(earlier, table, 63, origins) == table[: len(earlier)]


def test_names_match_despite_case_and_spaces():
    assert column_names([" CITY ", "Order Id", "new"], ["order_id", "city"], 63) == ["city", "order_id", "new"]


def test_a_name_that_clashed_finds_its_own_column_again():
    assert column_names(["itemid"], ["itemId", "itemid_2"], 63, {"itemid_2": "itemid"}) == ["itemid_2"]


def test_a_numbered_column_of_a_table_made_by_hand_takes_only_a_repeated_name():
    assert column_names(["address"], ["Address", "address_2"], 63) == ["Address"]
    assert column_names(["a", "a"], ["a", "a_2"], 63) == ["a", "a_2"]
