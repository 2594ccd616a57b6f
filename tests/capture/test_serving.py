"""The examples of docs/change-capture.md, and a continuous load under a real `serve`."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from loadbay import Project
from loadbay.operations.positions import positions
from loadbay.operations.project import ProjectHandle
from tests.servers.receivers import webhook
from tests.support import LOADBAY, loadbay, query, wait_until

PAGE = (Path(__file__).parents[2] / "docs/change-capture.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def create_tables(url):
    query(url, "CREATE TABLE orders (id int PRIMARY KEY, qty int)")
    query(url, "INSERT INTO orders VALUES (1, 1)")
    query(url, "CREATE VIEW totals AS SELECT count(*) AS n FROM orders")


def test_a_continuous_load_follows_its_source_and_drains(tmp_path, source_url):
    create_tables(source_url)
    load = {"kind": "replicate", "from": "*@src", "method": "cdc", "schedule": "continuous"}
    (tmp_path / "loadbay.yaml").write_text(json.dumps({"connections": {"src": source_url}, "loads": {"erp": load}}))
    project, warehouse = Project(tmp_path), f"duckdb:///{tmp_path}/warehouse.duckdb"

    def has(*rows):
        return query(warehouse, "SELECT id, qty FROM orders ORDER BY id") == list(rows)

    with subprocess.Popen([LOADBAY, "serve", "--port", "0"], cwd=tmp_path) as serve:
        try:
            wait_until(
                lambda: any(
                    step.rows_inserted
                    for e in project.history()
                    for step in project.show(e.id).steps
                    if "orders" in step.name
                )
            )
            query(source_url, "INSERT INTO orders VALUES (2, 2)")
            wait_until(lambda: has((1, 1), (2, 2)), interval=0.2)
            wait_until(lambda: len(project.history()) > 1)
            query(source_url, "UPDATE orders SET qty = 5 WHERE id = 1")
            wait_until(lambda: has((1, 5), (2, 2)), interval=0.2)
            assert project.status().loads[0].lag_seconds is not None
        finally:
            serve.terminate()
            # Well within the minute for which a stream waits if nothing ends it.
            assert serve.wait(30) == 0
    assert {each.status for each in project.history()} <= {"OK", "SCHEDULED"}
    assert sum(step.name == "erp.totals" for e in project.history() for step in project.show(e.id).steps) == 1


@pytest.fixture
def documented(tmp_path, logged_postgres, monkeypatch):
    create_tables(logged_postgres)
    monkeypatch.setenv("ERP_URL", logged_postgres)
    (tmp_path / "loadbay.yaml").write_text(blocks("yaml")[0])
    return Project(tmp_path)


def test_the_documented_commands_work(documented, tmp_path, logged_postgres):
    assert documented.run().status == "OK"
    query(logged_postgres, "UPDATE orders SET qty = 2")
    for line in "".join(blocks("sh")).splitlines():
        done = loadbay(*shlex.split(line)[1:], cwd=tmp_path)
        assert done.returncode == 0, (line, done.stdout, done.stderr)
    assert not query(logged_postgres, "SELECT 1 FROM pg_replication_slots WHERE database = current_database()")


def test_a_tables_position_moves_with_the_log(documented, tmp_path, logged_postgres):
    places = []
    for qty in (2, 3):
        query(logged_postgres, f"UPDATE orders SET qty = {qty}")
        assert documented.run().status == "OK"
        [orders] = [each for each in positions(ProjectHandle(tmp_path), "erp_copy") if each.table.endswith(".orders")]
        assert orders.method == "the source's log"
        places.append(int(orders.reached))
    assert places[0] < places[1]


def test_a_slot_is_alerted_on_and_listed_until_it_is_dropped(documented, tmp_path, logged_postgres):
    slots = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
    assert documented.run().status == "OK"
    [(slot,)] = query(logged_postgres, slots)
    query(logged_postgres, "CREATE SCHEMA busy; CREATE TABLE busy.t AS SELECT generate_series(1, 50000)")
    wait_until(lambda: documented.status().loads[0].retained_bytes > 1 << 20, interval=0.2)
    with webhook() as hook:
        page = (
            blocks("yaml")[0].replace("10GB", "1MB")
            + f"  ping: {{kind: execute, sql: select 1}}\nalerts: ['{hook.url}']"
        )
        (tmp_path / "loadbay.yaml").write_text(page)
        assert documented.status().loads[0].late
        documented.run("ping")
        assert [alert["title"] for alert in hook.received] == ["loadbay: erp_copy is late"]
    (tmp_path / "loadbay.yaml").write_text("loads: {}")
    said = loadbay("status", cwd=tmp_path).stdout
    assert slot in said and "loadbay drop erp_copy" in said
    documented.drop("erp_copy")
    assert query(logged_postgres, slots) == query(logged_postgres, "SELECT 1 FROM pg_publication") == []
    assert not documented.status().abandoned_slots
