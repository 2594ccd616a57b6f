from pathlib import Path

import pytest

from loadbay import Project
from loadbay.core.errors import UnavailableError
from tests.support import loadbay, query

keys = pytest.mark.parametrize("key", [True, False], ids=["key", "keyless"])
targets = pytest.mark.parametrize("target", ["duckdb", "postgres", "sqlite"])
OLD = {1: 0, 2: 100_000, 3: 200_000, 4: 300_000}


def loaded(tables):
    tables.add(OLD)
    tables.run()
    return tables


@targets
@pytest.mark.parametrize("mishap", ["DROP TABLE events", "DELETE FROM events"])
def test_a_target_that_was_dropped_or_emptied_is_copied_again(pair, target, mishap):
    tables = loaded(pair(target=target))
    for ticks in None, {5: 300_001}:
        query(tables.target, mishap)
        if ticks:
            tables.add(ticks)
        tables.catch_up()


@pytest.mark.parametrize("source", ["postgres", "mysql", "sqlite", "duckdb"])
@pytest.mark.parametrize(
    "ticks", [{7: 0}, {7: 0, 8: 5, 9: 400_000}, {7: 50, 8: 400_000}], ids=["shorter", "longer", "later"]
)
def test_a_source_that_was_refilled_below_the_cursor_is_copied_again(pair, source, ticks):
    tables = loaded(pair(source, "sqlite", "id"))
    tables.sql("DELETE FROM events" if source == "sqlite" else "TRUNCATE events")
    tables.add(ticks, "again")
    tables.catch_up()


def test_a_purge_of_old_rows_keeps_them_in_the_copy(pair):
    tables = loaded(pair())
    tables.sql("DELETE FROM events WHERE id = 1")
    tables.add({5: 300_000})
    tables.run()
    assert tables.ids() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("change", ["full", "cursor", "key", "where", "identity", "column"])
def test_other_rules_copy_everything_again(pair, change):
    tables = loaded(pair(cursor="id"))
    tables.sql("UPDATE events SET note = 'unseen' WHERE id = 2")
    tables.run()
    assert (2, "unseen") not in tables.copied()
    if change == "identity":
        tables.sql("CREATE TABLE b (LIKE events INCLUDING ALL); INSERT INTO b TABLE events; DROP TABLE events")
        tables.sql("ALTER TABLE b RENAME TO events")
    if change == "column":
        tables.sql("ALTER TABLE events ADD COLUMN size int DEFAULT 1")
    own = {"cursor": {"cursor": "id"}, "key": {"key": ["id", "stamp"]}, "where": {"where": "id > 0 -- all"}}
    tables.configure(tables={"events": own.get(change, {})})
    tables.run(full=change == "full")
    assert (2, "unseen") in tables.copied()
    tables.catch_up()


@keys
@targets
def test_a_backfill_neither_rewinds_nor_skips(pair, target, key):
    tables = loaded(pair(target=target, key=key))
    before = tables.position()
    tables.sql("UPDATE events SET note = 'mended' WHERE id < 4")
    tables.run(start=tables.value(100_000)[1:-1], end=tables.value(200_000)[1:-1])
    assert [note for _, note in tables.copied()] == ["new", "mended", "new", "new"]
    tables.add({5: 400_000, 6: 500_000})
    tables.run(start=tables.value(450_000)[1:-1])
    assert tables.ids() == [1, 2, 3, 4, 6]
    assert tables.position() == before | {"is_exact": False}
    tables.run()
    assert tables.ids() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("is_emptied", [True, False])
def test_a_backfill_does_not_stand_in_for_a_full_copy(pair, is_emptied):
    tables = pair(cursor="id")
    tables.add(OLD)
    if is_emptied:
        tables.run()
        query(tables.target, "DELETE FROM events")
    tables.run(start="200000")
    assert tables.ids() == [3, 4]
    tables.catch_up()


@pytest.mark.parametrize(
    ("settings", "options", "words"),
    [
        ({"columns": {"*.stamp": "hash"}, "hash_key": "a long enough secret"}, {}, "cannot be hashed"),
        ({"columns": {"*.stamp": "exclude"}}, {}, "not among the columns"),
        ({"cursor": "note"}, {}, "must be a timestamp, a date or a whole number"),
        ({"lookback": 5}, {}, "must be a duration"),
        ({"cursor": "id", "lookback": "5m"}, {}, "must be one"),
        ({}, {"start": "yesterday"}, "--from must be a value of the cursor"),
        ({}, {"start": "2024-03-01T00:00Z"}, "--from must be a value of the cursor"),
        ({}, {"start": "2024-03-02", "end": "2024-03-01"}, "must be before"),
    ],
)
def test_what_cannot_be_followed_is_refused(pair, settings, options, words):
    tables = pair("duckdb")
    tables.configure(**settings)
    assert words in tables.attempt(**options).error


def test_an_idle_run_asks_the_source_one_question(pair, monkeypatch):
    from loadbay.connectors.postgres.source import PostgresSource

    tables, asked, rows = loaded(pair()), [], PostgresSource.rows
    monkeypatch.setattr(PostgresSource, "rows", lambda self, sql: asked.append(sql) or rows(self, sql))
    before = tables.stream()
    tables.run()
    assert len([sql for sql in asked if "events" in sql]) == 1
    assert tables.stream() == before


def test_check_names_a_cursor_that_cannot_be_followed(pair):
    tables = pair("sqlite", lookback=5)
    assert "must be a duration" in (checked := loadbay("check", cwd=tables.folder)).stdout + checked.stderr


def test_a_first_copy_that_resumes_loses_nothing_written_meanwhile(pair, monkeypatch):
    def fail(point):
        raise UnavailableError("cut off")

    monkeypatch.setattr("loadbay.loads.replicate.ranges.LARGE_BYTES", 16_000)
    tables = pair(lookback="0s")
    tables.add({id: id for id in range(5000)})
    tables.sql("ANALYZE events")
    with monkeypatch.context() as patch:
        patch.setattr("loadbay.loads.replicate.staging.crash_point", fail)
        assert "cut off" in tables.attempt().error
    tables.sql(f"UPDATE events SET note = 'changed', stamp = {tables.value(6000)} WHERE id % 100 = 0")
    tables.add({-1: 4999, 9000: 9000})
    tables.run()
    assert tables.position()["top"] < tables.value(5000)[1:-1]
    tables.catch_up()


def test_the_documented_load_runs(tmp_path):
    source = f"sqlite:///{tmp_path}/erp.db"
    for table in "orders (updated_at timestamp)", "events (id integer)":
        query(source, f"CREATE TABLE {table}")
    query(source, "INSERT INTO orders VALUES ('2024-01-01 00:00:00')")
    query(source, "INSERT INTO events VALUES (1)")
    page = (Path(__file__).parents[3] / "docs/cursors.md").read_text()
    (tmp_path / "loadbay.yaml").write_text(page.split("```yaml\n")[1].split("```")[0])
    assert [step.rows_inserted for _ in range(2) for step in Project(tmp_path).run().steps] == [1, 1, 0, 0]
