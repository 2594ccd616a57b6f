import json
import re
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support import LOADBAY, loadbay, query, wait_until


@pytest.fixture
def project(tmp_path):
    (tmp_path / "loadbay.yaml").write_text(
        "connections: {warehouse: {url: 'sqlite:///target.db'}}\n"
        "loads: {sales: {kind: files, from: inbox/*.csv, to: sales@warehouse, schedule: continuous}}\n"
    )
    (tmp_path / "inbox").mkdir()
    return tmp_path


@contextmanager
def serving(project):
    with subprocess.Popen([LOADBAY, "-C", project, "serve", "--port", "0"], stderr=-1, text=True) as process:
        try:
            process.address = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
            yield process
        finally:
            process.kill()


def health(server):
    with build_opener(ProxyHandler({})).open(f"{server.address}/health", timeout=30) as answer:
        return json.load(answer)["scheduler"]


def deliver(project, path):
    (project / "upload").write_text("id\n1\n2\n")
    (project / "upload").rename(project / path)


def rows(project, table="sales"):
    return query(f"sqlite:///{project}/target.db", f"select count(*) from {table}")[0][0]


def running(project):
    return json.loads(loadbay("-C", project, "status", "--json").stdout)["loads"][0]["running"]


def test_files_load_as_they_come_also_for_a_load_created_meanwhile(project):
    with serving(project) as server:
        wait_until(lambda: health(server) == "active")
        deliver(project, "inbox/a.csv")
        wait_until((project / "inbox/a.csv.done").exists)
        (project / "returns").mkdir()
        created = loadbay("-C", project, "sql", "CREATE SCHEDULED LOAD returns FROM returns/ SCHEDULE CONTINUOUS")
        assert (created.returncode, "No scheduler" in created.stdout) == (0, False), created.stderr
        deliver(project, "returns/b.csv")
        wait_until((project / "returns/b.csv.done").exists)
    assert (rows(project), rows(project, "returns")) == (2, 2)


@pytest.mark.parametrize(("signals", "status"), [(1, "OK"), (2, "CANCELED")])
def test_sigterm_lets_a_running_load_finish_and_a_second_cancels_it(project, signals, status):
    with serving(project) as server, closing(sqlite3.connect(project / "target.db")) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        deliver(project, "inbox/a.csv")
        wait_until(lambda: running(project))
        server.terminate()
        wait_until(lambda: health(server) == "draining")
        server.terminate() if signals == 2 else holder.rollback()
        assert server.wait(30) == 0
    assert [each["status"] for each in json.loads(loadbay("-C", project, "history", "--json").stdout)] == [status]


def test_a_second_server_takes_over_from_one_that_is_killed(project):
    with serving(project) as first:
        wait_until(lambda: health(first) == "active")
        with serving(project) as second:
            deliver(project, "inbox/a.csv")
            wait_until((project / "inbox/a.csv.done").exists)
            assert health(second) == "standby"
            first.kill()
            deliver(project, "inbox/b.csv")
            wait_until((project / "inbox/b.csv.done").exists)
    assert rows(project) == 4


def test_a_port_in_use_is_named(project):
    with serving(project) as server:
        done = loadbay("-C", project, "serve", "--port", server.address.rpartition(":")[2])
    assert done.returncode == 1
    assert "--port" in done.stderr


def test_history_starts_anew_when_the_catalog_is_deleted_under_it(project):
    with serving(project) as server:
        wait_until(lambda: health(server) == "active")
        (project / ".loadbay").rename(project / "old")
        wait_until((project / ".loadbay/catalog.sqlite").exists)
        deliver(project, "inbox/a.csv")
        wait_until(lambda: '"OK"' in loadbay("-C", project, "history", "--json").stdout)
    assert rows(project) == 2
