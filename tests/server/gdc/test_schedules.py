import pytest

from tests.server.gdc.shop import MODE, P, create, created, id_of, refused


def shown(client, path):
    return client.get(path).json()["schedule"]


def changed(client, path, schedule):
    reply = client.put(path, json={"schedule": schedule})
    assert reply.status_code == 200, reply.text
    assert reply.json()["schedule"] == shown(client, path)
    return reply.json()["schedule"]


def test_a_schedule_comes_back_as_it_was_made_but_for_its_secrets(still):
    client = still.client("operator")
    given = {"name": "Nightly / EU", "cron": "30 2 * * *", "timezone": "Asia/Tokyo", "reschedule": 15}
    reply = create(client, "ping", {"day": "mon"}, hiddenParams={"key": "hush-hush-2"}, **given)
    path, schedule = reply.headers["Location"], reply.json()["schedule"]
    assert reply.status_code == 201 and schedule == shown(client, path) and id_of(path).startswith("nightly-eu-")
    assert schedule.pop("nextExecutionTime").endswith("T17:30:00.000Z") and schedule.pop("description")
    assert schedule == given | {
        "type": "MSETL",
        "state": "ENABLED",
        "params": {"PROCESS_ID": "ping", "day": "mon"},
        "hiddenParams": {"key": None},
        "consecutiveFailedExecutionCount": 0,
        "ownerLogin": "operator",
        "links": {"self": path, "executions": f"{path}/executions"},
    }
    assert client.delete(path).status_code == 204
    refused(client.get(path), 404)


def test_a_whole_schedule_replaces_the_old_and_a_part_changes_only_itself(still, client):
    path = created(still.client("operator"), cron="0 1 * * *", reschedule="5", hiddenParams={"a": "one", "b": "two"})
    off = changed(client, path, {"state": "disabled"})
    assert (off["state"], off["cron"], off["reschedule"]) == ("DISABLED", "0 1 * * *", 5)
    assert "nextExecutionTime" not in off and off["hiddenParams"].keys() == {"a", "b"}
    whole = {"params": {"PROCESS_ID": "broken"}, "triggerScheduleId": "both", "hiddenParams": {"a": None, "c": "3"}}
    new = changed(client, path, whole)
    assert (new["state"], new["ownerLogin"], new["triggerScheduleId"]) == ("DISABLED", "operator", "both")
    assert new["params"] == whole["params"] and new["hiddenParams"].keys() == {"a", "c"}
    assert not new.keys() & {"cron", "reschedule"}
    assert changed(client, path, new | {"state": "ENABLED"}) == new | {"state": "ENABLED"}


@pytest.mark.parametrize("rhythm", [{}, {"cron": "0 0 * * *"}])
def test_one_can_be_made_disabled(client, rhythm):
    path = created(client, state="DISABLED", **rhythm)
    assert shown(client, path)["state"] == "DISABLED"
    assert changed(client, path, {"state": "ENABLED"})["state"] == "ENABLED"


def test_what_gooddatas_keys_cannot_say_survives_an_update(client):
    plan = {
        "loads": ["ping", "owned"],
        "threads": 2,
        "schedule": {"every": "2h", "start": "2900-01-01", "missed": "skip"},
    }
    assert client.put("/api/v1/plans/mixed", json=plan).ok
    path = f"{P}/schedules/mixed"
    changed(client, path, shown(client, path) | {"reschedule": 10})
    kept = client.get("/api/v1/plans/mixed").json()
    assert (kept["loads"], kept["threads"]) == (plan["loads"], 2)
    assert kept["schedule"].items() >= {"every": "2h", "missed": "skip", "retry": "10m"}.items()


def test_of_what_the_file_defines_only_the_state_can_be_changed(client):
    path = f"{P}/schedules/owned"
    before = shown(client, path)
    assert changed(client, path, before | {"state": "DISABLED"})["state"] == "DISABLED"
    for change in ({"cron": "0 0 * * *"}, {"reschedule": 5}, {"name": "x"}, {"hiddenParams": {"a": "b"}}):
        refused(client.put(path, json={"schedule": before | change}), 409)
    refused(client.delete(path), 409)
    assert changed(client, path, before) == before


def test_a_plan_without_a_schedule_can_be_given_one_and_lose_it_again(client):
    path = f"{P}/schedules/both"
    before = shown(client, path)
    refused(client.put(path, json={"schedule": {"state": "DISABLED"}}), 409)
    assert "nextExecutionTime" in changed(client, path, before | {"cron": "0 0 * * *"})
    assert changed(client, path, before) == before


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"process": "pong"}, 'Did you mean "ping"'),
        ({"process": "p*"}, "PROCESS_ID"),
        ({"process": None}, "PROCESS_ID is missing"),
        ({"process": "tenants", "params": {MODE: "ALL"}}, "no mode"),
        ({"type": "OTHER"}, "MSETL"),
        ({"state": "OFF"}, "ENABLED or DISABLED"),
        ({"cron": "soon"}, "five fields"),
        ({"cron": "0 0 * * *", "timezone": "Prague"}, "Europe/Prague"),
        ({"cron": "0 0 * * *", "reschedule": -1}, "minutes"),
        ({"cron": "0 0 * * *", "triggerScheduleId": "ping"}, "either"),
        ({"reschedule": 5}, "with a cron"),
        ({"triggerScheduleId": "nothing"}, '"nothing"'),
        ({"hiddenParams": {"key": None}}, "no value to keep"),
        ({"hiddenParams": []}, "must be an object"),
        ({"crom": "0 0 * * *"}, 'Did you mean "cron"'),
    ],
)
def test_a_wrong_schedule_is_refused_and_not_stored(client, fields, said):
    before = client.get(f"{P}/schedules").json()["schedules"]["paging"]
    assert said in refused(create(client, **fields))
    assert client.get(f"{P}/schedules").json()["schedules"]["paging"] == before


def test_following_next_lists_each_schedule_once(client):
    path, found = f"{P}/schedules?limit=2", []
    while path:
        page = client.get(path).json()["schedules"]
        found, path = found + page["items"], page["paging"].get("next")
    assert len(found) >= 5 and found == client.get(f"{P}/schedules").json()["schedules"]["items"]
    assert "limit" in refused(client.get(f"{P}/schedules?limit=0"))
