import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from loadbay.catalog import Catalog, utc_now
from loadbay.core.errors import DefinitionError, PlanActiveError, UnavailableError
from loadbay.core.steps import Reject, StepResult


@pytest.fixture
def catalog(tmp_path):
    with closing(Catalog(tmp_path, create=True)) as catalog:
        yield catalog


@pytest.fixture
def owner(catalog):
    with catalog.owners.hold() as owner:
        yield owner


def test_a_plan_has_one_active_execution_and_the_refusal_names_it(catalog, owner):
    first = catalog.executions.start("sales", "MANUAL", owner)
    with pytest.raises(PlanActiveError, match=rf"execution {first}, run by process \d+"):
        catalog.executions.start("sales", "MANUAL", owner)
    catalog.executions.finish(first, owner, "OK")
    assert catalog.executions.start("sales", "MANUAL", owner) > first


def test_a_tick_has_one_execution(catalog, owner):
    tick = utc_now()
    catalog.executions.finish(catalog.executions.start("sales", "SCHEDULE", owner, tick), owner, "OK")
    with pytest.raises(PlanActiveError, match="this tick"):
        catalog.executions.start("sales", "SCHEDULE", owner, tick)


def test_the_execution_of_a_killed_owner_is_closed_and_the_next_run_goes(tmp_path, catalog, owner):
    script = """
import pathlib, sys
from loadbay.catalog import Catalog
catalog = Catalog(pathlib.Path(sys.argv[1]), create=True)
with catalog.owners.hold() as owner:
    id = catalog.executions.start("sales", "MANUAL", owner)
    catalog.steps.claim(id, "sales")
    catalog.steps.start(catalog.steps.add(id, "sales", "sales", 0))
    print(id, flush=True)
    input()
"""
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], stdin=-1, stdout=-1) as process:
        orphan = int(process.stdout.readline())
        with pytest.raises(PlanActiveError):
            catalog.executions.start("sales", "MANUAL", owner)
        process.kill()
        process.wait()
    successor = catalog.executions.start("sales", "MANUAL", owner)
    closed = catalog.executions.get(orphan)
    assert (closed.status, closed.steps[0].status) == ("ERROR", "ERROR")
    assert f"process {process.pid}" in closed.error
    assert catalog.steps.claim(successor, "sales") == successor


def test_a_result_is_final(catalog, owner):
    id = catalog.executions.start("sales", "MANUAL", owner)
    attempt = catalog.steps.add(id, "sales", "sales", 0)
    catalog.steps.start(attempt)
    catalog.executions.finish(id, owner, "ERROR", "Interrupted.")
    catalog.steps.finish(attempt, "OK", StepResult(rows_inserted=5))
    catalog.executions.finish(id, owner, "OK")
    execution = catalog.executions.get(id)
    assert (execution.status, execution.steps[0].status, execution.steps[0].rows_inserted) == ("ERROR", "ERROR", 0)


def test_a_newer_catalog_is_refused(tmp_path, catalog):
    catalog.database.change("INSERT INTO schema_version VALUES (99)")
    with pytest.raises(DefinitionError, match=r"version 99.*Upgrade"):
        Catalog(tmp_path, create=False)


def test_a_damaged_catalog_is_named(tmp_path):
    (tmp_path / "catalog.sqlite").write_text("not a database " * 100)
    with pytest.raises(UnavailableError, match=r"catalog\.sqlite cannot be used"):
        Catalog(tmp_path, create=False)


def test_many_may_create_the_catalog_at_once(tmp_path):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: Catalog(tmp_path, create=True).close(), range(8)))
    with closing(sqlite3.connect(tmp_path / "catalog.sqlite")) as connection:
        assert connection.execute("SELECT * FROM schema_version").fetchall() == [(1,)]


def test_a_reject_with_any_bytes_is_kept_once(catalog, owner):
    id = catalog.executions.start("sales", "MANUAL", owner)
    for _ in range(2):
        catalog.rejects.add(id, "sales", [Reject("caf\udce9.csv", 3, "note", "a\0b", "NUL")])
    [kept] = catalog.rejects.of("sales")
    assert (kept.file, kept.line, kept.text) == ("caf\\udce9.csv", 3, "a\\x00b")


def test_a_statement_with_a_password_is_refused_and_one_with_a_reference_is_kept(catalog):
    with pytest.raises(DefinitionError, match="holds a password"):
        catalog.definitions.add("t", {"to": "t@postgresql://app:Tr0ub4dor@127.0.0.1/shop"})
    plain = {"to": "t@postgresql://app:${env:PASSWORD}@127.0.0.1/shop"}
    assert catalog.definitions.add("t", plain)
    assert catalog.definitions.of("statement") == {"t": plain}
