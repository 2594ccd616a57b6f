import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.core.errors import DefinitionError
from loadbay.core.names import quote
from loadbay.definitions.descfile import parse_description
from loadbay.definitions.files import FieldLayout

seeded = settings(derandomize=True, deadline=None, database=None)
FULL = r"""table shop.sales overwrite  -- every night
row format delimited fields terminated by '|' quoted by '\'' escaped by '\' lines terminated by '\r\n'
null defined as '\N'
options skip 1 row reject limit 10
(id, day format='yyyy-M-d''T''HH' null defined as '', note skip, "the shop" constant 'north', skip, format)
"""


def parse(text):
    return parse_description(text, "sales.desc")


def test_every_clause_is_read():
    description = parse(FULL)
    assert (description.table, description.overwrite, description.reject_limit) == ("shop.sales", True, 10)
    assert description.format.plain() == {
        "delimiter": "|",
        "quote": "'",
        "escape": "\\",
        "line_end": "\r\n",
        "null_values": ["\\N"],
        "skip": 1,
        "header": False,
    }
    assert description.fields == [
        FieldLayout(name="id"),
        FieldLayout(name="day", date_format="yyyy-M-d'T'HH", null_values=[""]),
        FieldLayout(),
        FieldLayout(name="the shop", constant="north"),
        FieldLayout(name="skip"),
        FieldLayout(name="format"),
    ]


def test_only_what_is_given_is_set():
    description = parse("\ufeffTABLE table APPEND\r\n(a);")
    assert (description.table, description.overwrite, description.reject_limit) == ("table", False, None)
    assert description.format.plain() == {"header": False, "skip": 0}


@pytest.mark.parametrize(
    ("written", "meant"), [(r"\t", "\t"), ("\t", "\t"), (r"\001", "\x01"), (r"\x1f", "\x1f"), (r"\u00a6", "¦")]
)
def test_a_delimiter_may_be_an_escape(written, meant):
    assert parse(f"TABLE t ROW FORMAT DELIMITED FIELDS TERMINATED BY '{written}' (a)").format.delimiter == meant


def test_an_error_shows_its_line_column_and_excerpt():
    with pytest.raises(DefinitionError) as caught:
        parse("TABLE t\nROW FORMAT DELIMTED\n(a)")
    assert str(caught.value).splitlines() == [
        "sales.desc, line 2, column 12: Expected DELIMITED.",
        "    ROW FORMAT DELIMTED",
        "               ^",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1, column 1: Expected TABLE"),
        ("TABLE t (a\n", 'column 11: Expected "\\)"'),
        ("TABLE t (a,\nA)", "line 2, .* listed twice"),
        ("TABLE t (a SKIP, b = 'x')", "No column takes"),
        ("TABLE t OPTIONS SKIP 1 SKIP 2 (a)", "column 24: This is given twice"),
        ("TABLE t ROW FORMAT DELIMITED\nQUOTED BY 'ab' (a)", "line 2, .*one character"),
    ],
)
def test_a_wrong_description_is_refused(text, message):
    with pytest.raises(DefinitionError, match=message):
        parse(text)


def test_the_example_in_the_docs_is_valid():
    page = (Path(__file__).parents[2] / "docs/statements.md").read_text(encoding="utf-8")
    assert parse(re.search(r"```text\n(TABLE sales.*?)```", page, re.DOTALL)[1]).table == "sales"


@seeded
@given(st.text(st.characters(exclude_characters="\0\n", codec="utf-8"), min_size=1), st.text())
def test_any_name_and_text_survive_being_written(name, text):
    written = text.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n")
    fields = parse(f"TABLE t ({quote(name)} NULL DEFINED AS '{written}')").fields
    assert fields == [FieldLayout(name=name, null_values=[text])]


@settings(seeded, max_examples=300)
@given(st.integers(0, len(FULL)), st.integers(0, 30), st.text("'\"\\(),=\n 09ua", max_size=6) | st.text())
def test_a_damaged_description_raises_only_definition_errors(place, cut, junk):
    try:
        parse(FULL[:place] + junk + FULL[place + cut :])
    except DefinitionError as error:
        assert str(error).startswith("sales.desc, line ")
