from datetime import datetime
from decimal import Decimal

import pytest

from loadbay.connectors import open_source
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError, LoadbayError
from loadbay.core.steps import StepContext
from tests.support import query


def opened(url, folder):
    environment = Environment(folder)
    return open_source(environment.connection(url), StepContext(environment))


def described(source):
    return {table.name.name: table for table in source.tables(lambda name: True)}


def read(source, table, *rest):
    return [row for batch in source.read(table, table.columns, *rest) for row in batch.to_pylist()]


def test_tables_views_and_keys_come_from_the_catalogue(target_url, tmp_path):
    query(target_url, "create table t (a int, b text, c numeric(10,2), d timestamp, primary key (b, a))")
    query(target_url, "insert into t values (10, '', 0.99, '2026-01-02 03:04:05'), (9, 'it''s', null, null)")
    query(target_url, "create view v as select a from t")
    with opened(target_url, tmp_path) as source, source.snapshot():
        table, view = described(source).values()
        assert (table.key, table.is_view, view.is_view) == (("b", "a"), False, True)
        assert table.name.schema == source.default_schema
        assert read(source, table, None, ["a"]) == [
            {"a": 9, "b": "it's", "c": None, "d": None},
            {"a": 10, "b": "", "c": Decimal("0.99"), "d": datetime(2026, 1, 2, 3, 4, 5)},
        ]
        for column in table.columns:
            [(text,)] = source.rows(f"select {source.text_of(column.name, column)} from t where a = 10")
            assert read(
                source, view, f"a in (select a from t where {column.name} = {source.literal(text, column)})"
            ) == [{"a": 10}]


def test_a_source_cannot_be_written(target_url, tmp_path):
    query(target_url, "create table t (a int)")
    with opened(target_url, tmp_path) as source, pytest.raises(LoadbayError, match=r"read.?only"):
        source.rows("insert into t values (1) returning a")


@pytest.mark.parametrize("scheme", ["duckdb", "sqlite"])
def test_a_missing_file_is_an_error_and_is_not_made(scheme, tmp_path):
    with pytest.raises(DefinitionError, match="does not exist"), opened(f"{scheme}:///none.db", tmp_path):
        pass
    assert not list(tmp_path.iterdir())
