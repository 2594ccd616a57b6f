import json
import os
import pty
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress
from urllib.parse import quote

import pytest

from tests.support import LOADBAY, loadbay, query, wait_until

PROJECT = """
connections:
  warehouse: {url: "sqlite:///target.db"}
loads:
  sales: {kind: files, from: inbox/*.csv, to: sales@warehouse, columns: {qty: {type: bigint}}}
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "loadbay.yaml").write_text(PROJECT)
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/a.csv").write_text("id,qty\n1,5\n2,6\n")
    return tmp_path


def result(project, *args, code=0):
    done = loadbay("-C", project, *args, "--json")
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


def test_the_example_loads(tmp_path):
    assert loadbay("init", "shop", "--example", "shop", cwd=tmp_path).returncode == 0
    execution = result(tmp_path / "shop", "run")
    loaded = {"orders": 40, "products": 8, "stock": 8, "models.sales": 40, "models.revenue": 8}
    assert {s["name"]: s["rows_inserted"] for s in execution["steps"] if s["rows_inserted"]} == loaded
    assert result(tmp_path / "shop", "sql", "select sum(price) as n, 1 as n from products") == [
        {"n": "116.90", "n_2": 1}
    ]


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    assert result(tmp_path, "init")["files"] == ["loadbay.yaml"]
    starter = (tmp_path / "loadbay.yaml").read_text()
    assert loadbay("init", tmp_path, "--example", "shop").returncode == 2
    assert ((tmp_path / ".gitignore").read_text(), (tmp_path / "loadbay.yaml").read_text()) == ("mine", starter)
    assert result(tmp_path, "check", "--offline")["ok"]


def test_run_show_and_history_print_the_same_execution(project):
    execution = result(project, "run", "sales")
    assert execution.items() >= {"id": 1, "plan": "sales", "status": "OK", "trigger": "MANUAL"}.items()
    assert execution["steps"][0].items() >= {"name": "sales", "attempt": 1, "rows_inserted": 2, "error": None}.items()
    assert result(project, "show", "1") == result(project, "show", "sales") == execution
    del execution["steps"]
    assert result(project, "history", "sales") == [execution]
    assert [entry["rows"] for entry in result(project, "files", "sales")] == [2]


def test_a_bad_file_shows_in_status_logs_and_rejects(project):
    (project / "inbox/b.csv").write_text("id,qty\n3,many\n")
    assert result(project, "run", code=1)["status"] == "ERROR"
    assert result(project, "status", "--check", code=1)["loads"][0]["status"] == "ERROR"
    assert "b.csv" in loadbay("-C", project, "logs", "1", "--step", "sales").stdout
    assert [(r["line"], r["column"], r["text"]) for r in result(project, "rejects", "sales")] == [(2, "qty", "3,many")]


@pytest.mark.parametrize("command", ["status", "history", "check --offline", "run --dry-run", "rejects sales"])
def test_looking_leaves_no_trace(project, command):
    before = set(project.rglob("*"))
    result(project, *command.split())
    assert set(project.rglob("*")) == before


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", ["pydantic", "rich", "sqlite3"]),
        *((command, ["pyarrow", "duckdb", "psycopg"]) for command in ("status", "history", "show 1", "logs 1")),
    ],
)
def test_quick_commands_import_nothing_heavy(project, command, unwanted):
    imports = loadbay("-C", project, *command.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in names
    assert not names & set(unwanted)


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("run sale", 'Did you mean "sales"?'),
        ("history sale", 'Did you mean "sales"?'),
        ("run --full", "needs the name"),
        ("show 99999999999999999999", "no execution"),
        ("init x --example shoe", "shop"),
    ],
)
def test_wrong_usage_exits_with_2_and_says_what_to_do(project, command, advice):
    done = loadbay("-C", project, *command.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert advice in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_active_plan_is_refused_and_a_signal_cancels_it(project, number):
    with closing(sqlite3.connect(project / "target.db")) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        with subprocess.Popen([LOADBAY, "-C", project, "run", "sales", "--json"], stdout=subprocess.PIPE) as run:
            wait_until(lambda: result(project, "status")["loads"][0]["running"])
            with subprocess.Popen([LOADBAY, "-C", project, "logs", "1", "-f"], stdout=subprocess.PIPE) as follower:
                assert loadbay("-C", project, "run", "sales").returncode == 3
                run.send_signal(number)
                assert json.load(run.stdout)["status"] == "CANCELED"
                assert b"Canceled." in follower.stdout.read()
    assert run.returncode == 4
    assert result(project, "run")["steps"][0]["rows_inserted"] == 2


def test_a_terminal_gets_a_bar_with_rows_and_rate(tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n2\n")
    ours, theirs = pty.openpty()
    command = [LOADBAY, "-C", tmp_path, "copy", "a.csv", "t@sqlite:///t.db", "--json"]
    shown = b""
    with subprocess.Popen(command, stdout=-1, stderr=theirs, env={"TERM": "xterm", "COLUMNS": "120"}) as copy:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while piece := terminal.read(4096):
                shown += piece
        assert json.load(copy.stdout)["rows_inserted"] == 2
    assert b"rows/s" in shown


def test_copy_takes_format_flags_and_needs_no_project(tmp_path):
    (tmp_path / "a.csv").write_bytes("Report\nid;city\n1;Köln\n2;-\n".encode("cp1252"))
    copy = ["copy", "a.csv", "t@sqlite:///t.db", "--skip", "1", "--encoding", "cp1252", "--delimiter", ";"]
    assert [column["name"] for column in result(tmp_path, *copy, "--dry-run")["columns"]] == ["id", "city"]
    assert result(tmp_path, *copy, "--null-values", "-")["rows_inserted"] == 2
    assert query(f"sqlite:///{tmp_path}/t.db", "select * from t") == [(1, "Köln"), (2, None)]
    assert not (tmp_path / ".loadbay/catalog.sqlite").exists()


@pytest.mark.parametrize(
    "definition",
    [
        "connections: {db: {url: 'URL'}}\nloads: {sales: {kind: files, from: inbox/*.csv, to: sales@db}}",
        "connections: {db: {url: '${env:DB}'}}\nloads: {sales: {kind: files, from: inbox/*.csv, to: sales@db}}",
        "loads: {sales: {kind: files, from: inbox/*.csv, to: 'sales@URL'}}",
    ],
)
@pytest.mark.parametrize("password", ["qu@ince/Jelly7", quote("qu@ince/Jelly7", safe="")])
def test_a_password_is_neither_printed_nor_stored(project, postgres_url, definition, password):
    # The server is real and the account is not, so the connection fails.
    url = f"postgresql://nobody:{password}@{postgres_url.partition('://')[2].rpartition('@')[2]}"
    (project / "loadbay.yaml").write_text(definition.replace("URL", url))
    env = {"DB": url, "LOADBAY_DEBUG": "1"}
    commands = ["run -v --json", "run --dry-run", "check", "logs 1 -v", "files sales"]
    runs = [loadbay("-C", project, *command.split(), env=env) for command in commands]
    runs.append(loadbay("-C", project, "sql", "select 1", "--on", url, env=env))
    assert "nobody" in json.loads(runs[0].stdout)["steps"][0]["error"]
    stored = b"".join(path.read_bytes() for path in (project / ".loadbay").rglob("*") if path.is_file())
    assert b"Jelly7" not in stored
    assert "Jelly7" not in "".join(run.stdout + run.stderr for run in runs)


def test_a_value_that_is_spelled_like_a_password_is_not_masked(tmp_path, postgres_url):
    url = "postgresql://postgres:plum@" + postgres_url.partition("://")[2].rpartition("@")[2]
    for flags in ([], ["--json"]):
        assert "plum jam" in loadbay("sql", "select 'plum jam' as fruit", "--on", url, *flags, cwd=tmp_path).stdout


def test_execute_takes_a_definition_of_its_result_as_yaml(tmp_path):
    (tmp_path / "one.sql").write_text("select 1 as n")
    arguments = ["execute", "(one.sql)@warehouse", "--execution-mode", "transfer", "--target-data-uri", "one@warehouse"]
    for _ in range(2):
        done = loadbay(*arguments, "--target-data-def", "{mode: replace}", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert loadbay("sql", "select count(*) from one", cwd=tmp_path).stdout.split()[-1] == "1"
    assert loadbay(*arguments, "--target-data-def", "{mode", cwd=tmp_path).returncode == 2
