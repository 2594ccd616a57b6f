import random

from tests.server.v1.calls import call, ended, queue, walk
from tests.support import wait_until

PROJECT = """
loads:
  free: {kind: execute, command: ["true"]}
  owned: {kind: execute, command: [sh, -c, "echo $LOADBAY_PARAM_A >> seen.txt"], schedule: {cron: "0 0 29 2 *"}}
"""


def test_the_scheduler_takes_up_a_plan_and_a_schedule_and_drops_them(serve, tmp_path):
    api = serve(PROJECT).client("operator")
    plan = call(api, "PUT", "/plans/often", {"loads": ["owned"], "params": {"a": 1}, "schedule": {"every": "100ms"}})
    assert (plan["origin"], plan["schedule_origin"], plan["loads"]) == ("api", "api", ["owned"])
    assert call(api, "PUT", "/schedules/free", {"after": "often"})["enabled"]
    wait_until(lambda: call(api, "GET", "/plans/free/executions?status=OK")["items"])
    assert "1" in (tmp_path / "seen.txt").read_text().split()

    assert '"free"' in call(api, "DELETE", "/plans/often", expect=409)["detail"]
    call(api, "DELETE", "/schedules/free", expect=204)
    call(api, "DELETE", "/plans/often", expect=204)
    call(api, "GET", "/plans/often", expect=404)
    assert [each["plan"] for each in walk(api, "/schedules", 1)] == ["owned"]


def test_what_the_file_owns_can_only_be_switched(serve):
    api = serve(PROJECT, scheduler=False).client("operator")
    for method, path, body in [
        ("PUT", "/schedules/owned", {"every": "1h"}),
        ("DELETE", "/schedules/owned", None),
        ("PUT", "/plans/free", {"loads": ["owned"]}),
        ("DELETE", "/plans/free", None),
    ]:
        assert "project file" in call(api, method, path, body, 409)["detail"]
    assert call(api, "POST", "/schedules/owned/disable")["next_run"] is None
    assert call(api, "POST", "/schedules/owned/enable")["enabled"]


def test_a_new_schedule_does_not_inherit_the_switch_of_a_removed_one(serve):
    api = serve(PROJECT, scheduler=False).client("operator")
    assert not call(api, "PUT", "/schedules/free", {"every": "1h", "enabled": False})["enabled"]
    assert not call(api, "PUT", "/schedules/free", {"every": "2h"})["enabled"]
    call(api, "DELETE", "/schedules/free", expect=204)
    assert call(api, "PUT", "/schedules/free", {"every": "2h"})["enabled"]


def test_a_definition_that_could_not_run_is_refused(serve):
    api = serve(PROJECT, scheduler=False).client("operator")
    for path, body, words in [
        ("/plans/p", {"loads": ["fre"]}, 'Did you mean "free"?'),
        ("/plans/no good", {"loads": ["free"]}, "A name has"),
        ("/plans/p", {"loads": ["free"], "hidden_params": {"a": None}}, "no value to keep"),
        ("/plans/p", {"loads": ["free"], "schedule": {"after": "free"}}, "without end"),
        ("/schedules/free", {"after": "free"}, "without end"),
        ("/schedules/free", {"after": "nobody"}, "no load or plan"),
        ("/schedules/free", {"continuous": True}, "cannot be continuous"),
        ("/schedules/free", {"every": "1d", "timezone": "berlin"}, "Europe/Berlin"),
    ]:
        assert words in call(api, "PUT", path, body, 400)["detail"]
    assert [plan["schedule_origin"] for plan in walk(api, "/plans", 1)] == [None, "file"]


def test_an_edit_of_the_file_wins_and_says_what_it_set_aside(serve, tmp_path):
    api = serve(PROJECT).client("operator")
    call(api, "PUT", "/plans/mine", {"loads": ["owned"]})
    call(api, "PUT", "/schedules/free", {"every": "1h", "enabled": False})
    (tmp_path / "loadbay.yaml").write_text(PROJECT.replace("  free:", "  other:").replace("owned", "free"))
    free, mine = call(api, "GET", "/plans/free"), call(api, "GET", "/plans/mine")
    assert (free["schedule_origin"], free["schedule"]) == ("file", {"cron": "0 0 29 2 *"})
    assert '"owned"' in mine["problem"] and '"mine"' in call(api, "GET", "/status")["problem"]
    call(api, "POST", "/plans/mine/executions", expect=400)
    assert ended(api, queue(api, "other"))["status"] == "OK"
    call(api, "DELETE", "/plans/mine", expect=204)
    call(api, "DELETE", "/schedules/free", expect=204)
    wait_until(lambda: call(api, "GET", "/status")["ok"])


def test_a_broken_file_leaves_the_last_good_version_answering(serve, tmp_path):
    api = serve(PROJECT).client("operator")
    (tmp_path / "loadbay.yaml").write_text("loads: [")
    assert [plan["name"] for plan in walk(api, "/plans", 5)] == ["free", "owned"]
    assert "loadbay.yaml" in call(api, "GET", "/status")["problem"]
    call(api, "PUT", "/schedules/free", {"every": "1h"}, 409)


def test_a_preview_is_in_the_zone_of_the_schedule(serve):
    server = serve(PROJECT, scheduler=False)
    api, schedule = server.client("viewer"), {"cron": "30 4 * * *", "timezone": "Europe/Berlin"}
    preview = call(api, "POST", "/schedule-previews", {"schedule": schedule, "after": "2027-03-27", "count": 2})
    assert preview["runs"] == ["2027-03-27T04:30:00+01:00", "2027-03-28T04:30:00+02:00"]
    call(server.client(), "PUT", "/schedules/free", schedule)
    assert call(api, "GET", "/schedules/free/next?after=2027-03-27&count=2") == preview


def test_no_row_of_changes_leaves_a_definition_that_does_not_fit(serve):
    api, chance = serve(PROJECT, scheduler=False).client("operator"), random.Random(1)
    names, statuses = ["free", "owned", "p", "q"], set()
    rhythms = [{key: name} for key in ("after", "after_all") for name in names]
    rhythms += [{"every": every} for every in ("1ms", "1d", "1200mo", "5200w", "9999999999999mo")] + [
        {"cron": "0 0 L * *"}
    ]
    extras = [{}] * 4 + [{"start": "2999-12-31 23:59"}, {"start": "1970-01-01T00:00+14:00"}, {"day": 31}, {"retry": []}]
    for _ in range(150):
        name, schedule = chance.choice(names), chance.choice(rhythms) | chance.choice(extras)
        method, path, body = chance.choice(
            [
                ("PUT", f"/plans/{name}", {"loads": [chance.choice([*names, "*", "["])], "schedule": schedule}),
                ("PUT", f"/schedules/{name}", schedule),
                ("DELETE", f"/{chance.choice(['plans', 'schedules'])}/{name}", None),
                ("POST", "/schedule-previews", {"schedule": schedule, "count": 100}),
            ]
        )
        statuses.add(api.request(method, f"/api/v1{path}", json=body).status_code)
        assert call(api, "GET", "/status")["problem"] is None
    assert statuses == {200, 204, 400, 404, 409}
