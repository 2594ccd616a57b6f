import json

import pytest

from loadbay.core.errors import DefinitionError
from loadbay.definitions.project_file import parse_project
from tests.support import query

VERSIONS = "id, v, hdr__operation FROM store.t_history ORDER BY id, hdr__from_timestamp"
on_duckdb = pytest.mark.parametrize("store", ["duckdb"], indirect=True)


@pytest.mark.parametrize(
    ("store", "landing", "letters"), [("duckdb", None, "LDI"), ("postgresql", {}, "Ldi")], indirect=["store"]
)
def test_a_row_that_leaves_and_returns_unchanged_has_two_periods(store, landing, letters):
    store.define(landing)
    store.run()
    store.change("DELETE FROM t WHERE id = 1")
    assert store.run()["store.t"].rows_deleted == 1
    assert store.rows("id FROM store.t") == [(2,)]
    assert store.rows("id, v FROM store.t_changes WHERE hdr__deleted") == [(1, "a")]
    store.change("INSERT INTO t VALUES (1, 'a')")
    store.run()
    store.run("store", full=True)
    assert store.rows(VERSIONS) == [*((1, "a", letter) for letter in letters), (2, "b", "L")]
    periods = "hdr__to_timestamp > '9000-01-01' FROM store.t_history WHERE id = 1 AND NOT hdr__deleted ORDER BY 1"
    assert store.rows(periods) == [(False,), (True,)]


def test_columns_are_added_widened_and_hidden_under_the_views(store):
    store.run()
    store.change("ALTER TABLE t ADD w int, ALTER id TYPE numeric(12, 2); UPDATE t SET w = 7 WHERE id = 1")
    store.run()
    store.change("UPDATE t SET v = 'c' WHERE id = 2")
    store.run("erp")
    assert store.rows("id, v, w FROM store.t_live ORDER BY id") == [(1, "a", 7), (2, "c", None)]
    store.define({"method": "cdc", "changes": ["apply", "store"], "columns": {"t.v": "exclude"}})
    store.run()
    history = store.rows("id, v, w FROM store.t_history ORDER BY id, hdr__from_timestamp")
    assert history == [(1, None, None), (1, None, 7), (2, None, None)]


@on_duckdb
def test_changes_are_pruned_once_every_reader_has_them_and_numbers_go_on_rising(store):
    store.define(more=["late"])
    store.run("erp"), store.run("store")
    store.change("UPDATE t SET v = 'c' WHERE id = 1")
    store.run("erp"), store.run("store")
    [(count, last)] = store.rows("count(*), max(header__change_seq) FROM landing.t__ct")
    assert count == 2
    store.run("late")
    assert store.rows("* FROM landing.t__ct") == []
    assert store.rows("id, v FROM late.t ORDER BY id") == [(1, "c"), (2, "b")]
    store.project.drop("erp")
    store.run("erp")
    assert store.rows("min(header__change_seq) FROM landing.t__ct")[0][0] > last


@on_duckdb
def test_a_table_without_a_key_keeps_equal_rows_and_can_be_given_one(store):
    store.change("DROP TABLE t; CREATE TABLE t (id int, v text); INSERT INTO t VALUES (1, 'a'), (1, 'a'), (NULL, 'b')")
    store.define({})
    store.run()
    assert store.rows("count(*) FROM store.t") == [(3,)]
    store.define({}, tables={"t": {"key": ["ID"]}})
    assert "has 1 key more than once" in store.errors("store")
    store.define({})
    store.change("DELETE FROM t WHERE ctid = '(0,1)'")
    step = store.run()["store.t"]
    assert (step.rows_inserted, step.rows_deleted) == (0, 1)
    store.define({}, tables={"t": {"key": ["ID"]}})
    store.run("store")
    store.change("UPDATE t SET v = 'c' WHERE id IS NULL")
    assert store.run()["store.t"].rows_updated == 1
    assert store.rows("id, v FROM store.t ORDER BY v") == [(1, "a"), (None, "c")]
    assert store.rows("count(*) FROM store.t_history WHERE NOT hdr__deleted") == [(6,)]


@on_duckdb
def test_changes_without_a_copy_are_stored_too(store):
    store.define({"method": "cdc", "changes": ["store"]}, history=False)
    store.run()
    store.change("UPDATE t SET v = 'c' WHERE id = 1; INSERT INTO t VALUES (3, 'd')")
    store.run()
    store.change("DELETE FROM t WHERE id = 3")
    store.run()
    assert store.rows("id, v, hdr__deleted FROM store.t_changes ORDER BY id") == [(1, "c", False), (3, "d", True)]


@pytest.mark.parametrize("store", ["postgresql"], indirect=True)
def test_drop_keeps_the_history_unless_asked_and_nothing_foreign_is_replaced(store):
    store.define({})
    assert store.project.run("store").status == "OK"
    query(store.target, "CREATE SCHEMA store; CREATE VIEW store.t_live AS SELECT 1")
    assert "store.t_live exists, and storage did not make it" in store.errors()
    assert "store.t_live exists" in store.command("check").stderr
    query(store.target, "DROP VIEW store.t_live")
    assert "it is the first load" in json.dumps(store.command("run", "store", "--dry-run", "--json").stdout)
    store.run("store")
    store.project.drop("store")
    store.change("UPDATE t SET v = 'c' WHERE id = 1")
    store.run()
    assert store.rows(VERSIONS) == [(1, "a", "L"), (1, "c", "u"), (2, "b", "L")]
    store.project.drop("store", data=True)
    assert store.rows("table_name FROM information_schema.tables WHERE table_schema = 'store'") == []


@on_duckdb
def test_a_landing_that_starts_afresh_is_compared_again(store):
    store.define({})
    store.run()
    store.project.drop("erp", data=True)
    store.change("DELETE FROM t WHERE id = 1")
    assert store.run()["store.t"].rows_deleted == 1


def test_a_landing_load_that_does_not_exist_is_named_with_its_line():
    text = "loads:\n  erp: {kind: replicate, from: '*@warehouse'}\n  s: {kind: storage, from: {load: epr}, to: s.*}"
    with pytest.raises(DefinitionError, match=r"line 3: .*epr"):
        parse_project(text, "loadbay.yaml", {})
