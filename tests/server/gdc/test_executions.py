import re

import pytest

from tests.server.gdc.shop import DATASETS, MODE, P, create, created, ended, execute, id_of, refused, unrestricted
from tests.support import query, wait_until

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")


def executions(client, path):
    return [item["execution"] for item in client.get(f"{path}/executions").json()["executions"]["items"]]


def test_an_execution_goes_from_scheduled_to_ok_under_its_owners_login(running):
    path, client = created(running.client("operator")), running.client()
    reply = execute(client, id_of(path))
    queued, done = reply.json()["execution"], ended(client, reply)
    assert TIME.fullmatch(queued.pop("createdTime"))
    links = {"self": reply.headers["Location"]}
    assert queued == {"status": "SCHEDULED", "trigger": "MANUAL", "user_id": "operator", "links": links}
    assert (done["status"], done["error"]) == ("OK", {})
    assert all(TIME.fullmatch(done[key]) for key in ("startTime", "endTime"))
    assert done["log"] == f"{P}/dataload/processes/ping/executions/{id_of(links['self'])}/log"
    schedule = client.get(path).json()["schedule"]
    assert schedule["lastExecution"] == schedule["lastSuccessful"] == {"execution": done}


def test_a_failure_names_its_cause_in_the_error_and_in_the_log(running):
    client = running.client()
    done = ended(client, execute(client, "broken"))
    assert done["status"] == "ERROR" and "nowhere" in done["error"]["error"]["message"]
    log = client.get(done["log"])
    assert log.headers["Content-Type"].startswith("text/plain") and re.search(r"\[ERROR\] .*nowhere", log.text)
    refused(client.get(done["log"].replace("broken", "ping")), 404)
    assert "lastSuccessful" not in client.get(f"{P}/schedules/broken").json()["schedule"]


@pytest.mark.parametrize(
    ("retry", "reschedule", "is_retried"),
    [("true", 30, True), (True, None, False), (False, 30, False), (None, 30, False)],
)
def test_a_manual_run_is_retried_only_with_retry_and_reschedule(running, retry, reschedule, is_retried):
    client, catalog = running.client(), f"sqlite:///{running.root}/.loadbay/catalog.sqlite"
    path = created(client, "broken", triggerScheduleId="owned", reschedule=reschedule)
    id = id_of(ended(client, execute(client, id_of(path), retry=retry, day="mon"))["links"]["self"])
    minutes = "round((julianday(retry_time) - julianday(end_time)) * 1440)"
    found = wait_until(lambda: query(catalog, f"SELECT {minutes} FROM execution WHERE id = {id} AND NOT needs_review"))
    assert found == [(30 if is_retried else None,)]
    if is_retried:
        query(catalog, f"UPDATE execution SET retry_time = end_time WHERE id = {id}")
        running.app.state.service.nudge()
        again = wait_until(lambda: executions(client, path)[:-1])[0]
        assert again["trigger"] == "CRON"
        assert client.get(f"/api/v1/executions/{id_of(again['links']['self'])}").json()["params"] == {"day": "mon"}


@pytest.mark.parametrize(("before", "after"), [({}, {"day": "mon"}), ({"day": "mon"}, {})])
def test_a_schedule_follows_its_trigger_even_if_that_ran_the_same_process(running, before, after):
    client = running.client()
    first = id_of(created(client, "ping", before))
    second = created(client, "ping", after, triggerScheduleId=first, timezone="Europe/Prague")
    ended(client, execute(client, first))
    wait_until(lambda: "lastSuccessful" in client.get(second).json()["schedule"])
    assert id_of(second) in refused(client.delete(f"{P}/schedules/{first}"), 409)


def test_a_runs_parameters_override_the_schedules_and_hidden_ones_reach_it_unseen(serve):
    site = serve("""
name: shop
connections: {warehouse: "sqlite:///w.sqlite"}
loads:
  note: {kind: execute, sql: "create table seen as select ${day} as day, ${shop} as shop, ${key} as key"}
""")
    client = site.client()
    path = created(client, "note", {"day": "mon", "shop": "north"}, hiddenParams={"key": "hush-hush-1"})
    assert client.put(path, json=client.get(path).json()).json()["schedule"]["hiddenParams"] == {"key": None}
    done = ended(client, execute(client, id_of(path), day="tue"))
    assert done["status"] == "OK", done
    assert query(f"sqlite:///{site.root}/w.sqlite", "SELECT * FROM seen") == [("tue", "north", "hush-hush-1")]
    assert "hush" not in client.get(path).text + client.get(done["log"]).text


def test_an_identical_request_gets_the_execution_that_waits_until_that_is_canceled(client):
    id = id_of(created(client))
    first, same, other = (execute(client, id, day=day).headers["Location"] for day in ("mon", "mon", "tue"))
    assert first == same != other
    assert client.delete(first).status_code == 204
    assert [client.get(each).json()["execution"]["status"] for each in (first, other)] == ["CANCELED", "SCHEDULED"]
    refused(client.delete(other.replace(id, "ping")), 404)
    assert execute(client, id, day="mon").headers["Location"] not in (first, other)


def test_executions_come_in_pages_newest_first(client):
    path = created(client)
    made = [execute(client, id_of(path), n=n).headers["Location"] for n in range(3)]
    first = client.get(f"{path}/executions?limit=2").json()["executions"]
    second = client.get(first["paging"]["next"]).json()["executions"]
    assert [each["execution"]["links"]["self"] for each in first["items"] + second["items"]] == made[::-1]
    assert second["paging"] == {"offset": 2, "count": 1}


@pytest.mark.parametrize(
    ("params", "said"),
    [
        ({MODE: "FUL"}, 'Did you mean "FULL"'),
        ({MODE: "100%"}, '"100%"'),
        ({MODE: "CUSTOM"}, f"needs {DATASETS}"),
        ({MODE: "INCREMENTAL", "GDC_DATALOAD_SINGLE_RUN_DATE_FROM": "yesterday"}, "is not a time"),
        ({"queryParallelism": 3}, "from 1 to 2"),
        ({"GDC_DOWNLOAD_PROJECTS_CHUNK_SIZE": "0"}, "whole number"),
        ({"GDC_TARGET_PROJECTS": "acme,acne"}, 'no workspace "acne"'),
        ({"dataload_groups": "group 1"}, "needs dataload_groups_query"),
        ({"dataload_groups_query": "DELETE FROM load_workspaces"}, "single SELECT"),
        (unrestricted(condition="a__company = "), "entry 1, condition: The SQL cannot be read"),
        (unrestricted(customColumns="1; 2"), "semicolon"),
        ({"retry": "maybe"}, "true or false"),
        ({"retri": True}, 'no parameter "retri"'),
        ({"PROCESS_ID": "ping"}, 'does not run "ping"'),
    ],
)
def test_wrong_parameters_are_refused_before_anything_is_queued(client, params, said):
    assert said in refused(execute(client, "tenants", **params))
    assert executions(client, f"{P}/schedules/tenants") == []


def test_a_load_mode_is_refused_where_nothing_would_heed_it(client):
    assert "kind distribute" in refused(execute(client, "ping", **{MODE: "FULL"}))


def test_numbers_booleans_and_lists_need_not_be_text(running):
    client, entries = running.client(), [{"dataset": "dataset.id_1", "uploadMode": "FULL"}]
    params = {MODE: "CUSTOM", DATASETS: entries, "queryParallelism": 2, "GDC_DOWNLOAD_PROJECTS_CHUNK_SIZE": 1}
    query_ = "SELECT 'acme' AS x__client_id, 'group 1' AS x__dataload_group, 1 AS x__priority"
    params |= {"GDC_TARGET_PROJECTS": "acme,globex", "dataload_groups_query": query_, "dataload_groups": "group 1"}
    assert ended(client, execute(client, "tenants", retry=False, **params))["status"] == "OK"
    items = [item["dataset"] for item in client.get(f"{P}/datasets").json()["datasets"]["items"]]
    assert [(each["workspace"], each["identifier"]) for each in items if each["loaded"]] == [("acme", "dataset.id_1")]


@pytest.mark.parametrize("params", [unrestricted(), {"dataload_groups_query": "SELECT x__client_id FROM groups"}])
def test_sql_needs_the_administrator_whether_the_run_or_the_schedule_has_it(still, client, params):
    operator, path = still.client("operator"), created(client, "tenants", params, cron="0 0 * * *")
    for reply in (
        execute(operator, "tenants", **params),
        execute(operator, id_of(path)),
        create(operator, "tenants", params),
        operator.put(path, json={"schedule": {"cron": "* * * * *"}}),
        operator.delete(path),
    ):
        assert "administrator" in refused(reply, 403)
    refused(operator.post(f"{P}/schedules/tenants/executions", json={"execution": {"hiddenParams": params}}))
    assert operator.put(path, json={"schedule": {"state": "DISABLED"}}).status_code == 200
    refused(operator.put(path, json={"schedule": {"state": "ENABLED"}}), 403)


@pytest.mark.parametrize(
    "path",
    [
        "/gdc/projects/other/schedules",
        f"{P}/schedules/nothing/executions",
        f"{P}/schedules/ping/executions/{10**30}",
        f"{P}/schedules/ping/executions/ping",
        f"{P}/dataload/processes/both",
        f"{P}/nothing",
    ],
)
def test_what_is_not_there_is_a_404(client, path):
    assert refused(client.get(path), 404)


def test_processes_are_the_loads(client):
    items = [item["process"] for item in client.get(f"{P}/dataload/processes").json()["processes"]["items"]]
    assert [each["name"] for each in items] == ["broken", "owned", "ping", "tenants"]
    assert client.get(items[3]["links"]["self"]).json()["process"]["type"] == "DATALOAD"
