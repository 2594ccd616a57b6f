import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from loadbay.catalog.steps import Attempt
from loadbay.operations.run import resume
from tests.server.serving import served
from tests.server.v1.calls import call, ended, queue, walk
from tests.support import loadbay, wait_until

SECRET, KEY = "hunter2-of-the-plan", "first-line-of-a-key\nsecond-line-of-a-key"
PROJECT = """
loads:
  first: {kind: execute, command: [sh, -c, "echo ran >> first.txt"]}
  gate: {kind: execute, command: [test, -e, open], needs: [first]}
  slow: {kind: execute, command: [sleep, "60"]}
  tell:
    kind: execute
    command: [sh, -c, "env | grep -A1 ^LOADBAY_PARAM | tee seen.txt >&2; test -e open"]
  keep: {kind: execute, sql: "create table kept as select ${note} as note"}
  tenants: {kind: distribute, from: stage.out_*@warehouse, to: "ws_${client_id}.*@warehouse", workspaces: [acme]}
plans:
  both: {loads: [first, gate]}
"""


def test_a_failed_run_reads_as_on_the_command_line_and_resumes_through_the_queue(serve, tmp_path):
    api = serve(PROJECT).client("operator")
    failed = ended(api, queue(api, "both", {"params": {"n": 3, "on": True}, "reference": "T-1"}))
    assert (failed["status"], failed["params"]) == ("ERROR", {"n": "3", "on": "true"})
    assert failed == json.loads(loadbay("show", failed["id"], "--json", cwd=tmp_path).stdout)
    assert {step["name"]: step["needs_loads"] for step in walk(api, "/executions/1/steps", 1)} == {
        "first": [],
        "gate": ["first"],
    }

    (tmp_path / "open").touch()
    resumed = ended(api, call(api, "POST", "/executions/1/resume", expect=201)["id"])
    assert (resumed["status"], resumed["resumed_from"], resumed["params"]) == ("OK", 1, failed["params"])
    assert (tmp_path / "first.txt").read_text() == "ran\n"
    assert "by execution 2" in call(api, "POST", "/executions/1/resume", expect=409)["detail"]
    assert "none to resume" in call(api, "POST", "/executions/2/resume", expect=409)["detail"]


def test_cancel_stops_a_run_and_takes_another_out_of_the_queue(serve):
    api = serve(PROJECT).client("operator")
    running = queue(api, "slow")
    wait_until(lambda: call(api, "GET", "/loads/slow")["running"])
    waiting = queue(api, "slow")
    call(api, "POST", f"/executions/{running}/resume", expect=409)
    assert call(api, "POST", f"/executions/{waiting}/cancel")["status"] == "CANCELED"
    call(api, "POST", f"/executions/{running}/cancel")
    assert ended(api, running)["status"] == "CANCELED"


def test_a_person_may_resume_a_step_that_was_cut_off(serve, tmp_path):
    server = serve(PROJECT)
    api = server.client("operator")
    ended(api, queue(api, "gate"))
    with server.project.catalog() as catalog:
        catalog.steps.put_in_doubt(Attempt(1, "gate", 1))
    (tmp_path / "open").touch()
    assert ended(api, call(api, "POST", "/executions/1/resume", expect=201)["id"])["status"] == "OK"


def test_a_resume_waits_for_the_scheduler(serve):
    api = serve(PROJECT, scheduler=False).client("operator")
    call(api, "POST", f"/executions/{queue(api, 'first')}/cancel")
    assert call(api, "POST", "/executions/1/resume", expect=201)["status"] == "SCHEDULED"


def test_a_key_queues_once_across_races_and_restarts(tmp_path):
    keyed = {"headers": {"Idempotency-Key": "order-1"}}
    with served(tmp_path, PROJECT) as server, ThreadPoolExecutor(6) as threads:
        assert set(threads.map(lambda _: queue(server.client(), "first", **keyed), range(6))) == {1}
        ended(server.client(), 1)
    with server.project.catalog() as catalog:
        catalog.database.change("DELETE FROM account")
    with served(tmp_path, scheduler=False) as server:
        api = server.client()
        assert queue(api, "first", **keyed) == 1
        call(api, "POST", "/plans/first/executions", {"params": {"a": "b"}}, 409, **keyed)
        assert queue(api, "first", headers={"Idempotency-Key": "order-2"}) == 2
    assert (tmp_path / "first.txt").read_text() == "ran\n"


def test_parameters_expand_no_reference(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIN_WORD", "expanded")
    api, given = serve(PROJECT).client("operator"), "${env:PLAIN_WORD}"
    ended(api, queue(api, "tell", {"params": {"a": given}, "hidden_params": {"b": "${file:loadbay.yaml}"}}))
    seen = (tmp_path / "seen.txt").read_text().splitlines()
    assert {f"LOADBAY_PARAM_A={given}", "LOADBAY_PARAM_B=${file:loadbay.yaml}"} <= set(seen)
    assert ended(api, queue(api, "keep", {"params": {"note": given}}))["status"] == "OK"
    assert given in loadbay("sql", "from kept", cwd=tmp_path).stdout


def test_hidden_parameters_reach_a_run_and_its_resume_and_nothing_else(serve, tmp_path):
    api = serve(PROJECT).client("operator")
    said = [call(api, "PUT", "/plans/told", {"loads": ["tell"], "hidden_params": {"word": SECRET, "gone": "xyzzy"}})]
    said += [call(api, "PUT", "/plans/told", {"loads": ["tell"], "hidden_params": {"word": None}})]
    said += [ended(api, queue(api, "told", {"hidden_params": {"key": KEY}}))]
    assert (said[1]["hidden_params"], said[2]["status"], said[2]["params"]) == (["word"], "ERROR", {})
    (tmp_path / "seen.txt").unlink()
    # A new process has to decrypt them itself, and has masked nothing yet.
    resumed = loadbay("resume", 1, cwd=tmp_path)
    seen = (tmp_path / "seen.txt").read_text()
    assert SECRET in seen and KEY in seen and "xyzzy" not in seen

    said += [walk(api, f"/executions/{id}/logs", 2, debug=True) for id in (1, 2)]
    said += [call(api, "GET", path) for path in ("/plans", "/executions", "/status")]
    stored = b"".join(path.read_bytes() for path in (tmp_path / ".loadbay").glob("catalog*")).decode("latin-1")
    assert "LOADBAY_PARAM_WORD=***" in stored
    for secret in (SECRET, *KEY.splitlines()):
        assert secret not in json.dumps(said) + resumed.stdout + resumed.stderr + stored


def test_the_command_line_resumes_a_scheduled_run_with_the_parameters_of_its_plan(serve, tmp_path):
    server = serve(PROJECT)
    call(server.client(), "PUT", "/plans/told", {"loads": ["tell"], "params": {"day": "monday"}})
    with server.project.catalog() as catalog:
        id = catalog.queue.add("told", "SCHEDULE")
    ended(server.client(), id)
    (tmp_path / "seen.txt").unlink()
    resume(server.project, id)
    assert "LOADBAY_PARAM_DAY=monday" in (tmp_path / "seen.txt").read_text()


def test_a_hidden_value_that_is_spelled_like_a_name_leaves_the_name(serve):
    api = serve(PROJECT, scheduler=False).client("operator")
    call(api, "PUT", "/plans/twin-of-a-secret", {"loads": ["first"], "hidden_params": {"db": "twin-of-a-secret"}})
    assert "twin-of-a-secret" in [plan["name"] for plan in walk(api, "/plans", 1)]


def test_sql_in_parameters_needs_the_administrator_however_it_gets_there(serve):
    server = serve(PROJECT, scheduler=False)
    operator, administrator = server.client("operator"), server.client()
    params = {"dataload_groups_query": "select 1", "dataload_groups": "a"}
    plan = {"loads": ["tenants"], "params": params, "schedule": {"every": "1h"}}
    call(operator, "POST", "/plans/tenants/executions", {"params": params}, 403)
    call(operator, "POST", "/plans/tenants/executions", {"hidden_params": params}, 400)
    call(operator, "PUT", "/plans/groups", plan, 403)
    call(administrator, "PUT", "/plans/groups", plan)
    call(operator, "POST", f"/executions/{queue(administrator, 'groups')}/cancel")
    for path in ("/plans/groups/executions", "/executions/1/resume", "/schedules/groups/enable"):
        call(operator, "POST", path, expect=403)
    call(operator, "PUT", "/schedules/groups", {"every": "1s"}, 403)
    call(operator, "PUT", "/plans/groups", {"loads": ["first"]}, 403)


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/plans/frist/executions", None, 404, 'Did you mean "first"?'),
        ("/plans/*/executions", None, 404, "no load named"),
        ("/plans/first/executions", {"parms": {}}, 422, "parms"),
        ("/plans/first/executions", {"effective_time": "soon"}, 400, "not a time"),
        ("/plans/first/executions", {"description": "\ud800"}, 422, "description"),
        ("/plans/tenants/executions", {"params": {"GDC_DATALOAD_SINGLE_RUN_LOAD_MODE": "FUL"}}, 400, "FULL"),
        ("/executions/7/cancel", None, 404, "no execution 7"),
    ],
)
def test_a_wrong_request_says_why_and_queues_nothing(serve, path, body, status, words):
    api = serve(PROJECT, scheduler=False).client("operator")
    assert words in call(api, "POST", path, body, status)["detail"]
    assert call(api, "GET", "/executions")["items"] == []
