import json
from decimal import Decimal

import pytest

from tests.loads.distribute.stages import Stage, at, written
from tests.support import loadbay, query


def test_rows_are_routed_by_exact_bytes_under_a_case_blind_collation(stage_in_each):
    stage, collation = stage_in_each, "NOCASE"
    if stage.source.startswith("postgres"):
        stage.sql(f"CREATE COLLATION {collation} (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    stage.sql("DROP TABLE out_orders")
    stage.sql(f"CREATE TABLE out_orders (cp__id TEXT, x__client_id TEXT COLLATE {collation}, x__timestamp TIMESTAMP)")
    clients = ["Acme", "acme", "o'b.\"c", "x" * 63 + "a", "x" * 63 + "b"]
    stage.define([{"id": f"w{n}", "client_id": client} for n, client in enumerate(clients)])
    for round in (0, 1):
        stage.insert(
            "out_orders", *((f"{n}{round}", c, at(20 - 3 * n + round)) for n, c in enumerate([*clients, "ACME"]))
        )
        stage.run()
    assert [stage.rows(f"w{n}") for n in range(5)] == [[(f"{n}0",), (f"{n}1",)] for n in range(5)]
    assert written(stage.run()) == 0


def test_a_table_of_another_client_is_refused(stage):
    stage.order(1, "Oslo", "acme", at(1))
    stage.run()
    stage.define([{"id": "acme", "client_id": "other"}])
    error = stage.project.run().steps[0].error
    assert 'holds the rows of the client "acme"' in error and "loadbay drop tenants --workspace acme --data" in error


def test_a_row_moves_to_another_client_with_a_deletion_for_the_old_one(stage):
    stage.order(1, "Oslo", "acme", at(1))
    stage.run()
    stage.sql(f"UPDATE out_orders SET x__client_id = 'globex', x__timestamp = '{at(2)}'")
    stage.order(1, None, "acme", at(2), deleted=True)
    stage.run()
    assert (stage.rows("acme"), stage.rows("globex")) == ([], [(1, "Oslo")])


def test_one_broken_workspace_fails_alone_and_is_all_that_a_resume_writes(stage_in_each):
    stage, ids = stage_in_each, [f"c{n:02}" for n in range(12)]
    stage.define(ids)
    stage.insert("out_orders", *((1, "Oslo", id, at(1), False) for id in ids))
    if not stage.target.startswith("sqlite"):
        query(stage.target, "CREATE SCHEMA ws_c07")
    query(stage.target, f"CREATE TABLE {stage.table('c07')} (id INTEGER, city TEXT CHECK (city <> 'Oslo'))")
    execution = stage.project.run("tenants", full=True)
    [line] = [line for line in execution.steps[0].error.splitlines() if line.startswith("Workspace")]
    assert line.startswith('Workspace "c07", dataset orders: ') and "constraint" in line.lower()
    assert sorted(stage.positions()) == [id for id in ids if id != "c07"]
    query(stage.target, f"DROP TABLE {stage.table('c07')}")
    assert stage.project.resume("tenants").status == "OK"
    assert {id: position["version"] for id, position in stage.positions().items()} == dict.fromkeys(ids, 1)
    assert stage.rows("c07") == [(1, "Oslo")]


@pytest.mark.parametrize("point", ["in_write:2", "before_commit", "after_commit"])
def test_a_kill_among_tied_rows_loses_and_repeats_none(stage, point):
    stage.with_events()
    stage.sql(f"INSERT INTO out_events SELECT 'same', if(range % 2, 'acme', 'globex'), '{at(1)}' FROM range(50000)")
    assert loadbay("run", cwd=stage.root, env={"LOADBAY_CRASH_AT": point}).returncode < 0
    stage.run()
    assert len(stage.events("acme")) == len(stage.events("globex")) == 25_000
    assert len(json.dumps(stage.positions("events")["acme"])) < 1000


def test_a_window_does_not_adopt_rows_that_someone_else_left(stage):
    query(stage.target, "CREATE SCHEMA ws_acme; CREATE TABLE ws_acme.orders AS SELECT 5 AS id, 'theirs' AS city")
    stage.order(1, "Oslo", "acme", at(1))
    assert "loaded otherwise" in stage.project.run("tenants", start=at(1)).steps[0].error
    stage.run()
    assert stage.rows("acme") == [(1, "Oslo")]


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg"])
def test_numbered_clients_are_routed_and_an_odd_value_changes_only_its_own_table(tmp_path, postgres_url, scheme):
    stage = Stage(tmp_path, postgres_url, f"duckdb:///{tmp_path}/target.duckdb")
    stage.sql("CREATE TABLE out_fees (f__fee NUMERIC(5, 1), x__client_id INTEGER, x__timestamp TIMESTAMPTZ)")
    stage.insert("out_fees", ("1.5", 7, at(1)), ("NaN", 8, at(1)))
    stage.source = postgres_url.replace("postgresql", scheme, 1)
    stage.define(["7", "007", "8", "acme"])
    stage.source = postgres_url
    stage.run()
    stage.insert("out_fees", ("2.5", 7, at(1)))
    stage.run()
    found = [stage.rows(id, "fees", "fee") for id in ("7", "007", "8", "acme")]
    assert found == [[(Decimal("1.5"),), (Decimal("2.5"),)], [], [("NaN",)], []]


def test_one_broken_workspace_of_many_chunks_is_all_that_a_resume_writes(stage):
    ids = [f"c{n:03}" for n in range(800)]
    stage.define(ids)
    stage.insert("out_orders", *((1, "Oslo", id, at(1), False) for id in ids))
    query(stage.target, "CREATE SCHEMA ws_c407")
    query(stage.target, f"CREATE TABLE {stage.table('c407')} (id INTEGER, city TEXT CHECK (city <> 'Oslo'))")
    assert [step.status for step in stage.project.run("tenants").steps].count("ERROR") == 1
    assert sorted(stage.positions()) == [id for id in ids if id != "c407"]
    query(stage.target, f"DROP TABLE {stage.table('c407')}")
    assert [(step.status, step.rows_inserted) for step in stage.project.resume("tenants").steps] == [("OK", 1)]
    assert {id: position["version"] for id, position in stage.positions().items()} == dict.fromkeys(ids, 1)
