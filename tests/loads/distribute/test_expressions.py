"""Users' SQL against every kind of source."""

import operator
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadbay.connectors import open_source
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError, LoadbayError
from loadbay.core.names import TableName
from loadbay.core.steps import StepContext
from loadbay.loads.distribute import expressions, groups_query
from tests.support import query

seeded = settings(derandomize=True, deadline=None, database=None)
only_sqlite = pytest.mark.parametrize("stage", ["sqlite"], indirect=True)
INFO = """'{"color": "rouge é", "n": 12, "on": true, "no": null, "a": {"b": "deep"}, "x/y": "null", "p": "1.25"}'"""
NUMBERS = {1: 2, 2: 7, 3: None}


class Stage:
    def __init__(self, source):
        self.source = source
        [self.table] = source.tables(lambda name: name == TableName(source.default_schema, "t"))

    def ids(self, text, beside="1 = 1"):
        where = f"{beside} AND {expressions.condition(text, self.table, self.source)}"
        return [id for (id,) in self.source.rows(f"SELECT cp__id FROM t WHERE {where} ORDER BY 1")]

    def values(self, text):
        [custom] = expressions.custom_columns(f"{text} AS a__new", self.table, self.source)
        sql = f"SELECT cp__id, {custom.sql} AS a__new FROM t"
        table = replace(
            self.table, name=TableName(None, "t"), columns=(self.table.columns[0], custom.column), query=sql
        )
        return pa.Table.from_batches(self.source.read(table, table.columns)).sort_by("cp__id")[1].to_pylist()


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgres", "mariadb"])
def stage(request, tmp_path_factory):
    folder, kind = tmp_path_factory.mktemp("stage"), request.param
    with ExitStack() as ending:
        url = f"{kind}:///{folder}/stage.{kind}"
        if kind in ("postgres", "mariadb"):
            server = request.getfixturevalue(kind)
            server.start()
            url = server.create_database()
            ending.callback(server.drop_database, url)
        document = {"postgres": "jsonb", "sqlite": "text"}.get(kind, "json")
        columns = "cp__id int, a__company varchar(20), f__n int, f__price decimal(10, 2), d__date date, info text"
        query(url, f"CREATE TABLE t ({columns}, doc {document}, x__deleted boolean, x__client_id varchar(9))")
        rows = f"""(1, 'ACME', 2, 0.10, '2018-12-01', {INFO}, {INFO}, FALSE, 'a'),
            (2, 'O''Neil é', 7, 19.99, '2019-01-15', '', '{{}}', TRUE, 'b'),
            (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'b')"""
        query(url, f"INSERT INTO t VALUES {rows}")
        environment = Environment(folder)
        yield Stage(ending.enter_context(open_source(environment.connection(url), StepContext(environment))))


def test_conditions_choose_the_same_rows_everywhere(stage):
    cases = {
        "a__company=ACME AND x__deleted=FALSE": [1],
        "A__COMPANY IN (ACME, 'O''Neil é')": [1, 2],
        '"a__company" <> ACME': [2],
        "a__company = info": [],
        "d__date BETWEEN '2018-11-30' AND '2018-12-31' AND f__n=2": [1],
        "d__date BETWEEN '2018-12-31' AND '2018-11-30'": [],
        "d__date > DATE '2018-12-31' OR f__n IS NULL": [2, 3],
        "f__n NOT IN (2, 3) AND f__n NOT BETWEEN 0 AND 1 AND x__deleted IS NOT FALSE": [2],
        "a__company IS DISTINCT FROM ACME": [2, 3],
        "a__company ILIKE 'ac%'": [1],
        "a__company NOT LIKE 'AC!%' ESCAPE '!'": [1, 2],
        "f__n - -1 = 3 AND f__n / 4 = 0.5": [1],
        "x__deleted": [2],
        "x__deleted = f__n IS NULL": [1],
        "a__company = '\\' OR a__company = ') OR (1=1 -- ; $1 %s ${env:HOME}'": [],
        "MAPLOOKUP(MAPJSONEXTRACTOR(info), 'n')::INT > 9": [1],
        " OR ".join(f"f__n = {number}" for number in range(3, 300)): [2],
    }
    assert {text: stage.ids(text) for text in cases} == cases


def test_a_condition_cannot_reach_past_the_one_beside_it(stage):
    assert stage.ids("f__n = 0 OR true", beside="x__client_id = 'a'") == [1]


def test_custom_columns_have_the_same_values_and_types_everywhere(stage):
    cases = {
        "f__price": [Decimal("0.10"), Decimal("19.99"), None],
        "f__price * 3 + 0.005": [Decimal("0.305"), Decimal("59.975"), None],
        "f__n * 2000000000": [4_000_000_000, 14_000_000_000, None],
        "f__n / (f__n - 2)": [None, 1.4, None],
        "ROUND(f__n / 3, 1)": [0.7, 2.3, None],
        "ABS(-f__n) % 4": [2, 3, None],
        "COALESCE(NULLIF(f__n, 2), 0)": [0, 7, 0],
        "f__n > 2": [False, True, None],
        "LENGTH(a__company)": [4, 8, None],
        "CONCAT(LOWER(a__company), '\\', f__n) || '%'": ["acme\\2%", "o'neil é\\7%", None],
        "REPLACE(TRIM(SUBSTRING(a__company, 1, 2)), 'A', '')": ["C", "O'", None],
        "a__company::VARCHAR(3)": ["ACM", "O'N", None],
        "CASE WHEN a__company = ACME THEN 'us' WHEN f__n = 7 THEN NULL ELSE 'them' END": ["us", None, "them"],
        "CASE f__n WHEN 2 THEN d__date END": [date(2018, 12, 1), None, None],
        "'2020-01-02 03:04:05.000006'::TIMESTAMP": [datetime(2020, 1, 2, 3, 4, 5, 6)] * 3,
    }
    found = {text: stage.values(text) for text in cases}
    assert found == cases
    assert all(list(map(type, found[text])) == list(map(type, cases[text])) for text in cases)


@pytest.mark.parametrize("column", ["info", "doc"])
def test_maplookup_reads_text_and_json_columns(stage, column):
    cases = {
        "'color')": "rouge é",
        "'color')::VARCHAR(100)": "rouge é",
        "'n')": "12",
        "'n')::INTEGER": 12,
        "'p')::NUMERIC(5, 2)": Decimal("1.25"),
        "'on')": "true",
        "'on')::BOOLEAN": True,
        "'no')": None,
        "'it''s missing')": None,
        "'a.b')": "deep",
        "'x/y')": "null",
    }
    found = {rest: stage.values(f"maplookup(MAPJSONEXTRACTOR({column}), {rest}") for rest in cases}
    assert found == {rest: [value, None, None] for rest, value in cases.items()}


@only_sqlite
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f__n IN (SELECT f__n FROM t)", "A subquery"),
        ("f__n IN t", "not allowed"),
        ("f__n IN (FROM t)", "cannot be read|not allowed"),
        ("true -- x", "A comment"),
        ("f__n /*! + 1 */ = 1", "A comment"),
        ("true; DROP TABLE t", "A semicolon"),
        ("true) OR (true", "cannot be read"),
        ("lag(f__n) OVER () = 1", "A window function"),
        ("max(f__n) = 1", 'function "max" is not allowed'),
        ("query_to_xml('select * from t', true, true, '') IS NULL", 'function "query_to_xml" is not allowed'),
        ("other.lower(a__company) = 'x'", "not allowed"),
        ("t.f__n = 1", "not allowed"),
        ("t IS NULL", 'no column "t"'),
        ("a__company::regclass IS NULL", "cannot be read|not allowed"),
        ("a__company = CURRENT_USER", "not allowed"),
        ("a__company = @x", "not allowed"),
        ("a__company = ?", "not allowed"),
        ("f__n BETWEEN SYMMETRIC 2 AND 1", "not allowed"),
        ("a__company = a__compny", 'Did you mean "a__company"'),
        ('a__company = "ACME"', "single quotes"),
        ("a__company = ACME Corp", "single quotes"),
        ("ACME = a__company AND f__m = 1", '"ACME".*\n.*"f__m"'),
        ("a__company = $1", "no column"),
        ("date(" * 19 + "1" + ")" * 19, "named like types"),
        ("a__company", "true or false"),
        ("f__n = 1, f__n = 2", "one condition"),
        ("a__company = 'open", "never closed"),
        ("MAPLOOKUP(info, 'k') = 'x'", "Write MAPLOOKUP"),
        pytest.param("(" * 21 + "true" + ")" * 21, "nested too deeply", id="parentheses"),
        pytest.param("- " * 5000 + "1", "nested too deeply", id="signs"),
        pytest.param("1" + " + 1" * 2000, "nested too deeply", id="sums"),
    ],
)
def test_only_the_listed_parts_of_sql_pass(stage, text, message):
    with pytest.raises(DefinitionError, match=f"^condition of main.t: .*({message})"):
        stage.ids(text)


@only_sqlite
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("'b' AS x__client_id", "needs a name"),
        ("f__n", "needs a name"),
        ("1 AS cp__other", "needs a name"),
        ("1 AS f__N", "already is a column"),
        ("1 AS f__a, 2 AS f__a", "already is a column"),
        ("*", "not allowed"),
        ("NULL AS a__b, d__date + 1 AS d__b", "cannot be told.*\n.*cannot be told"),
    ],
)
def test_a_custom_column_needs_a_new_name_and_a_type(stage, text, message):
    with pytest.raises(DefinitionError, match=message):
        expressions.custom_columns(text, stage.table, stage.source)


@pytest.mark.parametrize("stage", ["postgres"], indirect=True)
def test_what_the_database_would_refuse_is_refused_beforehand(stage):
    with pytest.raises(DefinitionError, match="The database refuses it"):
        expressions.condition("f__n = ACME", stage.table, stage.source)


def comparison(sign, number):
    test = {"=": operator.eq, "<": operator.lt, ">=": operator.ge}[sign]
    return f"f__n {sign} {number}", {id: n if n is None else test(n, number) for id, n in NUMBERS.items()}


def joined(word, left, right):
    decisive = word == "OR"
    pairs = {id: (left[1][id], right[1][id]) for id in NUMBERS}
    truths = {id: decisive if decisive in two else None if None in two else not decisive for id, two in pairs.items()}
    return f"({left[0]} {word} {right[0]})", truths


def negated(inner):
    return f"NOT {inner[0]}", {id: truth if truth is None else not truth for id, truth in inner[1].items()}


formulas = st.recursive(
    st.builds(comparison, st.sampled_from(["=", "<", ">="]), st.integers(-1, 8)),
    lambda inner: st.builds(joined, st.sampled_from(["AND", "OR"]), inner, inner) | st.builds(negated, inner),
    max_leaves=6,
)
PIECES = "f__n a__company t x 1 .5 '' 'a' ' \\ ( ) ) , . = = < + - * || :: AND OR NOT IN IS NULL true CASE WHEN END AS"
soup = st.lists(st.sampled_from([*PIECES.split(), "lower(", "CAST(", "INT", "FROM", "--", "OR true"]), max_size=6)


@settings(seeded, max_examples=25)
@given(formulas)
def test_a_condition_keeps_its_meaning(stage, formula):
    assert stage.ids(formula[0]) == [id for id, truth in formula[1].items() if truth]


@settings(seeded, max_examples=25)
@given(st.text("'\"\\%$?:;-/*\n é`", max_size=8))
def test_a_text_stays_that_text(stage, text):
    assert stage.values("'" + text.replace("'", "''") + "'") == [text] * 3


@only_sqlite
@settings(seeded, max_examples=200)
@given(st.sampled_from(["", "f__n = 1 ", "f__n "]), soup)
def test_any_text_is_refused_or_stays_within_its_client(stage, start, pieces):
    with suppress(DefinitionError):
        assert set(stage.ids(start + " ".join(pieces), beside="x__client_id = 'a'")) <= {1}


def test_the_groups_query_gives_its_columns_by_name(stage):
    sql = "SELECT cp__id AS X__PRIORITY, x__client_id FROM t /* all */ WHERE cp__id < 3; -- done"
    assert sorted(groups_query.rows_of(sql, stage.source)) == [("a", None, 1), ("b", None, 2)]
    sql = "WITH g AS (SELECT 7 AS x__client_id, 'one' AS x__dataload_group, NULL AS x__priority) SELECT * FROM g"
    assert groups_query.rows_of(sql, stage.source) == [("7", "one", None)]


def test_the_groups_query_is_one_select_that_only_reads(stage):
    for sql in (
        "DELETE FROM t",
        "SELECT x__client_id FROM t; DELETE FROM t",
        "WITH gone AS (DELETE FROM t RETURNING x__client_id) SELECT x__client_id FROM gone",
        "SELECT x__client_id INTO copied FROM t",
        "SELECT x__client_id FROM t FOR UPDATE",
        "SELECT x__client_id, 1 AS x__priorty FROM t",
        "SELECT x__client_id, 'soon' AS x__priority FROM t",
        "SELECT 1 AS x__priority",
        "SELECT " + "(" * 5000,
    ):
        with pytest.raises(DefinitionError, match=r"^dataload_groups_query: "):
            groups_query.rows_of(sql, stage.source)
    assert stage.ids("true") == [1, 2, 3]


@pytest.mark.parametrize("stage", ["postgres"], indirect=True)
def test_the_groups_query_cannot_write_through_a_function_or_change_the_session(stage):
    query(stage.source.connection.url, "CREATE SEQUENCE counter")
    groups_query.rows_of("SELECT set_config('default_transaction_read_only', 'off', false) x__client_id", stage.source)
    assert stage.source.rows("SHOW default_transaction_read_only") == [("on",)]
    with pytest.raises(LoadbayError, match="read-only"):
        groups_query.rows_of("SELECT nextval('counter') AS x__client_id", stage.source)
