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
        # Frozen in the middle of a commit, it would keep SQLite's lock.
        with closing(sqlite3.connect(tmp_path / ".loadbay/catalog.sqlite", timeout=30)) as catalog:
            catalog.execute("begin immediate")
            process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        closed = gated.stop("p")
        (tmp_path / "go").touch()
        resumed = gated.resume("p")
        process.send_signal(signal.SIGCONT)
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
