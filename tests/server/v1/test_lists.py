import random
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from loadbay.operations import outcomes, pages, status
from loadbay.operations.metrics import figures
from tests.server.v1.calls import call, ended, queue, walk
from tests.support import query

PROJECT = """
loads:
  sales: {kind: files, from: inbox/*.csv, to: sales@warehouse, reject_limit: 9, settle: 0s, columns: {n: {type: int}}}
  broken: {kind: execute, command: ["false"], schedule: {cron: "0 0 29 2 *"}}
  tenants: {kind: distribute, from: stage.out_*@warehouse, to: "ws_${client_id}.*@warehouse", workspaces: [a, b, c]}
"""


def deliver(root, names):
    (root / "inbox").mkdir(exist_ok=True)
    for name in names:
        (root / "inbox" / f"{name}.csv").write_text(f"n,word\n{name},good\nx{name},bad\n")


def metrics(api):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return {(s.name, *map(s.labels.get, sorted(s.labels))): s.value for family in families for s in family.samples}


def test_files_rejects_and_datasets_come_in_pages(serve, tmp_path):
    api = serve(PROJECT).client()
    assert call(api, "GET", "/loads/sales/files") == {"items": [], "next": None}
    for names in ([1, 2, 3], [4, 5]):
        deliver(tmp_path, names)
        assert ended(api, queue(api, "sales"))["status"] == "OK"
    assert [each["file"] for each in walk(api, "/loads/sales/files", 2)] == [f"{n}.csv" for n in (5, 4, 3, 2, 1)]
    assert sorted(each["text"] for each in walk(api, "/loads/sales/rejects", 2)) == [f"x{n},bad" for n in range(1, 6)]
    assert "kind execute" in call(api, "GET", "/loads/broken/files", expect=400)["detail"]
    call(api, "GET", "/loads/sales/files?limit=1001", expect=422)


def test_dataset_states_come_by_workspace(serve, tmp_path):
    stage = "create schema stage; create table stage.out_t as select 1 as cp__id, 'b' as x__client_id"
    query(f"duckdb:///{tmp_path}/warehouse.duckdb", stage)
    api = serve(PROJECT).client()
    ended(api, queue(api, "tenants", {"workspaces": ["b"]}))
    states = walk(api, "/loads/tenants/datasets", 2)
    assert [(each["workspace"], each["is_loaded"]) for each in states] == [("a", False), ("b", True), ("c", False)]


def test_counters_do_not_fall_when_history_is_pruned(serve, tmp_path):
    server = serve(PROJECT)
    api = server.client()
    assert metrics(api)["loadbay_executions_total", "broken", "ERROR"] == 0
    for name in (1, 2, 3):
        deliver(tmp_path, [name])
        for plan in ("sales", "broken"):
            ended(api, queue(api, plan))
    before = metrics(api)
    assert before["loadbay_executions_total", "broken", "ERROR"] == 3
    assert before["loadbay_rows_total", "inserted", "sales"] == before["loadbay_rows_total", "rejected", "sales"] == 3
    assert (before["loadbay_load_failed", "broken"], before[("loadbay_ok",)]) == (1, 0)
    assert before["loadbay_execution_duration_seconds_sum", "sales", "OK"] > 0
    assert ("loadbay_load_last_success_timestamp_seconds", "sales") in before
    with server.project.catalog() as catalog:
        list(catalog.retention.prune(catalog.now() + timedelta(days=2), timedelta(days=1)))
    assert len(walk(api, "/executions", 50)) == 2
    assert metrics(api) == before


def test_the_depth_of_the_queue_is_a_metric(serve):
    api = serve(PROJECT, scheduler=False).client()
    for number in range(3):
        queue(api, "broken", {"params": {"n": number}})
    call(api, "POST", "/executions/1/cancel")
    found = metrics(api)
    assert (found["loadbay_queue_depth", "broken"], found["loadbay_executions_total", "broken", "CANCELED"]) == (2, 1)


def add_history(catalog, ids):
    """Return each execution's id, plan, status and load."""
    choose, now = random.Random(1).choice, catalog.now()
    rows = [(id, choose(["sales", "all"]), choose(["OK", "ERROR"]), choose(["sales", "broken"])) for id in ids]
    catalog.database.change_many(
        'INSERT INTO execution (id, plan, status, "trigger", created_time, end_time) '
        "VALUES (?, ?, ?, 'MANUAL', ?, ?)",
        [(*row[:3], now, now) for row in rows],
    )
    catalog.database.change_many(
        "INSERT INTO execution_step (execution_id, name, load, position, part, status) VALUES (?, ?, ?, 0, 0, 'OK')",
        [(row[0], f"step{part}", row[3]) for row in rows for part in range(3)],
    )
    return rows


@pytest.mark.parametrize("limit", [1, 7, 60])
def test_pages_of_history_hold_each_execution_once(serve, limit):
    server = serve(PROJECT, scheduler=False)
    with server.project.catalog() as catalog:
        rows = [dict(zip(["id", "plan", "status", "load"], r, strict=True)) for r in add_history(catalog, range(1, 21))]
    for chosen in ({}, {"plan": "all"}, {"status": "OK"}, {"plan": "all", "status": "ERROR"}, {"load": "broken"}):
        found = walk(server.client(), "/executions", limit, **chosen)
        assert [each["id"] for each in found] == [row["id"] for row in rows[::-1] if chosen.items() <= row.items()]
        assert "steps" not in found[0]


def test_a_longer_history_makes_no_list_cost_more(serve):
    project = serve(PROJECT, scheduler=False).app.state.project

    def instructions():
        counted = []
        with project.catalog() as catalog:
            catalog.database._connection.set_progress_handler(lambda: counted.append(1), 10)
        for chosen in ({}, {"plan": "all"}, {"status": "TIMEOUT"}, {"plan": "all", "status": "TIMEOUT"}):
            pages.executions(project, **chosen)
        pages.executions(project, load="broken", before=290)
        for listed in (pages.status, pages.loads, pages.plans, pages.schedules, figures):
            listed(project)
        with project.catalog() as catalog:
            catalog.executions.newest_by_plan()
        assert outcomes.latest(project, "all")[1] is None
        return len(counted)

    costs = []
    for ids in (range(1, 300), range(300, 6000)):
        with project.catalog() as catalog:
            add_history(catalog, ids)
            catalog.database.change("UPDATE execution SET status = 'ERROR' WHERE plan = 'all'")
        costs.append(instructions())
    assert 0 < costs[1] < costs[0] * 1.1


def test_one_load_is_read_without_working_out_the_others(serve, monkeypatch):
    api, asked, original = serve(PROJECT, scheduler=False).client(), [], status._load_status
    monkeypatch.setattr(status, "_load_status", lambda name, *rest: asked.append(name) or original(name, *rest))
    assert call(api, "GET", "/loads/sales")["name"] == "sales"
    assert asked == ["sales"]
    assert 'Did you mean "sales"?' in call(api, "GET", "/loads/sale", expect=404)["detail"]
    call(api, "GET", "/loads/all", expect=404)


def test_a_wrong_route_or_method_says_where_the_routes_are_listed(serve):
    api = serve(PROJECT, scheduler=False).client()
    assert "openapi.json" in call(api, "GET", "/runs", expect=404)["detail"]
    assert "openapi.json" in call(api, "GET", "/executions/1/resume", expect=405)["detail"]
