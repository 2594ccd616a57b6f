import threading

import pytest

from loadbay import Project
from loadbay.loads.replicate import surveys, table
from tests.support import query, wait_until

NAMES = ["a", "b", "c", "events"]


@pytest.fixture
def opened(monkeypatch):
    """The tables whose steps looked for themselves."""
    names, own = [], table.opened
    monkeypatch.setattr(table, "opened", lambda copy, context: names.append(copy.name) or own(copy, context))
    monkeypatch.setattr(surveys, "_FRESH", 600)
    return names


def loaded(tables):
    tables.configure(**{"from": "*@erp", "to": "*@dw"})
    tables.add({1: 0, 2: 100_000})
    for name in NAMES[:-1]:
        tables.sql(f"CREATE TABLE {name} AS SELECT * FROM events")
    assert not failed(tables)
    return tables


def failed(tables):
    return [step.error for step in Project(tables.folder).run("copy").steps if step.error]


def is_copied(tables, name):
    rows = f"SELECT id, note FROM {name} ORDER BY id"
    return query(tables.target, rows) == tables.sql(rows)


@pytest.mark.parametrize(
    ("source", "target"), [("postgres", "duckdb"), ("mysql", "sqlite"), ("sqlite", "postgres"), ("duckdb", "duckdb")]
)
def test_only_tables_with_work_are_opened(pair, opened, monkeypatch, source, target):
    monkeypatch.setattr(surveys, "_PATIENCE", 600)
    tables = loaded(pair(source, target, "id"))
    opened.clear()
    assert not failed(tables)
    assert opened == []
    query(tables.target, "DELETE FROM a")
    tables.sql("UPDATE b SET note = 'late' WHERE id = 2")
    tables.sql("ALTER TABLE events ADD COLUMN size int")
    assert not failed(tables)
    assert sorted(opened) == ["a", "b", "events"]
    query(tables.target, "DROP TABLE c")
    assert not failed(tables)
    assert all(is_copied(tables, name) for name in NAMES)


def test_a_table_that_cannot_be_read_fails_alone(pair):
    tables = pair(cursor="id")
    tables.sql("CREATE VIEW bad AS SELECT id, 1 / (id - 3) AS stamp FROM events")
    loaded(tables).add({3: 100_001})
    [error] = failed(tables)
    assert "division by zero" in error
    assert is_copied(tables, "events")


def test_a_locked_table_does_not_hold_up_the_others(pair, monkeypatch):
    monkeypatch.setattr(surveys, "_PATIENCE", 0.2)
    tables, errors = loaded(pair(target="postgres", cursor="id")), []
    tables.add({3: 100_001})
    holder = tables.session()
    holder.execute("BEGIN; LOCK TABLE b")
    run = threading.Thread(target=lambda: errors.append(failed(tables)))
    run.start()
    try:
        wait_until(lambda: is_copied(tables, "events"))
    finally:
        holder.execute("ROLLBACK")
        run.join()
    assert errors == [[]]
