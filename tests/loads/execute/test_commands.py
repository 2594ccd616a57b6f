import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import LOADBAY, wait_until

STUBBORN = "trap '' TERM; sleep 600 & echo $! > pid.part; mv pid.part pid; wait"


def log_of(project):
    return "\n".join(line.message for line in project.logs("job"))


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid.strip()], capture_output=True, text=True).stdout
    return state.strip()[:1] in ("", "Z")


def test_a_command_gets_its_folder_and_variables_and_no_others(make, monkeypatch):
    monkeypatch.setenv("UNRELATED", "private")
    project = make({"sub/a.sh": "pwd; env; cat"}, job={"command": ["./a.sh"], "cwd": "sub", "env": {"N": 5}})
    assert project.run("job", params={"day": "${env:UNRELATED}"}).status == "OK"
    log = log_of(project)
    assert all(
        text in log for text in ("/sub\n", "N=5", "LOADBAY_PARAM_DAY=${env:UNRELATED}", "LOADBAY_EFFECTIVE_TIME=2")
    )
    assert "private" not in log


@pytest.mark.parametrize(("shell", "printed"), [(False, "$((1+1))"), (True, "2")])
def test_there_is_no_shell_unless_asked(make, shell, printed):
    project = make(job={"command": "echo $((1+1))", "shell": shell})
    project.run("job")
    assert printed in log_of(project).splitlines()


def test_a_printed_environment_shows_no_referenced_value_anywhere(make, monkeypatch, tmp_path):
    monkeypatch.setenv("PLAIN", "p@ss/w0rd")
    load = {
        "command": "env; cat encoded.txt; exit 3",
        "shell": True,
        "env": {"A": "x${env:PLAIN}", "B": "${file:key.txt}"},
        "target_data_uri": "out/result.log",
        "error_data_uri": "out/error.log",
    }
    project = make({"key.txt": "first-half\nsecond-half", "encoded.txt": "p%40ss%2Fw0rd"}, job=load)
    error = project.run("job").steps[0].error
    assert "exit code 3" in error
    for text in (error, log_of(project), *((tmp_path / f"out/{name}.log").read_text() for name in ("result", "error"))):
        assert "A=x***" in text
        assert "w0rd" not in text
        assert "-half" not in text


def test_endless_lines_are_cut_without_cutting_a_secret_and_the_log_is_bounded(make, monkeypatch, tmp_path):
    monkeypatch.setenv("WORD", "qrstuvw")
    code = "import os; print(os.environ['A'] * 700_000)"
    project = make(
        job={"command": [sys.executable, "-c", code], "env": {"A": "${env:WORD}"}, "target_data_uri": "o.txt"}
    )
    assert project.run("job").status == "OK"
    assert (tmp_path / "o.txt").read_text().replace("\n", "") == "***" * 700_000
    assert len(log_of(project)) < 1_500_000


def test_exit_codes_are_the_real_ones(make):
    project = make({"1.sh": "echo a; echo b >&2; exit 42", "2.sh": "kill -9 $$", "3.txt": "", "4.sh": "sleep 600 &"})
    rows = project.execute("([0-9].{sh,txt})@cd", stop_early=False).rows
    assert [(row["exit_code"], row["count"]) for row in rows] == [(42, 2), (137, 0), (126, 1), (0, 0)]


def test_a_timeout_ends_the_children_too(make, tmp_path):
    execution = make({"a.sh": STUBBORN}, job={"run": "(a.sh)@cd", "timeout": "1s"}).run("job")
    assert execution.steps[0].status == "TIMEOUT"
    wait_until(lambda: has_ended((tmp_path / "pid").read_text()))


@pytest.mark.parametrize(("signal", "code"), [(15, 4), (9, -9)])
def test_no_child_outlives_loadbay(make, tmp_path, signal, code):
    make({"a.sh": STUBBORN})
    with subprocess.Popen([LOADBAY, "execute", "(a.sh)@cd"], cwd=tmp_path) as process:
        wait_until(Path(tmp_path, "pid").exists)
        process.send_signal(signal)
    assert process.returncode == code
    wait_until(lambda: has_ended((tmp_path / "pid").read_text()))


def test_a_failure_can_be_let_pass(make):
    assert make(job={"command": ["false"], "fail_on_error": False}).run("job").status == "OK"
