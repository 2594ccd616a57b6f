from contextlib import suppress
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadbay.core.errors import DefinitionError
from loadbay.loads.files.pattern import Pattern


@pytest.mark.parametrize(
    ("pattern", "taken", "left"),
    [
        ("*.csv", "a.CSV", "b/a.csv"),
        ("**/*.csv", "a/b/c.csv", "a/_temporary/c.csv"),
        ("a?.{csv,txt}", "a1.txt", "a12.txt"),
        ("[!a][0-9]", "b1", "a1"),
        ("a (1)+.csv", "a (1)+.csv", "a 1.csv"),
        ("*", "a", "a.csv._COPYING_"),
    ],
)
def test_a_pattern_takes_only_its_names(pattern, taken, left):
    assert Pattern(pattern).matches(taken)
    assert not Pattern(pattern).matches(left)


@given(st.lists(st.sampled_from([*"ab*?+(", "[a-b]", "[!a]"]), max_size=6), st.text("ab+(", max_size=5))
def test_within_one_folder_patterns_mean_what_they_do_in_a_shell(parts, name):
    assert Pattern("".join(parts)).fits(name) == fnmatchcase(name, "".join(parts))


@given(st.text("a9*?[]{},!^-$:%Y/\\.", max_size=12))
def test_any_text_is_a_pattern_or_a_mistake_in_the_definition(text):
    with suppress(DefinitionError):
        assert not Pattern(text).matches(".hidden")
