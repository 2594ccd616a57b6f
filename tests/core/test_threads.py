from contextlib import closing
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadbay.core.threads import map_ahead


@given(st.lists(st.none() | st.integers()), st.integers(1, 4))
def test_results_keep_their_order(items, threads):
    assert list(map_ahead(lambda item: item, items, threads)) == items


@pytest.mark.parametrize("in_work", [True, False])
def test_an_error_arrives_after_the_results_before_it(in_work):
    def invert(number):
        return 1 / number

    results = map_ahead(invert, [1, 2, 0, 4], 2) if in_work else map_ahead(float, map(invert, [1, 2, 0, 4]), 2)
    assert [next(results), next(results)] == [1, 0.5]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_only_a_few_items_are_read_ahead():
    items = count()
    with closing(map_ahead(str, items, 2)) as results:
        assert next(results) == "0"
    assert next(items) <= 5
