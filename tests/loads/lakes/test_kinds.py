from datetime import datetime

import pytest

from loadbay import copy
from loadbay.core.errors import LoadbayError
from loadbay.loads.replicate import ranges

ITEMS = """CREATE TABLE items (id int PRIMARY KEY, name text, seen timestamp);
           INSERT INTO items SELECT n, 'n' || n, timestamp '2026-01-01' + to_days(n::int) FROM range(1, 4) t (n)"""
STAGE = """CREATE SCHEMA stage;
           CREATE TABLE stage.out_orders (cp__id int, f__amount int, x__client_id text, x__timestamp timestamp);
           INSERT INTO stage.out_orders VALUES (1, 10, 'acme', '2026-04-01'), (1, 99, 'globex', '2026-04-02')"""
CURSOR = {"method": "cursor", "cursor": "seen"}
TENANTS = {"kind": "distribute", "from": "stage.out_*@erp", "to": "ws_${id}.*@lake", "workspaces": ["acme", "globex"]}


def test_a_reload_is_checked_queried_verified_and_dropped(site, monkeypatch):
    monkeypatch.setattr(ranges, "is_large", lambda copy: True)
    site.change(ITEMS)
    site.replicate()
    assert site.problems() == ""
    assert not (site.root / "lake").exists()
    site.sync()
    site.change("DELETE FROM items WHERE id = 1; ALTER TABLE items ADD size int DEFAULT 7")
    assert not site.project.verify("sync").equal
    site.sync()
    assert site.rows("raw.items", "id", "size") == [(2, 7), (3, 7)]
    assert site.project.sql("SELECT sum(id) FROM raw.items", on="lake").rows == [(5,)]
    assert site.project.verify("sync").equal
    assert site.project.drop("sync", data=True).tables == ["raw.items"]
    assert not list((site.root / "lake").rglob("*.parquet"))
    assert site.sync() == (2, 0, 0)


@pytest.mark.parametrize("keys", [{"method": "compare"}, CURSOR], ids=str)
def test_only_what_has_changed_is_written(delta, keys):
    delta.change(ITEMS)
    delta.replicate(**keys)
    assert delta.sync() == (3, 0, 0)
    delta.change("UPDATE items SET name = 'x', seen = '2026-02-01' WHERE id = 3")
    delta.change("INSERT INTO items VALUES (4, NULL, '2026-02-02')")
    assert delta.sync() == (1, 1, 0)
    assert delta.rows("raw.items", "id", "name") == [(1, "n1"), (2, "n2"), (3, "x"), (4, None)]


def test_a_difference_is_repaired(site):
    site.change(ITEMS)
    site.replicate()
    site.sync()
    site.change("UPDATE items SET name = 'x' WHERE id = 2; DELETE FROM items WHERE id = 3")
    assert [verdict.status for verdict in site.project.verify("sync", repair=True).tables] == ["repaired"]
    assert site.rows("raw.items", "id", "name") == [(1, "n1"), (2, "x")]


def test_a_column_that_is_excluded_later_leaves_the_table(site):
    site.change(ITEMS)
    site.replicate()
    site.sync()
    site.replicate(columns={"name": "exclude"})
    site.sync()
    assert site.rows("raw.items")[0] == (1, datetime(2026, 1, 2))


def test_a_failed_test_keeps_the_table_as_it_was(site):
    site.change(ITEMS)
    site.replicate(to="raw.items@lake", tests=[{"not_null": "name"}], **{"from": "items@erp"})
    site.sync()
    site.change("UPDATE items SET name = NULL")
    assert "name" in site.errors()
    assert site.rows("raw.items", "name") == [("n1",), ("n2",), ("n3",)]


def test_copy_makes_a_table_and_adds_to_it(site):
    site.change(ITEMS)
    source, target = f"items@{site.source}", f"raw.items@{site.url}"
    copy(source, target)
    with pytest.raises(LoadbayError, match="exists"):
        copy(source, target)
    copy(source, target, mode="append")
    assert site.rows("raw.items", "id") == [(1,), (1,), (2,), (2,), (3,), (3,)]


def test_models_read_the_lake_and_each_other_after_its_load(site):
    site.change(ITEMS)
    (site.root / "a_total.sql").write_text("SELECT sum(id)::int AS total FROM odd")
    (site.root / "odd.sql").write_text("SELECT id FROM raw.items WHERE id % 2 = 1")
    (site.root / "loadbay.yaml").write_text(f"""
        connections: {{erp: "{site.source}", lake: "{site.url}"}}
        loads:
          a_models: {{kind: transform, sql: "*.sql", to: "marts.*@lake"}}
          landing: {{kind: replicate, from: "*@erp", to: "raw.*@lake"}}""")
    assert site.project.run().status == "OK"
    assert site.rows("marts.a_total") == [(4,)]
    site.change("INSERT INTO items (id) VALUES (5)")
    (site.root / "odd.sql").write_text("SELECT name, id FROM raw.items WHERE id % 2 = 1")
    assert site.project.run().status == "OK"
    assert site.rows("marts.a_total") == [(9,)]


def test_a_model_is_merged(delta):
    delta.define(kind="transform", sql="m.sql", to="marts.*@lake", materialize="merge", tables={"m": {"key": "id"}})
    for rows in ("(1, 'a'), (2, 'b')", "(2, 'c'), (3, 'd')"):
        (delta.root / "m.sql").write_text(f"SELECT * FROM (VALUES {rows}) t (id, v)")
        delta.sync()
    assert delta.rows("marts.m") == [(1, "a"), (2, "c"), (3, "d")]


def test_a_result_is_stored(site):
    site.change(ITEMS)
    site.define(kind="execute", sql="SELECT max(id) FROM items", connection="erp", target_data_uri="log.tops@lake")
    site.sync()
    site.sync()
    assert site.rows("log.tops") == [(3,), (3,)]


def test_workspaces_get_their_own_rows_once_when_a_commit_stops_halfway(delta):
    delta.change(STAGE)
    delta.define(**TENANTS)
    delta.sync()
    delta.change("INSERT INTO stage.out_orders VALUES (1, 11, 'acme', '2026-05-01'), (2, 5, 'globex', '2026-05-01')")
    delta.cut_off(after=1)
    delta.sync()
    assert (delta.rows("ws_acme.orders"), delta.rows("ws_globex.orders")) == ([(1, 11)], [(1, 99), (2, 5)])
    assert delta.project.verify("sync").equal
    assert delta.project.drop("sync", workspace=["globex"], data=True).tables == ["ws_globex.orders"]


def test_workspaces_in_folders_are_reloaded(parquet):
    parquet.change(f"{STAGE}; ALTER TABLE stage.out_orders DROP x__timestamp")
    parquet.define(**TENANTS)
    parquet.sync()
    parquet.change("UPDATE stage.out_orders SET f__amount = 11 WHERE x__client_id = 'acme'")
    parquet.sync()
    assert (parquet.rows("ws_acme.orders"), parquet.rows("ws_globex.orders")) == ([(1, 11)], [(1, 99)])


@pytest.mark.parametrize(
    ("format", "load", "advice"),
    [
        ("csv", {"kind": "replicate", "from": "*@erp", "method": "compare"}, "Use method: reload"),
        ("jsonl", {"kind": "replicate", "from": "*@erp", "tables": {"items": CURSOR}}, "Use method: reload"),
        ("parquet", {"kind": "replicate", "from": "*@erp", "method": "cdc"}, "Use changes: [store]"),
        ("parquet", {"kind": "transform", "sql": "m.sql", "materialize": "compare"}, "Use materialize: table"),
        ("delta", {"kind": "transform", "sql": "m.sql", "materialize": "view"}, "Use materialize: table"),
        ("parquet", TENANTS, "LOAD_MODE: FULL"),
    ],
)
def test_what_a_format_cannot_do_is_refused_before_anything_is_written(delta, format, load, advice):
    delta.url = delta.url.replace("delta:", f"{format}:")
    delta.change(f"{ITEMS}; {STAGE}")
    (delta.root / "m.sql").write_text("SELECT 1 AS n")
    delta.define(**{"to": "*@lake"} | load)
    assert advice in delta.problems(offline=load is not TENANTS)
    assert advice in delta.errors()
    assert not (delta.root / "lake").exists()


def test_copy_does_not_merge_into_a_folder(parquet):
    parquet.change(ITEMS)
    with pytest.raises(LoadbayError, match="Use --mode append or replace"):
        copy(f"items@{parquet.source}", f"items@{parquet.url}", mode="merge")


def test_storage_and_marts_are_sent_to_a_database(delta):
    (delta.root / "loadbay.yaml").write_text(f"""
        connections: {{erp: "{delta.source}", lake: "{delta.url}"}}
        loads:
          landing: {{kind: replicate, from: "*@erp", to: "raw.*@lake"}}
          sync: {{kind: storage, from: {{load: landing}}, to: "store.*@lake"}}
          star:
            kind: mart
            to: "star.*@lake"
            dimensions: {{items: {{from: store.items, key: [id]}}}}""")
    assert "kind: storage cannot run on the lake" in delta.errors()
    assert delta.problems(offline=True).count("Land the tables in DuckDB or PostgreSQL") == 2
