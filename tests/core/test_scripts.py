from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadbay.core.errors import DefinitionError
from loadbay.core.scripts import Statement, bind, split_statements, variables
from loadbay.core.steps import RunOptions

EVERYWHERE = ["select 'a;''b'", 'select 1 as "a;""b"', "select /* ; ' */ 1", "select -- ; '\n 1", "select '\\'", "END"]
LIKE_POSTGRES = ["select E'\\';'", "select $$;'$$", "select $a$ $$; $a$", "select /* /* ; */ ; */ 1", "select a$b$c"]
WHOLE = {
    "duckdb": [*EVERYWHERE, *LIKE_POSTGRES, "select ['];']"],
    "postgres": [
        *EVERYWHERE,
        *LIKE_POSTGRES,
        "create function f() returns int begin atomic select case when true then 1 end; select 2; end",
        "create or replace procedure p() begin atomic end",
        "create rule r as on insert to t do (select 1; select 2)",
        "select begin atomic from t",
    ],
    "sqlite": [
        *EVERYWHERE,
        "select [a;'], `b;`",
        "select /* /* */ 1",
        "create temp trigger t after insert on a begin select case when 1 then 2 end; delete from b; end",
    ],
}


@pytest.mark.parametrize("dialect", WHOLE)
@given(st.data())
def test_joined_statements_come_apart_again_with_their_lines(dialect, data):
    text, expected = "", []
    for statement in data.draw(st.lists(st.sampled_from(WHOLE[dialect]))):
        expected.append(Statement(statement, text.count("\n") + 1))
        text += statement + data.draw(st.sampled_from([";", " ;;\r\n", "; -- it's;\n", "/* ; */;\n\n"]))
    assert split_statements(text, dialect) == expected


@given(st.text("'\"$;-/*\n\\eE{}a[`( "), st.sampled_from(list(WHOLE)))
def test_any_text_is_refused_or_split_into_single_statements(text, dialect):
    statements = []
    with suppress(DefinitionError):
        statements = split_statements(text, dialect)
    for statement in statements:
        assert split_statements(statement.text, dialect) == [Statement(statement.text, 1)]


@pytest.mark.parametrize("opening", ["'", '"', "/*", "$x$", "E'"])
def test_what_is_never_closed_is_refused_with_its_line(opening):
    with pytest.raises(DefinitionError, match="on line 2 is never closed"):
        split_statements(f"select 1;\nselect {opening}; select 2", "postgres")


def test_variables_become_parameters_except_in_comments():
    sql, parameters = bind("select ${a}, ${b}::int limit${b} -- ${c}", {"a": "'; drop", "b": "2"}, "postgres")
    assert (sql, parameters) == ("select $1, $2::int limit $3 -- ${c}", ["'; drop", "2", "2"])


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select '${day}'", "without quotes"),
        ("select $$ ${day} $$", "without quotes"),
        ('select "${day}"', "only be a value"),
        ("select ${dya}", r"Did you mean \$\{day\}"),
        ("select ${other}", "--param other=VALUE"),
        ("select ${env:HOME}", "cannot be used in SQL"),
    ],
)
def test_a_misplaced_or_unknown_variable_says_what_to_write(sql, message):
    with pytest.raises(DefinitionError, match=message):
        bind(sql, {"day": "1"}, "duckdb")


def test_the_effective_time_defaults_to_the_load_time_and_is_text_in_sqlite():
    values = variables(RunOptions(params={"a": "1"}, load_time=datetime(2026, 1, 2, 3, tzinfo=UTC)))
    assert bind("select ${effective_time}, ${a}", values, "sqlite")[1] == ["2026-01-02 03:00:00Z", "1"]
