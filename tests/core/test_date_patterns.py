from datetime import datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadbay.core.date_patterns import date_regex
from loadbay.core.errors import DefinitionError
from loadbay.core.types import TIMESTAMP
from loadbay.formats import plain, spellings

PATTERNS = {
    "%d.%m.%Y": "dd.MM.yyyy",
    "%Y%m%d%H%M%S": "yyyyMMddHHmmss",
    "%m/%d/%y %I:%M %p": "MM/dd/yy hh:mm a",
    "%a, %d %b %Y (%H:%M:%S.%f)": "EEE, dd MMM yyyy (HH:mm:ss.SSSSSS)",
    "%Y-%d-%mT%H": "yyyy-dd-MM'T'HH",
    "%B %Y": "MMMM yyyy",
}


@pytest.mark.parametrize("pattern", PATTERNS)
@given(st.datetimes(datetime(1000, 1, 1)))
def test_a_pattern_reads_what_strptime_does(pattern, moment):
    text = moment.strftime(pattern)
    found = plain.parse(spellings.dates(pattern).respell(pa.array([text])), TIMESTAMP)
    assert found.to_pylist() == [datetime.strptime(text, pattern)]


@pytest.mark.parametrize(("pattern", "java"), PATTERNS.items())
def test_both_notations_mean_the_same(pattern, java):
    assert date_regex(java) == date_regex(pattern)


@pytest.mark.parametrize("pattern", ["%d.%m", "%Y %Y", "%Y-%j", "yyyy-QQ", ""])
def test_a_pattern_that_cannot_give_a_date_is_refused(pattern):
    with pytest.raises(DefinitionError, match="date pattern"):
        date_regex(pattern)
