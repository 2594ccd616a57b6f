"""Real processes that are stopped, killed and frozen."""

import json
import os
import re
import shlex
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest

from loadbay import Project
from tests.support import LOADBAY, loadbay, query, wait_until

ENDLESS = "with recursive r(n) as (select 1 union all select n + 1 from r) select count(*) from r"


def noting(name, then=""):
    return {"kind": "execute", "command": ["sh", "-c", f"echo {name} >> ran; {then}"]}


def chain(root, b):
    loads = {"a": noting("a"), "b": b | {"needs": "a"}, "c": noting("c") | {"needs": "b"}}
    (root / "loadbay.yaml").write_text(json.dumps({"loads": loads, "plans": {"p": {"loads": "*"}}}))
    return Project(root)


def ran(root):
    return (root / "ran").read_text().split() if (root / "ran").exists() else []


@contextmanager
def running(root, *options):
    with subprocess.Popen([LOADBAY, "-C", root, "run", "p", *options], stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            (root / "go").touch()
            process.kill()


@contextmanager
def frozen(root, process):
    # Frozen in the middle of a commit, it would keep SQLite's lock.
    with closing(sqlite3.connect(root / ".loadbay/catalog.sqlite", timeout=30)) as catalog:
        catalog.execute("begin immediate")
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    yield
    process.send_signal(signal.SIGCONT)


@pytest.fixture
def gated(tmp_path):
    return chain(tmp_path, noting("b", "until [ -e go ]; do sleep 0.02; done"))


def test_stop_interrupts_a_long_query_and_rolls_back(tmp_path, target_url):
    query(target_url, "create table t (n integer)")
    script = f"begin; insert into t values (1); {ENDLESS}; commit"
    project = chain(tmp_path, {"kind": "execute", "sql": script, "connection": target_url})
    with running(tmp_path) as process:
        wait_until(lambda: ran(tmp_path) and project.show("p").steps[1].status == "RUNNING")
        # A heartbeat later, the query is under way.
        catalog = f"sqlite:///{tmp_path}/.loadbay/catalog.sqlite"
        wait_until(lambda: query(catalog, "select 1 from execution where heartbeat_time > start_time"))
        stopped = project.stop("p")
        assert process.wait(30) == 4
    assert [stopped.status, *(step.status for step in stopped.steps)] == ["CANCELED", "OK", "CANCELED", "CANCELED"]
    assert (query(target_url, "select * from t"), ran(tmp_path)) == ([], ["a"])


def test_stop_ends_a_command_and_its_children(tmp_path):
    chain(tmp_path, noting("b", "sleep 120 & echo $! > pid; mv pid child; wait"))
    with running(tmp_path) as process:
        wait_until((tmp_path / "child").exists)
        child = (tmp_path / "child").read_text().strip()
        assert loadbay("-C", tmp_path, "stop", "p").returncode == 0
        assert process.wait(30) == 4
    stat = Path("/proc", child, "stat")
    wait_until(lambda: not stat.exists() or ") Z " in stat.read_text())
    assert ran(tmp_path) == ["a", "b"]


def test_a_second_start_is_refused_or_waits(tmp_path, gated):
    with running(tmp_path) as process:
        wait_until(lambda: "b" in ran(tmp_path))
        refused = loadbay("-C", tmp_path, "run", "p")
        assert refused.returncode == 3
        assert re.search(rf"process {process.pid} .* since .*loadbay stop 1", refused.stderr)
        with subprocess.Popen([LOADBAY, "-C", tmp_path, "run", "p", "--wait"], stderr=subprocess.PIPE) as second:
            said = second.stderr.readline()
            (tmp_path / "go").touch()
            assert (process.wait(30), second.wait(30)) == (0, 0)
    assert b"Waiting for execution 1" in said
    assert ran(tmp_path) == list("abcabc")


def test_the_plan_of_a_killed_owner_is_resumed(tmp_path, gated):
    with running(tmp_path) as process:
        wait_until(lambda: "b" in ran(tmp_path))
        process.kill()
        process.wait()
    assert gated.stop("p").status == "ERROR"
    assert loadbay("-C", tmp_path, "resume", "p").returncode == 0
    assert ran(tmp_path) == list("abbc")


def test_a_frozen_owner_that_is_let_go_neither_undoes_nor_repeats_its_successors_work(tmp_path, gated):
    with running(tmp_path) as process:
        wait_until(lambda: "b" in ran(tmp_path))
        with frozen(tmp_path, process):
            closed = gated.stop("p")
            (tmp_path / "go").touch()
            resumed = gated.resume("p")
        assert process.wait(30) == 4
    assert (closed.status, resumed.status) == ("CANCELED", "OK")
    assert (gated.show(closed.id), gated.show(resumed.id)) == (closed, resumed)
    assert ran(tmp_path) == list("abbc")


def test_a_command_finds_the_duckdb_file_free_after_a_step_that_used_it(tmp_path):
    opening = {
        "kind": "execute",
        "command": [sys.executable, "-c", "import duckdb; duckdb.connect('warehouse.duckdb')"],
    }
    loads = {"a": {"kind": "execute", "sql": "select 1"}, "b": opening | {"needs": "a"}}
    (tmp_path / "loadbay.yaml").write_text(json.dumps({"loads": loads}))
    assert Project(tmp_path).run().status == "OK"


def test_the_manuals_example_runs(tmp_path):
    page = (Path(__file__).parents[2] / "docs/plans.md").read_text(encoding="utf-8")
    (tmp_path / "loadbay.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    for line in re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines():
        done = loadbay(*shlex.split(line)[1:], cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert query(f"sqlite:///{tmp_path}/.loadbay/catalog.sqlite", re.search(r"```sql\n(.*?)```", page, re.DOTALL)[1])


def test_a_frozen_owner_does_not_commit_what_its_successor_has_written(tmp_path, postgres_url):
    query(postgres_url, "create table t (n integer)")
    script = "begin; insert into t values (1); select pg_advisory_xact_lock_shared(1); commit"
    project = chain(tmp_path, {"kind": "execute", "sql": script, "connection": postgres_url})
    with psycopg.connect(postgres_url, autocommit=True) as gate:
        gate.execute("select pg_advisory_lock(1)")
        with running(tmp_path) as process:
            wait_until(
                lambda: query(postgres_url, "select 1 from pg_locks where locktype = 'advisory' and not granted")
            )
            with frozen(tmp_path, process):
                gate.execute("select pg_advisory_unlock(1)")
                assert (project.stop("p").status, project.resume("p").status) == ("CANCELED", "OK")
            assert process.wait(30) == 4
    assert (query(postgres_url, "select * from t"), ran(tmp_path)) == ([(1,)], ["a", "c"])


def test_a_killed_owners_open_transaction_leaves_nothing_and_the_resume_writes_once(tmp_path, target_url):
    query(target_url, "create table t (n integer)")
    b = {"kind": "execute", "connection": target_url}
    # PostgreSQL would not notice that the client of an endless query has gone.
    slow = "select pg_sleep(3)" if target_url.startswith("postgres") else ENDLESS
    project = chain(tmp_path, b | {"sql": f"begin; insert into t values (1); {slow}; {ENDLESS}; commit"})
    with running(tmp_path) as process:
        wait_until(lambda: ran(tmp_path) and project.show("p").steps[1].status == "RUNNING")
        catalog = f"sqlite:///{tmp_path}/.loadbay/catalog.sqlite"
        wait_until(lambda: query(catalog, "select 1 from execution where heartbeat_time > start_time"))
        process.kill()
    assert chain(tmp_path, b | {"sql": "insert into t values (2)"}).resume("p").status == "OK"
    assert (query(target_url, "select * from t"), ran(tmp_path)) == ([(2,)], ["a", "c"])


def test_the_cancel_flag_stops_a_command_that_ignores_sigterm(tmp_path):
    project = chain(tmp_path, noting("b", "trap '' TERM; touch deaf; sleep 120"))
    with running(tmp_path) as process:
        wait_until((tmp_path / "deaf").exists)
        query(f"sqlite:///{tmp_path}/.loadbay/catalog.sqlite", "update execution set is_canceled = true")
        assert process.wait(30) == 4
    assert [step.status for step in project.show("p").steps] == ["OK", "CANCELED", "CANCELED"]
    assert ran(tmp_path) == ["a", "b"]


def test_a_load_that_runs_in_a_plan_is_not_stopped_by_its_own_name(tmp_path, gated):
    with running(tmp_path) as process:
        wait_until(lambda: "b" in ran(tmp_path))
        refused = loadbay("-C", tmp_path, "stop", "b")
        assert re.search(r"b +RUNNING +[\d.]+ s so far", loadbay("-C", tmp_path, "show", "p").stdout)
        (tmp_path / "go").touch()
        assert process.wait(30) == 0
    assert (refused.returncode, 'execution 1 of "p"' in refused.stderr) == (2, True)
