import hashlib
import hmac
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from loadbay import Project
from loadbay.core.errors import DefinitionError
from loadbay.loads.replicate import ranges
from tests.support import loadbay, query, wait_until

PEOPLE = """
    CREATE TABLE people (id int PRIMARY KEY, name varchar(20), email text, ssn text, pin int);
    INSERT INTO people VALUES (1, 'Ada', 'ada@example.com', '111-22', 4711), (2, 'Bob', NULL, '333-44', 815)"""
BIG = """
    CREATE TABLE big (id {} , v text);
    INSERT INTO big SELECT n, repeat('x', 50) || n FROM generate_series(1, 20000) n; ANALYZE big"""


class Copy:
    """A project with one load, from a PostgreSQL database."""

    def __init__(self, root, source, target):
        self.root, self.source, self.target, self.project = root, source, target, Project(root)

    def define(self, **keys):
        load = {"kind": "replicate", "from": "public.*@erp", "to": "*@dw", **keys}
        project = {"connections": {"erp": self.source, "dw": self.target}, "loads": {"erp": load}}
        (self.root / "loadbay.yaml").write_text(json.dumps(project))

    def change(self, sql):
        query(self.source, sql)

    def run(self, **options):
        return {step.name: step for step in self.project.run("erp", **options).steps}

    def sync(self, **options):
        steps = self.run(**options)
        assert [step.error for step in steps.values() if step.status != "OK"] == []
        return steps

    def rows(self, table, columns="*"):
        return query(self.target, f"SELECT {columns} FROM {table} ORDER BY 1")

    def tables(self):
        listing = "SELECT table_name FROM information_schema.tables WHERE table_schema IN ('main', 'public')"
        if self.target.startswith("sqlite"):
            listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '_loadbay.%'"
        return sorted(name for (name,) in query(self.target, listing))


@pytest.fixture
def erp_url(postgres):
    postgres.start()
    url = postgres.create_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture
def copy(tmp_path, erp_url, target_url):
    made = Copy(tmp_path, erp_url, target_url)
    made.change(PEOPLE)
    made.define()
    return made


def only(target):
    return pytest.mark.parametrize("target_url", [target], indirect=True)


def counts(step):
    return step.rows_inserted, step.rows_updated, step.rows_deleted


def keyed(text, key="pepper-0123"):
    return hmac.new(key.encode(), text.encode(), hashlib.sha256).hexdigest()


def test_the_selection_is_made_at_each_run_and_a_dropped_table_keeps_its_copy(copy):
    copy.define(exclude=["tmp_*"], to="c_*@dw")
    copy.change("CREATE TABLE tmp_a (a int); CREATE TABLE empty (a int)")
    assert sorted(copy.sync()) == ["erp.empty", "erp.people"]
    copy.change("DROP TABLE people; CREATE VIEW seen AS SELECT 1 AS a")
    assert sorted(copy.sync()) == ["erp.empty", "erp.seen"]
    assert copy.tables() == ["c_empty", "c_people", "c_seen"]
    assert copy.rows("c_people", "name") == [("Ada",), ("Bob",)]


@only("duckdb")
@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"from": "nothing_*@erp"}, "has no table that matches"),
        ({"from": "*.*@erp"}, "would both be copied to people"),
        ({"tables": {"poeple": {"where": "false"}}}, 'Did you mean "people"'),
        ({"columns": {"*.snn": "exclude"}}, "matches no column"),
        ({"columns": {"email": "hash"}, "hash_key": "${env:NO_SUCH_KEY}"}, "NO_SUCH_KEY is not set"),
        ({"columns": {"email": "hash"}, "hash_key": "${env:NO_SUCH_KEY:-}"}, "hash_key is empty"),
        ({"columns": {"id": "exclude"}, "tables": {"people": {"key": "id"}}}, 'the key "id" is not among'),
        ({"to": "_loadbay.*@dw"}, "loadbay's own"),
    ],
)
def test_a_wrong_selection_fails_check_and_the_run(copy, keys, said):
    copy.change("CREATE SCHEMA other; CREATE TABLE other.people (a int)")
    copy.define(**keys)
    assert said in repr(copy.project.check()).replace("\\'", "'")
    assert [said in step.error for step in copy.run().values()] == [True]
    assert copy.tables() == []


@pytest.mark.parametrize(
    "keys",
    [
        {"tables": {"people": {"where": "id > 1"}}},
        {"columns": {"people.ssn": "exclude"}},
        {"columns": {"*.ssn": "exclude"}},
    ],
)
def test_an_entry_for_a_lost_table_fails_only_it_and_new_tables(copy, keys):
    copy.change("CREATE TABLE other (a int); CREATE TABLE unnamed (a int)")
    copy.define(**keys)
    copy.sync()
    copy.change("ALTER TABLE people RENAME ssn TO social; ALTER TABLE people RENAME TO persons")
    copy.change("DROP TABLE unnamed; INSERT INTO other VALUES (1)")
    steps = copy.run()
    assert sorted(steps) == ["erp.other", "erp.people", "erp.persons"]
    assert "no longer has it" in steps["erp.people"].error
    assert "under another name" in steps["erp.persons"].error
    assert "no longer has it" in repr(copy.project.check())
    assert copy.rows("other") == [(1,)]
    assert copy.tables() == ["other", "people", "unnamed"]


@pytest.mark.parametrize("key", [["id"], []])
def test_compare_writes_only_the_differences(copy, key):
    copy.define(method="compare", tables={"people": {"key": key}})
    copy.sync()
    assert counts(copy.sync()["erp.people"]) == (0, 0, 0)
    copy.change("UPDATE people SET name = 'Eve' WHERE id = 1; INSERT INTO people VALUES (3, 'Cy')")
    assert counts(copy.sync()["erp.people"]) == ((1, 1, 0) if key else (2, 0, 1))
    copy.change("DELETE FROM people WHERE id = 2")
    assert counts(copy.sync()["erp.people"]) == (0, 0, 1)
    assert copy.rows("people", "id, name") == [(1, "Eve"), (3, "Cy")]


def test_compare_tells_keys_apart_and_matches_null(copy):
    copy.change("CREATE TABLE k (a int, b int, v int); INSERT INTO k VALUES (7, 41, 1), (74, 1, 2), (80, NULL, 3)")
    copy.define(method="compare", tables={"k": {"key": ["a", "b"]}})
    copy.sync()
    copy.change("UPDATE k SET v = 4 WHERE b IS NULL")
    assert counts(copy.sync()["erp.k"]) == (0, 1, 0)
    assert copy.rows("k") == [(7, 41, 1), (74, 1, 2), (80, None, 4)]


@pytest.mark.parametrize("settings", [{}, {"method": "compare"}, {"method": "cursor", "cursor": "id"}])
def test_a_copy_that_was_dropped_emptied_or_filtered_anew_is_filled_again(copy, settings):
    copy.define(**settings)
    copy.sync()
    for damage in ("DELETE FROM people", "DROP TABLE people"):
        query(copy.target, damage)
        copy.sync()
        assert copy.rows("people", "id") == [(1,), (2,)]
    copy.define(**settings, tables={"people": {"where": "id > 1 -- the others"}})
    copy.sync()
    assert copy.rows("people", "id") == [(2,)]


def test_a_table_that_is_really_empty_empties_its_copy(copy):
    copy.sync()
    copy.change("DELETE FROM people")
    copy.sync()
    assert copy.rows("people") == []


@pytest.mark.parametrize("settings", [{}, {"method": "compare"}, {"method": "cursor", "cursor": "id"}])
def test_the_copy_follows_added_dropped_and_retyped_columns_and_keeps_its_data(copy, settings):
    copy.define(**settings)
    copy.sync()
    copy.change(
        "ALTER TABLE people ADD age int DEFAULT 30, DROP ssn, ALTER pin TYPE text, ALTER id TYPE bigint;"
        "INSERT INTO people (id, pin) VALUES (5000000000, 'x')"
    )
    copy.sync()
    expected = [(1, "111-22", "4711", 30), (2, "333-44", "815", 30), (5000000000, None, "x", 30)]
    assert copy.rows("people", "id, ssn, pin, age") == expected


def test_the_copy_loses_its_key_when_the_source_does(copy):
    copy.sync()
    copy.change("ALTER TABLE people DROP CONSTRAINT people_pkey, ALTER id DROP NOT NULL")
    copy.change("INSERT INTO people (id) VALUES (1), (NULL)")
    copy.sync()
    assert copy.rows("people", "count(*)") == [(4,)]


@pytest.mark.parametrize("settings", [{}, {"method": "compare"}, {"method": "cursor", "cursor": "id"}])
def test_columns_that_become_hidden_do_not_linger(copy, settings):
    copy.define(**settings)
    copy.sync()
    hidden = {"*.ssn": "exclude", "people.email": "hash", "public.people.pin": "hash"}
    for key in ("pepper-0123", "x" * 100):
        copy.define(**settings, columns=hidden, hash_key=key)
        copy.sync()
        expected = [(1, "Ada", keyed("ada@example.com", key), keyed("4711", key)), (2, "Bob", None, keyed("815", key))]
        assert copy.rows("people", "id, name, email, pin") == expected
        # The excluded column is dropped, or emptied where the database may need it for an index.
        assert set(copy.rows("people")[0]) - {None} == set(expected[0])


@only("duckdb")
def test_a_new_column_stops_a_table_that_hides_any_until_it_is_named(copy):
    copy.define(columns={"ssn": "exclude"})
    copy.sync()
    copy.change("ALTER TABLE people ADD phone text DEFAULT '555'")
    assert "new columns: phone" in copy.run()["erp.people"].error
    for _ in range(2):
        copy.define(columns={"ssn": "exclude"}, new_columns="ignore")
        copy.sync()
        assert len(copy.rows("people")[0]) == 4
    copy.define(columns={"ssn": "exclude", "people.phone": "keep"})
    copy.sync()
    assert copy.rows("people", "phone") == [("555",), ("555",)]


@only("duckdb")
def test_no_error_quotes_a_hidden_value(copy):
    copy.define(columns={"ssn": "exclude"}, tables={"people": {"where": "ssn::int > 0"}})
    error = copy.run()["erp.people"].error
    assert "cannot be read" in error
    assert "111-22" not in error + repr(copy.project.logs("erp"))


@pytest.mark.parametrize("target_url", ["duckdb", "postgresql"], indirect=True)
def test_a_value_that_does_not_fit_fails_only_its_table(copy):
    copy.change("CREATE TABLE n (id int PRIMARY KEY, v int); INSERT INTO n VALUES (1, 1)")
    query(copy.target, "CREATE TABLE n (id int, v smallint)")
    copy.sync()
    copy.change("INSERT INTO n VALUES (400, 70000); DELETE FROM people WHERE id = 2")
    steps = copy.run()
    assert 'the row with id = 400, column "v": 70000 is not a smallint' in steps["erp.n"].error
    assert copy.rows("n") == [(1, 1)]
    assert copy.rows("people", "id") == [(1,)]


@only("postgresql")
def test_a_reload_keeps_the_key_and_what_depends_on_the_table(copy):
    copy.sync()
    query(copy.target, "CREATE VIEW v AS SELECT name FROM people; GRANT SELECT ON people TO PUBLIC")
    query(copy.target, "CREATE TABLE pets (owner int REFERENCES people ON DELETE CASCADE); INSERT INTO pets VALUES (1)")
    copy.change("UPDATE people SET name = 'Eve' WHERE id = 1")
    copy.sync()
    assert (copy.rows("v"), copy.rows("pets")) == ([("Bob",), ("Eve",)], [(1,)])
    assert query(copy.target, "SELECT has_table_privilege('public', 'people', 'SELECT')") == [(True,)]


@only("postgresql")
def test_a_killed_connection_fails_one_table_and_readers_see_the_old_rows(copy):
    copy.change("CREATE VIEW slow AS SELECT id FROM people WHERE id < 2 OR pg_advisory_xact_lock(7) IS NOT NULL")
    copy.sync()
    copy.change("INSERT INTO people VALUES (3)")
    waiting = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid = 7 AND NOT granted"
    with ThreadPoolExecutor(1) as pool, psycopg.connect(copy.source, autocommit=True) as holder:
        holder.execute("SELECT pg_advisory_lock(7)")
        running = pool.submit(copy.run)
        [(pid,)] = wait_until(lambda: holder.execute(waiting).fetchall())
        assert copy.rows("slow") == [(1,), (2,)]
        wait_until(lambda: len(copy.rows("people")) == 3)
        holder.execute(f"SELECT pg_terminate_backend({pid})")
        steps = running.result()
    assert (steps["erp.slow"].status, steps["erp.people"].status) == ("ERROR", "OK")
    assert "erp" in steps["erp.slow"].error and "Unexpected" not in steps["erp.slow"].error
    assert copy.rows("slow") == [(1,), (2,)]


@only("duckdb")
def test_check_names_the_missing_grant(copy):
    role, parts = f"reader_{os.urandom(4).hex()}", urlsplit(copy.source)
    copy.change(f"CREATE ROLE {role} LOGIN PASSWORD 'letters'")
    copy.source = f"postgresql://{role}:letters@{parts.hostname}:{parts.port}{parts.path}"
    copy.define()
    assert f"GRANT SELECT ON public.people TO {role}" in repr(copy.project.check())


def test_rows_do_not_leave_a_database_that_is_both_source_and_target(tmp_path, target_url, monkeypatch):
    copy = Copy(tmp_path, target_url, target_url)
    copy.change("CREATE TABLE src_a (id BIGINT PRIMARY KEY, v TEXT)")
    copy.change("INSERT INTO src_a VALUES (1, 'a'), (2, 'b')")
    monkeypatch.delattr("loadbay.loads.replicate.whole.batches")
    monkeypatch.delattr("loadbay.loads.replicate.whole.undecoded")
    for method in ("reload", "reload", "compare"):
        copy.define(**{"from": "src_*@erp"}, to="dst_*@dw", method=method)
        copy.change("UPDATE src_a SET v = v || 'x' WHERE id = 1")
        copy.sync()
    assert copy.rows("dst_a") == [(1, "axxx"), (2, "b")]
    copy.define(**{"from": "*@erp"}, to="dst_*@dw")
    assert "both read and written" in copy.run()["erp"].error


def killed_in_first_copy(copy, point):
    program = "import loadbay.loads.replicate.ranges as r, loadbay.cli as c; r.LARGE_BYTES = 100_000; c.main()"
    environment = os.environ | {"LOADBAY_CRASH_AT": point}
    done = subprocess.run([sys.executable, "-c", program, "run", "erp"], cwd=copy.root, env=environment)
    assert done.returncode == -9


@pytest.mark.parametrize("key", ["int PRIMARY KEY", "text PRIMARY KEY", "int"])
def test_the_first_copy_of_a_large_table_goes_on_after_a_kill(copy, key, monkeypatch):
    copy.change(BIG.format(key))
    killed_in_first_copy(copy, "after_range:1" if key == "int" else "after_range:5")
    assert "big" not in copy.tables()
    monkeypatch.setattr(ranges, "LARGE_BYTES", 100_000)
    assert copy.sync()["erp.big"].rows_inserted == 20000
    assert ("ranges are done" in repr(copy.project.logs("erp"))) == (key != "int")
    assert copy.tables() == ["big", "people"]
    for _ in range(2):
        assert sorted(copy.rows("big")) == sorted(query(copy.source, "SELECT * FROM big"))
        copy.change("DELETE FROM big WHERE v LIKE '%7'")
        copy.sync()


@only("duckdb")
def test_an_unfinished_first_copy_is_removed_when_it_cannot_go_on(copy):
    copy.change(BIG.format("int PRIMARY KEY"))
    killed_in_first_copy(copy, "after_range:2")
    copy.project.drop("erp", data=True)
    assert copy.tables() == []
    killed_in_first_copy(copy, "after_range:2")
    copy.sync()
    assert copy.tables() == ["big", "people"]


def test_copy_takes_tables_and_needs_a_mode_for_those_that_exist(copy):
    def run(*options):
        return loadbay("copy", "public.*@erp", "*@dw", *options, cwd=copy.root)

    assert "public.people@erp" in run("--dry-run").stdout
    assert run().returncode == 0
    assert "exists. Give --mode" in run().stderr
    copy.change("UPDATE people SET id = 3 WHERE id = 2")
    assert run("--mode", "merge").returncode == 0
    assert copy.rows("people", "id") == [(1,), (2,), (3,)]
    assert run("--mode", "replace").returncode == 0
    assert copy.rows("people", "id") == [(1,), (3,)]


def test_drop_asks_first_and_takes_only_the_loads_own_tables(copy):
    copy.sync()
    query(copy.target, "CREATE TABLE mine (a int)")
    refused = loadbay("drop", "erp", "--data", cwd=copy.root)
    assert (refused.returncode, copy.tables()) == (2, ["mine", "people"])
    assert "people" in refused.stderr and "--yes" in refused.stderr
    assert loadbay("drop", "erp", "--data", "--yes", cwd=copy.root).returncode == 0
    assert copy.tables() == ["mine"]


@only("duckdb")
def test_the_range_of_a_run_is_kept_by_resume(copy):
    copy.define(method="cursor", cursor="id", tables={"people": {"where": "no_such"}})
    assert copy.run(start="2", end="3")["erp.people"].status == "ERROR"
    copy.define(method="cursor", cursor="id")
    assert copy.project.resume("erp").status == "OK"
    assert copy.rows("people", "id") == [(2,)]
    with pytest.raises(DefinitionError, match="one or the other"):
        copy.run(start="2", full=True)


@only("duckdb")
def test_the_manuals_example_runs(copy, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/replication.md").read_text(encoding="utf-8")
    (copy.root / "loadbay.yaml").write_text(page.split("```yaml")[1].split("```")[0])
    monkeypatch.setenv("ERP_URL", copy.source)
    monkeypatch.setenv("HASH_KEY", "pepper-0123")
    assert copy.project.run().status == "OK"
    rows = query(f"duckdb:///{copy.root}/warehouse.duckdb", "FROM landing.people")
    assert rows == [(2, "Bob", None, 815)]


def test_a_file_that_one_load_has_read_can_be_written_by_the_next(tmp_path):
    first, second = f"duckdb:///{tmp_path}/a.duckdb", f"sqlite:///{tmp_path}/b.db"
    query(first, "CREATE TABLE t AS SELECT 1 AS n")
    there = {"kind": "replicate", "from": "t@a", "to": "t@b"}
    back = {"kind": "replicate", "from": "t@b", "to": "again@a"}
    project = {"connections": {"a": {"url": first, "lock_wait": "2s"}, "b": second}, "loads": {"x": there, "y": back}}
    (tmp_path / "loadbay.yaml").write_text(json.dumps(project))
    assert [step.error for step in Project(tmp_path).run().steps] == [None, None]
    assert query(first, "SELECT n FROM again") == [(1,)]
