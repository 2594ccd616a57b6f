"""A real `serve`, really killed."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from loadbay import Project
from tests.support import LOADBAY, loadbay, wait_until


def command(name, then="pass"):
    """A load that notes each of its runs in a file."""
    code = f"import os; f = open('{name}.runs', 'a'); f.write('x'); f.close(); {then}"
    return {"kind": "execute", "command": [sys.executable, "-c", code]}


def define(root, **project):
    (root / "loadbay.yaml").write_text(json.dumps(project))
    return Project(root)


@contextmanager
def serving(root):
    with subprocess.Popen([LOADBAY, "-C", root, "serve", "--port", "0"]) as server:
        try:
            yield server
        finally:
            server.terminate()


def ended(project, count):
    found = project.history()
    return len(found) >= count and all(each.end_time for each in found)


@pytest.mark.parametrize("point", ["before_tick_commit", "after_tick"])
def test_a_kill_around_the_recording_of_a_tick_neither_loses_nor_doubles_it(tmp_path, point):
    project = define(tmp_path, loads={"a": command("a") | {"schedule": {"every": "1h"}}})
    assert loadbay("-C", tmp_path, "serve", "--port", 0, env={"LOADBAY_CRASH_AT": point}).returncode == -signal.SIGKILL
    assert [each.status for each in project.history()] == ["SCHEDULED"] * (point == "after_tick")
    with serving(tmp_path):
        wait_until(lambda: ended(project, 1))
    assert ([each.status for each in project.history()], (tmp_path / "a.runs").read_text()) == (["OK"], "x")
    ticks = json.loads(loadbay("-C", tmp_path, "schedule", "ticks", "a", "--json").stdout)
    assert [(each["outcome"], each["count"]) for each in ticks] == [("QUEUED", 1)]


def test_an_interrupted_run_is_resumed_without_the_command_that_was_cut_off(tmp_path):
    # It outlasts its parent and no more.
    linger = "import time; p = os.getppid(); [time.sleep(0.02) for _ in iter(lambda: os.getppid() == p, False)]"
    loads = {
        "done": command("done") | {"priority": 2},
        "cut": command("cut", linger) | {"priority": 1},
        "next": command("next") | {"needs": ["cut"]},
        "other": command("other"),
    }
    project = define(tmp_path, loads=loads, plans={"p": {"loads": ["*"], "threads": 1}})
    assert json.loads(loadbay("-C", tmp_path, "run", "p", "--queue", "--json").stdout)["status"] == "SCHEDULED"
    with serving(tmp_path) as server:
        wait_until(lambda: (tmp_path / "cut.runs").exists() and (tmp_path / "cut.runs").read_text())
        server.kill()
    with serving(tmp_path):
        wait_until(lambda: ended(project, 2))
    resumed = project.show("p")
    assert {step.name: step.status for step in resumed.steps} == {"cut": "ERROR", "next": "DISABLED", "other": "OK"}
    assert (resumed.trigger, resumed.resumed_from) == ("RETRY", 1)
    assert {path.stem: path.read_text() for path in tmp_path.glob("*.runs")} == dict.fromkeys(
        ["done", "cut", "other"], "x"
    )
