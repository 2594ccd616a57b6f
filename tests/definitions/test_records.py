import json
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.core.errors import DefinitionError
from loadbay.definitions.base import parse_duration, write_duration
from loadbay.definitions.column_types import DeclaredType, parse_type
from loadbay.definitions.files import FileFormat, FilesLoad
from loadbay.definitions.project import parse_load

seeded = settings(derandomize=True, deadline=None, database=None)


def load(**keys):
    return parse_load({"kind": "files", "from": "inbox/", "to": "sales", **keys})


@pytest.mark.parametrize(
    ("text", "seconds"), [("500ms", 0.5), ("30s", 30), ("15m", 900), ("2h", 7200), ("1d", 86400), ("2w", 1209600)]
)
def test_a_duration_is_a_number_and_a_unit(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)
    assert write_duration(parse_duration(text)) == text


@seeded
@given(st.integers(0, 3 * 10**12))
def test_a_duration_survives_being_written(milliseconds):
    duration = timedelta(milliseconds=milliseconds)
    assert parse_duration(write_duration(duration)) == duration


def test_a_load_survives_json_and_remembers_which_keys_were_given():
    original = load(
        mode="merge",
        key="id",
        format={"delimiter": "tab", "encoding": "cp1252"},
        columns={"zip": "text"},
        settle="90s",
        postload_action={"move": "archive"},
        schedule={"every": "5m", "enabled": False},
    )
    copy = parse_load(json.loads(json.dumps(original.plain())))
    assert copy == original
    assert copy.format.model_fields_set == {"delimiter", "encoding"}
    assert (copy.to, copy.key, copy.format.delimiter) == ("sales@warehouse", ["id"], "\t")
    assert copy.columns["zip"].type == "text"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"mode": "merge"}, "mode: A merge needs"),
        ({"key": ["id"]}, "key: Only a merge"),
        ({"mode": "merge", "key": ["id", "ID"]}, "twice"),
        ({"mode": "replce"}, 'Did you mean "replace"'),
        ({"to": "a.b.c"}, "is not a table"),
        ({"to": "sales@"}, "lacks a connection"),
        ({"to": "duckdb:///a.duckdb"}, "needs a table"),
        ({"from": " "}, "blank"),
        ({"settle": 5}, "number and a unit"),
        ({"settle": "9999999w"}, "100 years"),
        ({"reject_limit": -1}, "greater than or equal to 0"),
        ({"schedule": "continous"}, 'Did you mean "continuous"'),
        ({"schedule": {}}, "either continuous or"),
        ({"schedule": {"every": "0s"}}, "longer than zero"),
        ({"schedule": {"chron": "* * * * *"}}, "no such key"),
        ({"format": {"quote": "''"}}, "one character"),
        ({"format": {"delimiter": '"'}}, "format.delimiter: It must differ"),
        ({"format": {"encoding": "utf-88"}}, 'Did you mean "utf-8"'),
        ({"columns": {"zip": "txt"}}, 'Did you mean "text"'),
        ({"failed_action": "delet"}, 'Did you mean "delete"'),
        ({"postload_action": {"move": "hdfs://nn/done"}}, "on hdfs storage and the drop folder on local"),
        ({"from": "hdfs://nn/in", "failed_action": {"move": "/bad"}}, "on local storage and the drop folder on hdfs"),
    ],
)
def test_a_wrong_load_is_refused_with_one_reason(keys, message):
    with pytest.raises(DefinitionError, match=message) as caught:
        load(**keys)
    assert "\n" not in str(caught.value)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from([*FileFormat.model_fields, "move", "every", "type"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(seeded, max_examples=300)
@given(st.sampled_from(["from", *FilesLoad.model_fields]), values)
def test_any_value_is_refused_or_survives_a_round_trip(key, value):
    try:
        made = load(**{key: value})
    except DefinitionError:
        return
    assert parse_load(made.plain()) == made


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("INT", DeclaredType("integer")),
        ("double  precision", DeclaredType("double")),
        ("decimal", DeclaredType("decimal")),
        ("numeric(9)", DeclaredType("decimal", 9, 0)),
        ("Decimal (12, 2)", DeclaredType("decimal", 12, 2)),
        ("varchar(20)", DeclaredType("text", length=20)),
        ("timestamp with time zone", DeclaredType("timestamptz")),
    ],
)
def test_types_take_their_usual_sql_spellings(text, expected):
    assert parse_type(text) == expected


@pytest.mark.parametrize("text", ["", "decimal(39,0)", "decimal(2,3)", "date(3)", "varchar(0)", "text; drop"])
def test_impossible_types_are_refused(text):
    with pytest.raises(DefinitionError):
        parse_type(text)


@seeded
@given(st.text() | st.from_regex(r"(decimal|char|int)\([0-9]{1,2}(,[0-9])?\)", fullmatch=True))
def test_a_type_is_refused_or_survives_being_written(text):
    try:
        declared = parse_type(text)
    except DefinitionError:
        return
    assert parse_type(str(declared)) == declared
