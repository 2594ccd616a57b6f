import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from loadbay.catalog import retention
from loadbay.core.errors import DefinitionError
from loadbay.operations.check import check
from loadbay.operations.history import history
from loadbay.operations.project import ProjectHandle
from loadbay.operations.run import resume, run
from loadbay.operations.schedules import schedules, switch
from loadbay.operations.statements import run_statement
from loadbay.operations.status import status
from loadbay.scheduler.messages import inert
from tests.servers.receivers import TOKEN, mailbox, webhook
from tests.support import LOADBAY, loadbay, query, wait_until

PAGE = (Path(__file__).parents[2] / "docs/operations.md").read_text(encoding="utf-8")
GOOD, BAD = "id,qty\n1,2\n", "id,qty\n1,many\n"
MONDAY = datetime(2027, 1, 4, tzinfo=UTC)


class Shop:
    def __init__(self, root, hook):
        self.root, self.hook, self.time, self._files = root, hook, MONDAY, 0
        self.project = ProjectHandle(root, lambda: self.time)
        (root / "inbox").mkdir()
        self.define()

    def define(self, top=None, **keys):
        sales = {"kind": "files", "from": "inbox/*.csv", "to": "sales@db", "columns": {"qty": "integer"}, **keys}
        file = {"connections": {"db": "sqlite:///db.sqlite"}, "alerts": [{"to": self.hook.url}]}
        (self.root / "loadbay.yaml").write_text(json.dumps(file | {"loads": {"sales": sales}} | (top or {})))

    def drop(self, text):
        self._files += 1
        (self.root / "next").write_text(text)
        (self.root / "next").rename(self.root / f"inbox/{self._files}.csv")

    def run(self, text=None, **later):
        self.time += timedelta(**later)
        if text:
            self.drop(text)
        return run(self.project)

    def late_at(self, **since_monday):
        self.time = MONDAY + timedelta(**since_monday)
        found = status(self.project)
        assert found.ok != found.loads[0].late
        return found.loads[0].late

    def rows(self, sql):
        return query(f"sqlite:///{self.root}/.loadbay/catalog.sqlite", sql)

    @property
    def heard(self):
        return [alert["title"].removeprefix("loadbay: sales ") for alert in self.hook.received]

    @contextmanager
    def served(self):
        with subprocess.Popen([LOADBAY, "serve", "--port", "0"], cwd=self.root) as process:
            try:
                wait_until(lambda: status(ProjectHandle(self.root)).scheduler.running)
                yield process
            finally:
                process.terminate()


@pytest.fixture
def shop(tmp_path):
    with webhook() as hook:
        yield Shop(tmp_path, hook)


def test_only_a_loaded_file_ends_a_lateness(shop):
    shop.define(expect={"within": "15m"})
    assert not shop.late_at(days=9)
    shop.run()
    assert not shop.late_at(days=9, minutes=15)
    assert shop.late_at(days=9, minutes=16)
    shop.run()
    shop.run()
    assert shop.late_at(days=9, minutes=17)
    shop.run(GOOD)
    assert not shop.late_at(days=9, minutes=30)
    assert shop.heard == ["is late", "recovered"]


def test_each_deadline_needs_a_delivery_of_its_own(shop):
    shop.define(expect={"cron": "0 7 * * 1-5", "timezone": "Europe/Berlin"})
    shop.run(GOOD, hours=5)
    assert not shop.late_at(days=1, hours=6)
    assert shop.late_at(days=1, hours=6, seconds=1)
    shop.run(GOOD, hours=1)
    assert not shop.late_at(days=2, hours=5)
    assert shop.late_at(days=2, hours=7)


def test_a_changed_expectation_is_not_late_for_past_deadlines(shop):
    shop.define(expect={"within": "30d"})
    shop.run(GOOD)
    shop.define(expect={"cron": "0 7 * * *"})
    assert not shop.late_at(days=9, hours=8)
    shop.run()
    assert not shop.late_at(days=10, hours=6)
    assert shop.late_at(days=10, hours=8)


def test_other_kinds_are_expected_to_succeed(shop):
    shop.define(
        {"loads": {"a": {"kind": "execute", "sql": "select 1", "connection": "db", "expect": {"within": "1h"}}}}
    )
    shop.run()
    assert shop.late_at(hours=2)
    shop.run()
    assert not shop.late_at(hours=3)


@pytest.mark.parametrize("expect", [{}, {"within": "0s"}, {"cron": "7"}, {"cron": "0 7 * * *", "within": "1h"}])
def test_a_wrong_expectation_is_refused(shop, expect):
    shop.define(expect=expect)
    with pytest.raises(DefinitionError, match=r"line 1.*expect"):
        shop.run()


def test_alerts_come_on_a_change_of_state_and_on_the_fifth_failure(shop):
    for text in [GOOD, BAD, GOOD, GOOD, *[BAD] * 6]:
        shop.run(text)
    assert shop.heard == ["failed", "recovered", "failed", "failed 5 times in a row"]
    assert "many" in shop.hook.received[0]["message"]


def test_a_failed_file_stands_until_another_is_loaded(shop):
    shop.run(BAD)
    assert shop.run().status == "OK"
    found = status(shop.project)
    assert (found.ok, shop.heard) == (False, ["failed"])
    assert "many" in found.loads[0].error
    shop.run(GOOD)
    assert (status(shop.project).ok, shop.heard) == (True, ["failed", "recovered"])


def test_a_load_that_takes_no_more_files_gets_over_a_failed_one(shop):
    shop.run(BAD)
    shop.define({"loads": {"sales": {"kind": "execute", "sql": "select 1", "connection": "db"}}})
    shop.run()
    assert status(shop.project).ok


def test_an_empty_pass_ends_a_failure_that_was_not_a_files(shop):
    (shop.root / "inbox").rmdir()
    assert shop.run().status == "ERROR"
    (shop.root / "inbox").mkdir()
    shop.run()
    assert shop.heard == ["failed", "recovered"]


def test_status_and_show_follow_the_switch_and_know_the_first_tick(shop):
    def seen():
        project = ProjectHandle(shop.root)
        shown = run_statement(project, "SHOW SCHEDULED LOADS")
        row = dict(zip(shown.columns, shown.rows[0], strict=True))
        return "(disabled)" in row["schedule"], row["next_check"], status(project).loads[0].next_check

    first = datetime(2099, 1, 1, tzinfo=UTC)
    shop.define(schedule={"every": "1d", "start": "2099-01-01 00:00", "enabled": False})
    with shop.served():
        assert seen() == (True, None, None)
        switch(shop.project, "sales", True)
        wait_until(lambda: seen() == (False, first, first))
        switch(shop.project, "sales", False)
        assert seen() == (True, None, None)


def test_an_interval_that_no_scheduler_has_seen_is_due_at_once(shop):
    shop.define(schedule={"every": "1h"})
    assert [each.next_run for each in schedules(shop.project)] == [MONDAY]


def test_rejects_and_new_columns_alert_those_who_asked(shop):
    shop.define({"alerts": [{"to": shop.hook.url, "when": ["rejects", "schema_change"]}]}, reject_limit=1)
    for text in [GOOD, GOOD + "2,x\n", GOOD + "2,y\n", "id,qty,note\n1,2,a\n", GOOD + "2,x\n", BAD + "2,x\n"]:
        shop.run(text)
    assert shop.heard == ["has rejects", "had a schema change", "has rejects"]
    assert '"note"' in shop.hook.received[1]["message"]


def test_a_schedule_that_failures_disabled_alerts_once(shop):
    with shop.project.catalog(create=True) as catalog:
        catalog.schedules.switch("sales", False, "It failed 30 times in a row.")
    shop.run()
    shop.run()
    assert shop.heard == ["had its schedule disabled"]


def test_a_plan_that_cannot_start_alerts_and_recovers(shop):
    shop.define({"plans": {"nightly": {"loads": ["sales"]}}})
    first = run(shop.project, "nightly")
    with shop.project.catalog() as catalog:
        catalog.load_states.note_refusal(first.id, "nightly", "Its loads form a cycle.")
    run(shop.project, "nightly")
    assert shop.heard == ["loadbay: nightly failed", "loadbay: nightly recovered"]


def test_a_refused_alert_is_retried_in_order_and_its_url_is_kept_nowhere(shop, caplog):
    shop.hook.status = 500
    shop.run(BAD)
    assert shop.run(GOOD).status == "OK"
    assert shop.hook.tries == 1
    [reason] = status(shop.project).undelivered
    assert "500" in reason
    assert TOKEN not in caplog.text + reason
    assert not any(TOKEN.encode() in file.read_bytes() for file in shop.root.glob(".loadbay/catalog*"))
    shop.hook.status = 200
    shop.run(seconds=3)
    assert shop.heard == ["failed", "recovered"]
    assert status(shop.project).undelivered == []


def test_a_silent_receiver_does_not_keep_run_from_ending_and_the_next_run_sends(shop):
    shop.define({"alerts": [f"{shop.hook.url}?rto=600"]})
    shop.hook.awake.clear()
    shop.drop(BAD)
    assert "is slow" in loadbay("run", cwd=shop.root).stderr
    shop.hook.awake.set()
    shop.run(GOOD)
    assert shop.heard == ["failed", "recovered"]


def test_an_alert_has_one_sender_at_a_time(shop):
    with shop.project.catalog(create=True) as one, shop.project.catalog() as other, other.owners.hold() as second:
        one.alerts.add("sales", "error", "Broken.")
        one.alerts.address(lambda _: [0])
        with one.owners.hold() as first:
            assert one.alerts.claim(0, first)
            assert other.alerts.claim(0, second) is None
        assert other.alerts.claim(0, second)


def test_mail_arrives_and_users_text_stays_text(shop):
    with mailbox() as box:
        shop.define({"name": "shop\r\nBcc: other@example.com", "alerts": [box.url]})
        assert check(shop.project, alerts=True).ok
        shop.run("id,qty\n1,<b>@channel</b>\n")
    [(_, test), (recipients, mail)] = box
    assert test["Subject"].endswith("test")
    assert (recipients, mail["Bcc"]) == (["ops@example.com"], None)
    assert mail["Subject"].endswith("sales failed")
    body = mail.get_body().get_content()
    assert "channel" in body and "<b>" not in body and "@channel" not in body


def test_mentions_and_links_are_disarmed_and_data_uris_are_not():
    assert inert("<!here> x@everyone @bob [a](b) sales@db 1 < 2") == "‹!here> x＠everyone ＠bob [a] (b) sales@db 1 < 2"


def test_check_names_a_destination_that_fails_by_its_number(shop):
    shop.hook.status = 403
    shop.define({"alerts": [shop.hook.url, f"nothing://{TOKEN}"]})
    problems = check(shop.project, alerts=True).problems
    assert [(each.of, each.message[:19]) for each in problems] == [
        ("environment", "Alert destination 1"),
        ("definition", "Alert destination 2"),
    ]
    assert TOKEN not in str(problems)


def test_serve_alerts_and_only_a_killed_scheduler_is_dead(shop):
    shop.define(schedule="continuous", expect={"within": "1s"})
    with shop.served():
        wait_until(lambda: shop.heard == ["is late"])
        shop.drop(BAD)
        wait_until(lambda: shop.heard == ["is late", "failed"])
        shop.define(schedule="continuous")
        shop.drop(GOOD)
        wait_until(lambda: status(ProjectHandle(shop.root)).ok)
    assert loadbay("status", "--check", cwd=shop.root).returncode == 0
    with shop.served() as process:
        process.kill()
    checked = loadbay("status", "--check", cwd=shop.root)
    assert (checked.returncode, "is dead" in checked.stdout) == (1, True)


def test_status_does_no_more_work_with_a_long_history(shop, monkeypatch):
    shop.define({"plans": {"nightly": {"loads": ["sales"]}}})
    run(shop.project, "nightly")
    connect, instructions = sqlite3.connect, []

    def counting(*args, **keys):
        connection = connect(*args, **keys)
        connection.set_progress_handler(lambda: instructions.append(1), 1)
        return connection

    def work():
        instructions.clear()
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counting)
            status(shop.project)
        return len(instructions)

    fresh = work()
    shop.rows(
        "WITH RECURSIVE n (i) AS (SELECT 2 UNION SELECT i + 1 FROM n WHERE i < 5000) "
        'INSERT INTO execution (id, plan, status, "trigger", created_time, end_time) '
        "SELECT i, plan, status, 'MANUAL', created_time, end_time FROM n, execution"
    )
    shop.rows(
        "INSERT INTO execution_step (execution_id, name, load, position, part, status) "
        "SELECT id, 'sales', 'sales', 0, 0, 'OK' FROM execution WHERE id > 1"
    )
    assert work() < fresh + 1000


def test_retention_removes_old_history_but_not_the_state_or_the_ledger(shop, monkeypatch):
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 2)
    monkeypatch.setattr(retention, "EXECUTIONS_AT_ONCE", 2)
    monkeypatch.setattr("loadbay.scheduler.upkeep.PRUNE_SECONDS", 60)
    shop.define(reject_limit=1, postload_action="none")
    for _ in range(3):
        shop.run(GOOD + "2,x\n")
    shop.run(days=90, minutes=-1)
    shop.run(minutes=30)
    assert len(history(shop.project, None, 50)) == 5
    shop.run(minutes=31)
    assert [each.id for each in history(shop.project, None, 50)] == [6, 5, 4]
    assert shop.rows("SELECT (SELECT count(*) FROM reject), min(execution_id) FROM log") == [(0, 4)]
    assert status(shop.project).loads[0].last_delivery == MONDAY
    assert query(f"sqlite:///{shop.root}/db.sqlite", "SELECT count(*) FROM sales") == [(3,)]


def test_retention_keeps_what_a_resume_needs(shop):
    sql = {"good": "select 1", "bad": "select * from absent", "other": "select 1"}
    loads = {name: {"kind": "execute", "sql": text, "connection": "db"} for name, text in sql.items()}
    shop.define({"loads": loads, "plans": {"both": {"loads": ["good", "bad"]}}, "alerts": []})
    run(shop.project, "both")
    resume(shop.project, "both")
    resume(shop.project, "both")
    shop.time += timedelta(days=100)
    run(shop.project, "other")
    assert len(history(shop.project, None, 50)) == 4
    assert [step.name for step in resume(shop.project, "both").steps] == ["bad"]


@pytest.mark.parametrize(("flags", "env"), [(["--log-format", "json"], {}), ([], {"LOADBAY_LOG_FORMAT": "json"})])
def test_json_logs_have_one_object_to_a_line(shop, flags, env):
    shop.drop(BAD)
    lines = [json.loads(line) for line in loadbay("run", *flags, cwd=shop.root, env=env).stderr.splitlines()]
    assert any((line["level"], line["step"]) == ("error", "sales") and "many" in line["message"] for line in lines)


def test_the_manuals_project_runs(shop, monkeypatch):
    monkeypatch.setenv("SLACK_URL", shop.hook.url)
    (shop.root / "loadbay.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    assert shop.run(GOOD).status == "OK"
    assert shop.late_at(days=2)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_manuals_unit(tmp_path):
    unit = re.search(r"```ini\n(.*?)```", PAGE, re.DOTALL)[1].replace("/opt/loadbay/bin/loadbay", LOADBAY)
    (tmp_path / "loadbay.service").write_text(unit)
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / "loadbay.service"], capture_output=True, text=True)
    assert (done.returncode, "loadbay.service" in done.stderr) == (0, False), done.stderr
