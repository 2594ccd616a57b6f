import sys
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

import pytest

from loadbay.connectors import open_source
from loadbay.connectors.source import NeedsText
from loadbay.core.environment import Connection, Environment
from loadbay.core.errors import DefinitionError, LoadbayError
from loadbay.core.steps import StepContext
from loadbay.core.types import TEXT
from tests.support import query

DRIVERS = {"sqlite": "pysqlite", "postgresql": "psycopg", "mysql": "pymysql"}
WORDS = "100% o'k :a \\"
ROW = (2**53 + 1, Decimal("19.99"), 0.1 + 0.2, WORDS, date(7, 3, 1), datetime(2026, 1, 2, 3, 4, 5), "24:00:00", True)


@pytest.fixture(params=DRIVERS)
def url(request, tmp_path):
    if request.param == "sqlite":
        query(url := f"sqlite:///{tmp_path}/a b.db", "pragma journal_mode = wal")
    else:
        url = request.getfixturevalue("mysql_url" if request.param == "mysql" else "postgres_url")
    moment, words = ("datetime", WORDS + "\\") if request.param == "mysql" else ("timestamp", WORDS)
    columns = f"id bigint, price decimal(9,2), ratio double precision, words text, day date, at {moment}, span time"
    query(url, f"create table t ({columns}, ok boolean, primary key (id))")
    values = "19.99, 0.30000000000000004, '{}', '0007-03-01', '2026-01-02 03:04:05', '24:00:00', true"
    query(url, f"insert into t values ({ROW[0]}, {values.format(words.replace(chr(39), 2 * chr(39)))})")
    query(url, "insert into t (id, words) values (1, '')")
    query(url, "create view v as select id from t")
    return url


def opened(url, root):
    scheme = url.partition(":")[0]
    url = url.replace(scheme, f"{scheme}+{DRIVERS[scheme]}", 1) if scheme in DRIVERS else url
    return open_source(Connection("shop", url), StepContext(Environment(root)))


@pytest.fixture
def source(url, tmp_path):
    with opened(url, tmp_path) as source:
        yield source


def described(source, name="t"):
    [table] = source.tables(lambda each: (each.schema, each.name) == (source.default_schema, name))
    return table


def read(source, table, columns=None, **options):
    batches = source.read(table, columns or table.columns, **options)
    return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]


def test_types_keys_and_views_come_from_the_inspector(source):
    table, view = described(source), described(source, "v")
    assert (table.key, table.is_view, view.key, view.is_view) == (("id",), False, (), True)
    assert read(source, table, order=["id"]) == [(1, None, None, "", None, None, None, None), ROW]
    assert source.missing_rights([table, view]) == []


def test_a_value_is_found_again_by_its_text(source):
    table = described(source)
    for column in table.columns:
        [(text,)] = read(source, table, [replace(column, type=TEXT)], where="id > 1")
        assert read(source, table, where=f"{source.quote(column.name)} = {source.literal(text, column)}") == [ROW]


def test_a_snapshot_outlasts_other_commits_and_an_abandoned_read(source, url):
    table = described(source)
    with source.snapshot():
        query(url, "delete from t")
        with closing(source.read(table, table.columns)) as batches:
            next(batches)
        assert len(read(source, table)) == 2
    assert read(source, table) == []


def test_the_session_cannot_write_and_survives_trying(source):
    with pytest.raises(LoadbayError, match=r"(?i)read.?only"):
        source.rows("delete from t")
    assert source.rows("select count(*) from t") == [(2,)]


@pytest.mark.parametrize(
    ("type", "value"), [("integer", "2.6"), ("integer", "abc"), ("boolean", "5"), ("decimal(5,2)", "1.005")]
)
def test_a_value_that_its_type_cannot_hold_needs_text(tmp_path, type, value):
    query(url := f"sqlite:///{tmp_path}/a.db", f"create table t (a {type})")
    query(url, f"insert into t values ('{value}')")
    with opened(url, tmp_path) as source:
        table = described(source)
        with pytest.raises(NeedsText):
            read(source, table)
        assert read(source, table, [replace(table.columns[0], type=TEXT)]) == [(value,)]


@pytest.mark.parametrize(
    ("url", "type", "value"),
    [
        ("postgresql", "date", "infinity"),
        ("postgresql", "numeric(9,2)", "NaN"),
        ("mysql", "date", "0000-00-00"),
    ],
    indirect=["url"],
)
def test_a_value_that_python_cannot_hold_needs_text(source, url, type, value):
    query(url, f"create table odd (a {type}); insert into odd values ('{value}')")
    table = described(source, "odd")
    with source.snapshot():
        with pytest.raises(NeedsText):
            read(source, table)
        assert read(source, table, [replace(table.columns[0], type=TEXT)]) == [(value,)]


def test_a_missing_file_is_not_made(tmp_path):
    with pytest.raises(LoadbayError, match="unable to open"), opened("sqlite:///none.db", tmp_path):
        pass
    assert not list(tmp_path.iterdir())


def test_an_unknown_scheme_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    with pytest.raises(DefinitionError, match="no driver for nosuch://"), opened("nosuch:///a", tmp_path):
        pass
    monkeypatch.delitem(sys.modules, "loadbay.connectors.generic.source")
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    with pytest.raises(DefinitionError, match=r"loadbay\[sqlalchemy\]"), opened("nosuch:///a", tmp_path):
        pass
