import json
import os
import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import psutil
import pytest

from loadbay import Project
from tests.support import LOADBAY, query, wait_until
from tests.test_tutorial import blocks

# It notes what it was given, prints the file `say`, and then does as `end` says.
SCRIPTED = """#!/bin/sh
if [ "$1" = --discover ]; then cat catalog; exit; fi
env > variables; echo $$ > pid; echo "$2" > config_path; stat -c %a "$2" > mode; cp "$2" config; cp "$4" chosen
if [ -n "$6" ]; then cp "$6" state; else echo null > state; fi
cat say; . ./end
"""
SDK = """
import json
from pathlib import Path
from singer_sdk import Stream, Tap, typing as th

class Tickets(Stream):
    name, primary_keys, replication_key, is_sorted = "tickets", ("id",), "updated_at", True
    schema = th.PropertiesList(
        th.Property("id", th.IntegerType), th.Property("cost", th.NumberType),
        th.Property("updated_at", th.DateTimeType)
    ).to_dict()

    def get_records(self, context):
        since = self.get_starting_replication_key_value(context) or ""
        return (row for row in json.loads(Path(self.config["path"]).read_text()) if row["updated_at"] > since)

class Desk(Tap):
    name = "tap-desk"

    def discover_streams(self):
        return [Tickets(self)]

Desk.cli()
"""
PROPERTIES = {"id": {"type": "integer"}, "name": {"type": ["null", "string"]}}


def program(path, text):
    path.write_text(text)
    path.chmod(0o755)


def record(id, name="a", stream="users", **more):
    version = {"version": more.pop("version")} if "version" in more else {}
    return {"type": "RECORD", "stream": stream, "record": {"id": id, "name": name, **more}, **version}


def state(at, stream="users"):
    return {"type": "STATE", "value": {"bookmarks": {stream: {"at": at}}, "currently_syncing": stream}}


def activate(version):
    return {"type": "ACTIVATE_VERSION", "stream": "users", "version": version}


class Scripted:
    url = "singer:///./tap"

    def __init__(self, folder):
        self.folder = folder
        program(folder / "tap", SCRIPTED)
        self.offers(users="INCREMENTAL")

    def offers(self, **methods):
        shared = {"schema": {"properties": PROPERTIES}, "key_properties": ["id"]}
        streams = [{"tap_stream_id": id, "stream": id, "replication_method": m} | shared for id, m in methods.items()]
        (self.folder / "catalog").write_text(json.dumps({"streams": streams}, indent=1))

    def says(self, *messages, end=""):
        lines = (each if isinstance(each, str) else json.dumps(each) + "\n" for each in messages)
        (self.folder / "say").write_text("".join(lines))
        (self.folder / "end").write_text(end)

    def saw(self, name):
        return (self.folder / name).read_text().strip()


@pytest.fixture
def tap(site):
    site.define(Scripted.url)
    return Scripted(site.folder)


def test_a_tap_built_on_the_sdk_runs_as_documented(tmp_path, monkeypatch):
    program(tmp_path / "tap-desk", f"#!{sys.executable}\n{SDK}")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("DESK_TOKEN", "t0ken-value")
    (tmp_path / "loadbay.yaml").write_text(blocks("services.md", "yaml")[1])
    for day, ids in [(1, (1, 2)), (2, (2, 3))]:
        rows = [{"id": id, "cost": 0.1 * day, "updated_at": f"2026-01-0{day}T00:00:00+00:00"} for id in ids]
        old = [{"id": 99, "updated_at": "2025-01-01T00:00:00+00:00"}] * (day - 1)
        (tmp_path / "tickets.json").write_text(json.dumps(old + rows))
        assert [step.error for step in Project(tmp_path).run().steps] == [None]
    found = query(f"duckdb:///{tmp_path}/warehouse.duckdb", "SELECT id, cost FROM desk.tickets ORDER BY id")
    assert found == [(1, Decimal("0.1")), (2, Decimal("0.2")), (3, Decimal("0.2"))]


def test_changes_and_deletions_follow_the_state(site, tap, target_url):
    site.target = target_url
    site.define(tap.url)
    gone = {"_sdc_deleted_at": "2026-01-01T00:00:00Z"}
    tap.says(record(1), record(2), record(5), record(5, **gone), state(1), record(2, "b"))
    site.run()
    assert site.rows("users") == [(1, "a"), (2, "b")]
    tap.says(record(1, **gone), record(3, None), state(2))
    assert site.run() == (1, 0, 1)
    assert json.loads(tap.saw("state")) == {"bookmarks": {"users": {"at": 1}}}
    assert site.rows("users") == [(2, "b"), (3, None)]


@pytest.mark.parametrize("end", ["echo broken >&2; exit 3", "kill -9 $$", "echo not json"])
def test_a_failed_tap_never_leaves_its_state_ahead_of_its_rows(site, tap, end):
    tap.says(record(1), state(1))
    site.run()
    tap.says(record(2), state(2), record(3), '{"type": "RECORD", "stre', end=end)
    assert ("not valid JSON" if "json" in end else "exit code") in site.error()
    tap.says()
    site.run()
    at = json.loads(tap.saw("state"))["bookmarks"]["users"]["at"]
    assert site.rows("users", "id") == [(1,), (2,)][:at]
    assert at == 2 or "json" in end


def test_a_first_copy_goes_on_from_its_last_state(site, tap):
    tap.says(record(1), state(1), record(2), end="exit 1")
    site.error()
    tap.says(record(2), state(2))
    assert site.run() == (1, 0, 0)
    assert site.rows("users", "id") == [(1,), (2,)]


def test_a_full_table_is_replaced_only_when_the_tap_ends_well(site, tap):
    tap.offers(users="INCREMENTAL", teams="FULL_TABLE", other="FULL_TABLE")
    site.define(tap.url, exclude=["other"])
    tap.says(record(1), record(1, stream="teams"), record(1, stream="other"), state(1, "teams"), state(1))
    site.run()
    chosen = {each["stream"]: each["metadata"][0]["metadata"] for each in json.loads(tap.saw("chosen"))["streams"]}
    assert [name for name, own in chosen.items() if own["selected"]] == ["users", "teams"]
    tap.says(record(2), record(2, stream="teams"), state(2), end="exit 1")
    site.error()
    assert (site.rows("users", "id"), site.rows("teams", "id")) == ([(1,), (2,)], [(1,)])
    tap.says(record(3), state(3))
    assert "allow_empty" in site.error()
    assert (len(site.rows("users")), site.rows("teams", "id")) == (3, [(1,)])
    tap.says(record(2, stream="teams"))
    site.run()
    assert site.rows("teams", "id") == [(2,)]


def test_only_a_new_version_that_is_activated_removes_rows(site, tap):
    tap.says(activate(1), record(1, version=1), state(1))
    site.run()
    tap.says(activate(1), record(2, version=1), state(2))
    site.run()
    tap.says(record(3, version=2), state(3), end="exit 1")
    site.error()
    assert site.rows("users", "id") == [(1,), (2,)]
    tap.says(record(4, version=1), record(3, version=2), state(3), activate(2))
    site.run()
    assert site.rows("users", "id") == [(3,)]


def test_a_schema_message_adds_columns_and_numbers_keep_their_digits(site, tap, postgres_url):
    site.target = postgres_url
    site.define(tap.url)
    more = {"cost": {"type": "number"}, "huge": {"type": "number"}, "tags": {"type": "array"}}
    schema = {"type": "SCHEMA", "stream": "users", "schema": {"properties": PROPERTIES | more}, "key_properties": "id"}
    cost, huge = "12345678901234567.891", "1" * 45 + ".5"
    given = f'{{"id": 9007199254740993, "cost": {cost}, "huge": {huge}, "tags": [{huge}]}}'
    tap.says(record(1), schema, f'{{"type": "RECORD", "stream": "users", "record": {given}}}')
    site.run()
    assert site.rows("users", "id, cost, huge, tags->>0")[1] == (9007199254740993, Decimal(cost), Decimal(huge), huge)


def test_secrets_reach_only_a_private_file_that_is_removed(site, tap, monkeypatch):
    monkeypatch.setenv("ACCOUNT", 'hush-"hush')
    site.define(
        {"url": tap.url, "config": {"login": {"as": "${env:ACCOUNT}"}, "size": 5, "id": "5"}, "env": {"MODE": "x"}}
    )
    tap.says(end='cat "$2" >&2; exit 1')
    assert '"as": "***"' in site.error()
    assert json.loads(tap.saw("config")) == {"login": {"as": 'hush-"hush'}, "size": 5, "id": "5"}
    assert "MODE=x" in tap.saw("variables") and "hush" not in tap.saw("variables")
    assert tap.saw("mode") == "600" and not Path(tap.saw("config_path")).parent.exists()
    assert b"hush" not in site.state()


def test_a_tap_that_hangs_is_ended_by_either_timeout(site, tap):
    tap.says(end="sleep 60")
    site.define({"url": tap.url, "timeout": "1s"})
    assert "said nothing for 1 s" in site.error()
    assert not psutil.pid_exists(int(tap.saw("pid")))
    site.define(tap.url, timeout="1s")
    assert site.project.run().steps[0].status == "TIMEOUT"
    assert not psutil.pid_exists(int(tap.saw("pid")))


def test_a_killed_loadbay_leaves_neither_the_tap_nor_its_secrets(site, tap):
    tap.says(end="touch waiting; sleep 60")
    with subprocess.Popen([LOADBAY, "run"], cwd=site.folder, env=os.environ | {"TMPDIR": str(site.folder)}) as run:
        wait_until((site.folder / "waiting").exists)
        process = psutil.Process(int(tap.saw("pid")))
        run.send_signal(signal.SIGKILL)
    wait_until(lambda: not Path(tap.saw("config_path")).exists())
    wait_until(
        lambda: not any(each == process and each.info["status"] != "zombie" for each in psutil.process_iter(["status"]))
    )


def test_mistakes_are_named(site, tap):
    site.define("singer:///tap-absent")
    assert "tap-absent is not found" in site.error()
    site.define(tap.url, tables={"users": {"where": "id > 1"}})
    assert "takes no `where`" in site.error()
    (site.folder / "catalog").write_text("{}")
    assert "catalog that is not Singer's: it lacks 'streams'" in site.error()


def test_an_undeclared_property_is_only_left_out_when_asked(site, tap):
    tap.says(record(1, colour="red"), state(1))
    assert "no column: colour" in site.error()
    site.define(tap.url, new_columns="ignore")
    site.run()
    assert site.rows("users") == [(1, "a")]
