import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, parse_table_name

names = st.text('aB ."é\n', min_size=1)


def test_a_dot_separates_the_schema_unless_it_is_quoted():
    assert parse_table_name("raw.Sales") == TableName("raw", "Sales")
    assert parse_table_name('"raw.Sales"') == TableName(None, "raw.Sales")


@pytest.mark.parametrize("text", ["", " ", "a.b.c", "a.", '"a', '""', "a\0"])
def test_what_is_not_a_table_is_refused(text):
    with pytest.raises(DefinitionError, match="is not a table"):
        parse_table_name(text)


@settings(derandomize=True, deadline=None, database=None)
@given(st.none() | names, names)
def test_any_name_survives_being_written(schema, name):
    assert parse_table_name(str(TableName(schema, name))) == TableName(schema, name)
