import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName, parse_table_name, quote
from loadbay.core.uris import parse_data_uri
from loadbay.definitions.statements import DropLoad, DropSchemaLoads, ShowLoads, is_statement, parse_statements

seeded = settings(derandomize=True, deadline=None, database=None)
HOME = "/home/jethro/instances/myinstance/loads"
DROP, DESC = f"{HOME}/drop/sales/", f"{HOME}/desc/sales.desc"
HOURLY = f"FROM {DROP} SCHEDULE PERIODIC 1 HOURS DESCFILE {DESC}"
FULL = f"CREATE SCHEDULED LOAD s.t {HOURLY} POSTLOAD_FILE_ACTION MOVE 'all done'; DROP SCHEMA SCHEDULED LOADS s"


@pytest.mark.parametrize(
    ("clauses", "keys"),
    [
        (
            "FROM hdfs://mycluster:8020/data/sales/ SCHEDULE PERIODIC 15 MINUTES"
            " DESCFILE hdfs://mycluster:8020/desc/sales.desc",
            {
                "from": "hdfs://mycluster:8020/data/sales/",
                "schedule": {"every": "15m"},
                "format": {"descfile": "hdfs://mycluster:8020/desc/sales.desc"},
            },
        ),
        (
            f"FROM {DROP}*.csv SCHEDULE CONTINUES DESCFILE {DESC}",
            {"from": f"{DROP}*.csv", "schedule": {"continuous": True}},
        ),
        (f"{HOURLY} PRELOAD_FILE_ACTION NONE", {"preload_action": "none"}),
        (f"{HOURLY} POSTLOAD_FILE_ACTION MOVE {HOME}/done", {"postload_action": {"move": f"{HOME}/done"}}),
        (f"{HOURLY} FAILED_FILE_ACTION DELETE", {"failed_action": "delete"}),
    ],
)
def test_the_examples_of_jethros_manual_parse(clauses, keys):
    [create] = parse_statements(f"CREATE SCHEDULED LOAD sales {clauses};")
    usual = {"kind": "files", "to": "sales@warehouse", "from": DROP, "schedule": {"every": "1h"}}
    assert create.load.plain() == {**usual, "format": {"descfile": DESC}, **keys}


@pytest.mark.parametrize(
    ("written", "path"),
    [("HDFS:///In", "hdfs:///In"), ("'my in/it''s'", "my in/it's"), ("/*/a--b/*/", "/*/a--b/*/"), ("schedule",) * 2],
)
def test_paths_may_be_quoted_relative_or_patterns(written, path):
    [create] = parse_statements(f"create scheduled load t from {written} schedule periodic 5 seconds", "erp")
    assert (create.load.source, create.load.to) == (path, "t@erp")


def test_a_script_may_hold_several_statements_and_comments():
    text = """-- tidy up
        show /* all */ scheduled loads;; drop scheduled load s.from;
        drop schema scheduled loads; drop schema scheduled loads "a b";"""
    assert is_statement(text)
    expected = [ShowLoads(), DropLoad(TableName("s", "from")), DropSchemaLoads(None), DropSchemaLoads("a b")]
    assert parse_statements(text) == expected


@pytest.mark.parametrize(
    "text", ["", "select 'show scheduled loads'", "drop schema scheduled cascade", "-- show scheduled loads\nselect 1"]
)
def test_ordinary_sql_is_left_to_the_database(text):
    assert not is_statement(text)


@pytest.mark.parametrize(
    ("clauses", "message"),
    [
        ("FROM in", "Expected SCHEDULE"),
        ("FROM in SCHEDULE PERIODIC 5 MINUTS", 'column 53: .*Did you mean "MINUTES"'),
        ("FROM in SCHEDULE PERIODIC 0 HOURS", "longer than zero"),
        ("FROM '' SCHEDULE CONTINUES", "blank"),
        (f"{HOURLY} PRELOAD_FILE_ACTION DELETE", "Expected NONE or RENAME"),
        (f"{HOURLY} DESCFILE other", "given twice"),
        (f"{HOURLY} FAILED_FILE_ACTION MOVE HDFS://nn/bad", "move folder is on hdfs"),
        ("FROM sftp://etl:hunter2@host/in SCHEDULE SOON", r"etl:\*\*\*@host"),
    ],
)
def test_a_wrong_statement_is_refused_with_its_place(clauses, message):
    with pytest.raises(DefinitionError, match=message):
        parse_statements(f"CREATE SCHEDULED LOAD t {clauses}")


names = st.text("aB .@('\";é", min_size=1)


@seeded
@given(st.none() | names, names, st.text("a /;'\"-*\\", min_size=1).filter(str.strip))
def test_any_table_and_path_survive_being_written(schema, name, path):
    table = ".".join(quote(part) for part in (schema, name) if part)
    [create] = parse_statements(f"CREATE SCHEDULED LOAD {table} FROM {quote(path)} SCHEDULE CONTINUOUS")
    assert parse_table_name(parse_data_uri(create.load.to).path) == create.table == TableName(schema, name)
    assert create.load.source == path


@settings(seeded, max_examples=300)
@given(st.integers(0, len(FULL)), st.integers(0, 30), st.text("'\";@.\n 0a", max_size=6) | st.text())
def test_a_damaged_statement_raises_only_definition_errors(place, cut, junk):
    try:
        parse_statements(FULL[:place] + junk + FULL[place + cut :])
    except DefinitionError as error:
        assert str(error).startswith("Statement, line ")
