import hashlib
import hmac
import json
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.steps import RunOptions, StepContext
from loadbay.definitions.replicate import ReplicateLoad
from loadbay.loads.replicate import KIND, ranges, staging
from tests.support import query, wait_until

every_target = pytest.mark.parametrize(
    "capture", ["postgresql-postgresql", "postgresql-duckdb", "postgresql-sqlite", "mysql-postgresql"], indirect=True
)
postgres_only = pytest.mark.parametrize("capture", ["postgresql-postgresql"], indirect=True)
ITEMS = "CREATE TABLE items (id int PRIMARY KEY, v int); INSERT INTO items VALUES (1, 10), (2, 20)"
OTHERS = ITEMS.replace("items", "others")
ADDING = "ALTER TABLE items ADD COLUMN w int DEFAULT 7; INSERT INTO items VALUES (4, 4, 4)"
LARGE, OTHER_LARGE = (random.Random(seed).randbytes(25_000).hex() for seed in (1, 2))


def stored(capture, table="items", columns="id, v"):
    return [row[1:] for row in capture.rows(f"{table}__ct", f"header__change_seq, header__change_oper, {columns}")]


def numbers(count):
    digits = "(" + " UNION ALL ".join(f"SELECT {n} AS d" for n in range(10)) + ")"
    places = range(len(str(count - 1)))
    number = " + ".join(f"t{n}.d * {10**n}" for n in places)
    return f"(SELECT {number} AS n FROM {', '.join(f'{digits} t{n}' for n in places)} WHERE {number} < {count}) AS q"


@every_target
def test_a_large_value_that_an_update_leaves_alone_survives(capture):
    capture.define(changes=["apply", "store"])
    capture.change("CREATE TABLE docs (id int PRIMARY KEY, v int, body text)")
    capture.change(f"INSERT INTO docs VALUES (1, 0, '{LARGE}'), (2, 0, '{OTHER_LARGE}'), (3, 0, '{LARGE}')")
    capture.sync()
    capture.change(f"""
        UPDATE docs SET v = 1 WHERE id = 1; UPDATE docs SET id = 7 WHERE id = 2; UPDATE docs SET id = 2 WHERE id = 3;
        INSERT INTO docs VALUES (4, 0, '{OTHER_LARGE}'); UPDATE docs SET v = 1 WHERE id = 4""")
    capture.sync()
    assert capture.rows("docs") == [(1, 1, LARGE), (2, 0, LARGE), (4, 1, OTHER_LARGE), (7, 0, OTHER_LARGE)]
    updates = [row[1:] for row in stored(capture, "docs", "id, body") if row[0] == "U"]
    assert updates == [(1, LARGE), (7, OTHER_LARGE), (2, LARGE), (4, OTHER_LARGE)]


@every_target
def test_keys_change_swap_and_come_back(capture):
    capture.change("CREATE TABLE pairs (a int, b int, v varchar(9), PRIMARY KEY (a, b))")
    capture.change("INSERT INTO pairs VALUES (4, 1, 'moved'), (1, 1, 'one'), (2, 2, 'two')")
    capture.sync()
    capture.change("""
        UPDATE pairs SET b = 9 WHERE a = 4; UPDATE pairs SET a = 0 WHERE a = 1;
        UPDATE pairs SET a = 1, b = 1 WHERE a = 2; UPDATE pairs SET a = 2, b = 2 WHERE a = 0;
        INSERT INTO pairs VALUES (5, 5, 'x'); DELETE FROM pairs WHERE a = 5; INSERT INTO pairs VALUES (5, 5, 'y')""")
    assert capture.sync()["erp.pairs"].rows_inserted == 0
    assert capture.rows("pairs") == [(1, 1, "two"), (2, 2, "one"), (4, 9, "moved"), (5, 5, "y")]


def test_writers_run_throughout_the_first_copy_and_a_table_joins_and_leaves(capture):
    capture.define(exclude=["others"])
    capture.change(f"{ITEMS}; {OTHERS}")
    done = threading.Event()

    def write():
        for n in range(3, 10**6):
            for table in ("items", "others"):
                capture.change(f"INSERT INTO {table} VALUES ({n}, 0); UPDATE {table} SET v = v + 1 WHERE id < 3")
            if done.wait(0.02):
                return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for exclude in (["others"], [], ["others"], []):
            capture.define(exclude=exclude)
            capture.sync()
    finally:
        done.set()
        writer.join()
    capture.sync()
    capture.assert_equal()
    assert not capture.is_postgres or len(capture.slots()) == 1


def test_a_truncate_keeps_its_place_and_leaves_a_marker(capture):
    capture.define(changes=["apply", "store"])
    capture.change(ITEMS)
    capture.sync()
    capture.change("INSERT INTO items VALUES (3, 3); TRUNCATE items; INSERT INTO items VALUES (4, 4)")
    capture.sync()
    capture.sync(full=True)
    assert capture.rows("items") == [(4, 4)]
    assert stored(capture) == [("R", None, None), ("I", 3, 3), ("T", None, None), ("I", 4, 4), ("R", None, None)]


@postgres_only
def test_the_slot_advances_past_other_tables_and_goes_with_the_load(capture):
    capture.define(**{"from": "items@erp", "to": "items@dw", "changes": ["apply", "store"]})
    capture.change(f"{ITEMS}; {OTHERS}")
    assert capture.project.check().ok
    capture.project.dry_run("erp")
    assert capture.slots() == []
    capture.sync()
    capture.change("UPDATE others SET v = 0")
    [(end,)] = query(capture.source, "SELECT pg_current_wal_lsn()::text")
    capture.sync()
    passed = (
        f"SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn >= '{end}' AND database = current_database()"
    )
    wait_until(lambda: query(capture.source, passed))
    capture.project.drop("erp", data=True)
    assert capture.slots() == query(capture.source, "SELECT * FROM pg_publication") == []
    assert query(capture.target, "SELECT * FROM pg_tables WHERE schemaname = 'public'") == []


@postgres_only
def test_a_renamed_load_keeps_its_slot_and_copies_nothing_again(capture):
    capture.change(ITEMS)
    capture.sync()
    slots, file = capture.slots(), capture.root / "loadbay.yaml"
    file.write_text(file.read_text().replace('"loads": {"erp"', '"loads": {"renamed"'))
    capture.change("INSERT INTO items VALUES (3, 3)")
    assert sum(step.rows_inserted for step in capture.project.run("renamed").steps) == 1
    assert capture.slots() == slots


def test_a_lost_log_stops_the_load_and_names_the_way_to_reload(capture):
    capture.change(ITEMS)
    capture.sync()
    capture.change("INSERT INTO items VALUES (3, 3)")
    if capture.is_postgres:
        capture.drop_slots()
    else:
        capture.change("FLUSH BINARY LOGS")
        newest = query(capture.source, "SHOW BINARY LOGS")[-1][0]

        def is_purged():
            capture.change(f"PURGE BINARY LOGS TO '{newest}'")
            return len(query(capture.source, "SHOW BINARY LOGS")) == 1

        wait_until(is_purged)
    for _ in range(2):
        assert "loadbay run erp --full" in capture.errors()
    assert len(capture.rows("items")) == 2
    capture.sync(full=True)
    capture.change("INSERT INTO items VALUES (4, 4)")
    capture.sync()
    assert len(capture.rows("items")) == 4


def test_a_long_transaction_over_two_tables_arrives_whole_and_once_despite_kills(capture):
    capture.define(changes=["apply", "store"])
    capture.change(f"CREATE TABLE items (id int PRIMARY KEY, v text); {OTHERS}")
    capture.sync()
    capture.change(f"""
        BEGIN; UPDATE others SET v = 0; INSERT INTO items SELECT n, '{LARGE}' FROM {numbers(600)};
        DELETE FROM others WHERE id = 1; COMMIT""")
    # One piece of the log makes four writes.
    capture.kill("in_write:5")
    assert (capture.rows("items", "count(*)"), capture.rows("others")) == ([(0,)], [(1, 10), (2, 20)])
    capture.kill("before_acknowledge")
    capture.sync()
    assert (capture.rows("items", "count(*)"), capture.rows("others")) == ([(600,)], [(2, 0)])
    assert capture.rows("items__ct", "count(*), count(DISTINCT header__change_seq)") == [(601, 601)]


def test_the_target_follows_changes_of_columns_and_drops_nothing(capture):
    capture.define(changes=["apply", "store"])
    capture.change(ITEMS)
    capture.sync()
    retype = "ALTER COLUMN v TYPE bigint" if capture.is_postgres else "MODIFY v bigint"
    for alter, then in [
        ("ADD COLUMN w int DEFAULT 7", "INSERT INTO items VALUES (3, 3, 3)"),
        (retype, "UPDATE items SET v = 5000000000 WHERE id = 2"),
        ("RENAME COLUMN w TO x", "UPDATE items SET x = 8 WHERE id = 2"),
        ("DROP COLUMN v", "UPDATE items SET x = 9 WHERE id = 3"),
    ]:
        capture.change(f"INSERT INTO items (id) VALUES (9); DELETE FROM items WHERE id = 9; ALTER TABLE items {alter}")
        capture.change(then)
        capture.sync()
    assert capture.rows("items", "id, v, w, x") == [(1, 10, 7, 7), (2, 5_000_000_000, 7, 8), (3, 3, 3, 9)]
    assert {("I", 3, 3), ("U", 2, 5_000_000_000)} <= set(stored(capture))


def test_the_first_copy_and_the_log_give_equal_values(capture):
    if capture.is_postgres:
        capture.change("""
            CREATE TYPE mood AS ENUM ('sad', 'ok');
            CREATE TABLE kinds (id int PRIMARY KEY, e mood, s text[], d timestamp, t timestamptz, n numeric(9, 2),
                                g numeric GENERATED ALWAYS AS (n * 2) STORED) PARTITION BY HASH (id);
            CREATE TABLE kinds0 PARTITION OF kinds FOR VALUES WITH (MODULUS 1, REMAINDER 0)""")
    else:
        capture.change("""
            CREATE TABLE kinds (id int PRIMARY KEY, e enum('sad', 'ok'), s set('{a}', 'b'), d datetime(6),
                                t timestamp(6) NULL, n decimal(9, 2), g decimal(9, 2) AS (n * 2) STORED)
            PARTITION BY HASH (id) PARTITIONS 2""")
    row = "INSERT INTO kinds (id, e, s, d, t, n) VALUES ({}, 'ok', '{{a}}', '2024-03-01 01:02:03.5', '2024-03-01', 1.5)"
    for id in (1, 2):
        capture.change(row.format(id))
        capture.sync()
    copied, logged = capture.rows("kinds", "id, e, s, d, CAST(t AS text), n, g")
    assert copied[1:] == logged[1:]
    capture.assert_equal()


@pytest.mark.parametrize("capture", ["mysql-duckdb"], indirect=True)
def test_a_change_logged_as_a_statement_stops_the_load_and_names_the_setting(capture):
    capture.change(ITEMS)
    capture.sync()
    capture.change("SET SESSION binlog_format = STATEMENT; UPDATE items SET v = 0")
    assert "binlog_format" in capture.errors()
    capture.sync(full=True)
    assert capture.rows("items") == [(1, 0), (2, 0)]


def test_views_and_tables_without_an_identity_are_reloaded(capture):
    capture.change(f"{ITEMS}; CREATE TABLE loose (v int); INSERT INTO loose VALUES (1)")
    if capture.is_postgres:
        capture.change("CREATE TABLE late (id int PRIMARY KEY DEFERRABLE); INSERT INTO late VALUES (1)")
    capture.sync()
    capture.change("CREATE VIEW seen AS SELECT id FROM items; UPDATE loose SET v = 2")
    if capture.is_postgres:
        capture.change("UPDATE late SET id = 2")
    capture.sync()
    capture.assert_equal()
    assert "reloaded_because" in str(capture.project.dry_run("erp"))


@pytest.mark.parametrize("capture", ["postgresql-duckdb", "mysql-sqlite"], indirect=True)
def test_rows_leave_and_enter_a_filter_and_hidden_columns_stay_hidden(capture):
    # An enum's order and a collation's equality are the source's alone.
    if capture.is_postgres:
        capture.change("CREATE TYPE size AS ENUM ('small', 'medium', 'large')")
    type, where = ("size", "size > 'small'") if capture.is_postgres else ("varchar(9)", "size <> 'SMALL'")
    columns = {"size": "exclude", "email": "hash"}
    capture.define(changes=["apply", "store"], columns=columns, hash_key="k", tables={"docs": {"where": where}})
    capture.change(f"""
        CREATE TABLE docs (id int PRIMARY KEY, size {type}, email text, body text);
        INSERT INTO docs VALUES (1, 'medium', 'a@x', '1'), (2, 'small', 'b@x', '{LARGE}'), (3, 'small', 'c@x', '3')""")
    capture.sync()
    capture.change("""
        UPDATE docs SET size = 'small' WHERE id = 1; UPDATE docs SET size = 'large' WHERE id = 2;
        UPDATE docs SET body = 'x' WHERE id = 3; DELETE FROM docs WHERE id = 3; INSERT INTO docs (id) VALUES (4)""")
    capture.sync()
    hashed = hmac.new(b"k", b"b@x", hashlib.sha256).hexdigest()
    assert capture.rows("docs") == [(2, hashed, LARGE)]
    assert stored(capture, "docs", "id") == [("R", None), ("D", 1), ("I", 2)]
    assert not any(secret in str(capture.rows("docs__ct")) for secret in ("@x", "large", "medium"))


@postgres_only
def test_a_column_that_is_hashed_later_leaves_nothing_readable_in_the_change_table(capture):
    capture.define(changes=["apply", "store"])
    capture.change(ITEMS)
    capture.sync()
    capture.change("UPDATE items SET v = 4711")
    capture.sync()
    capture.define(changes=["apply", "store"], columns={"v": "hash"}, hash_key="k")
    capture.sync()
    assert {v for _, _, v in stored(capture)} == {None}


def test_a_first_copy_that_was_cut_off_goes_on_and_holds_up_no_other_table(capture, monkeypatch):
    capture.change(ITEMS)
    capture.sync()
    capture.change("CREATE TABLE big (id int PRIMARY KEY, v int, body text)")
    capture.change(f"INSERT INTO big SELECT n, 0, NULL FROM {numbers(100)}; UPDATE items SET v = 0")
    capture.change(f"UPDATE big SET body = '{LARGE}' WHERE id IN (1, 90)")
    done = []

    def cut_off(_):
        done.append(1)
        if len(done) == 4:
            raise OSError("cut off")

    parts = [f"id >= {n} AND id < {n + 20}" for n in range(0, 80, 20)] + ["id >= 80"]
    monkeypatch.setattr(ranges, "is_large", lambda copy: copy.name == "big")
    monkeypatch.setattr(ranges, "split", lambda *_: parts)
    monkeypatch.setattr(ranges, "readers", lambda *_: 1)
    monkeypatch.setattr(staging, "crash_point", cut_off)
    assert "cut off" in capture.errors()
    assert capture.rows("items") == [(1, 0), (2, 0)]
    capture.change(f"""
        UPDATE big SET v = 1 WHERE id IN (2, 90); UPDATE big SET id = 200 WHERE id = 1; DELETE FROM big WHERE id = 3;
        UPDATE big SET id = 1 WHERE id = 90; INSERT INTO big VALUES (90, 5, '{OTHER_LARGE}')""")
    capture.sync()
    assert len(done) == 5
    capture.assert_equal()


def test_storing_alone_keeps_no_copy(capture):
    capture.define(changes=["store"])
    capture.change(ITEMS)
    capture.sync()
    capture.change("UPDATE items SET id = 5 WHERE id = 1; DELETE FROM items WHERE id = 2")
    capture.sync()
    capture.sync()
    assert stored(capture, columns="id") == [("R", None), ("B", 1), ("U", 5), ("D", 2)]
    assert query(capture.target, "SELECT 1 FROM information_schema.tables WHERE table_name = 'items'") == []
    with pytest.raises(DefinitionError, match="only stores changes"):
        capture.project.verify("erp")


@postgres_only
def test_a_broken_table_stays_behind_alone_and_misses_nothing(capture):
    capture.change(f"{ITEMS}; {OTHERS}")
    capture.sync()
    query(capture.target, "ALTER TABLE items ALTER v TYPE smallint")
    for v in (100_000, 1):
        capture.change(f"INSERT INTO items VALUES ({v + 5}, {v}); UPDATE others SET v = {v}")
        assert "items stays behind" in capture.errors()
        assert capture.rows("others") == [(1, v), (2, v)]
    query(capture.target, "ALTER TABLE items ALTER v TYPE int")
    assert capture.sync()["erp._log"].rows_inserted == 2
    capture.assert_equal()


@postgres_only
def test_a_value_that_needs_text_and_damage_by_hand_heal(capture):
    capture.change(f"{ITEMS}; {OTHERS}; CREATE TABLE sums (id int PRIMARY KEY, n numeric(9, 2))")
    capture.sync()
    query(capture.target, "DROP TABLE items; ALTER TABLE others DROP COLUMN v")
    for id in (1, 2):
        capture.change(f"INSERT INTO sums VALUES ({id}, 'NaN'); UPDATE others SET v = 0 WHERE id = 1")
        capture.sync()
    capture.assert_equal()


@postgres_only
def test_a_transaction_that_was_open_during_a_new_copy_is_not_missed(capture):
    capture.change(f"{ITEMS}; {OTHERS}")
    capture.sync()
    with closing(psycopg.connect(capture.source)) as open_:
        open_.execute("INSERT INTO items VALUES (3, 3)")
        assert list(capture.sync(full=True, select=["erp.items"])) == ["erp.items"]
        open_.commit()
    capture.sync()
    capture.assert_equal()


@pytest.mark.parametrize("capture", ["postgresql-duckdb", "mysql-duckdb"], indirect=True)
def test_a_continuous_step_lets_go_of_the_file_and_follows_a_new_column(capture):
    capture.change(ITEMS)
    capture.sync()
    project = json.loads((capture.root / "loadbay.yaml").read_text())
    load = ReplicateLoad.model_validate(project["loads"]["erp"])
    environment = Environment(capture.root, {name: {"url": url} for name, url in project["connections"].items()})
    spec = KIND.steps("erp", load, RunOptions(is_continuous=True), environment)[-1]
    done = threading.Event()
    context = StepContext(environment, is_draining=done.is_set, has_company=lambda: True)
    with ThreadPoolExecutor() as pool:
        step = pool.submit(KIND.run, spec, context)
        try:
            for sql, count in [("INSERT INTO items VALUES (3, 3)", 1), (ADDING, 5)]:
                capture.change(sql)
                wait_until(lambda count=count: step.done() or context.committed.rows_inserted >= count)
            opening = [sys.executable, "-c", f"import duckdb; duckdb.connect('{capture.root}/target.duckdb')"]
            wait_until(lambda: subprocess.run(opening, capture_output=True).returncode == 0)
        finally:
            done.set()
    assert step.result().error is None
    assert capture.rows("items") == [(1, 10, 7), (2, 20, 7), (3, 3, 7), (4, 4, 4)]


@postgres_only
@pytest.mark.parametrize("is_present", [False, True])
def test_many_inserts_arrive_once_even_if_the_copy_has_one_already(capture, is_present):
    capture.change(ITEMS)
    capture.sync()
    if is_present:
        query(capture.target, "INSERT INTO items VALUES (700, -1)")
    capture.change("INSERT INTO items SELECT n, n FROM generate_series(3, 1500) AS n")
    capture.change("UPDATE items SET v = 0 WHERE id < 5")
    capture.sync()
    assert capture.rows("items") == [(n, n * (n >= 5)) for n in range(1, 1501)]


@postgres_only
def test_changes_that_were_unread_when_a_column_was_added_are_stored_beside_the_new_copy(capture):
    capture.change(ITEMS)
    capture.define(changes=["apply", "store"])
    capture.sync()
    capture.change("INSERT INTO items VALUES (3, 30)")
    capture.change("DELETE FROM items WHERE id = 1")
    capture.change(ADDING)
    capture.sync()
    assert [row for row in stored(capture, columns="id") if row[0] != "R"] == [("I", 3), ("D", 1), ("I", 4)]
    capture.assert_equal()


@pytest.mark.parametrize("capture", ["postgresql-postgresql", "mysql-postgresql"], indirect=True)
def test_a_change_table_without_a_copy_takes_no_gap_unasked(capture):
    capture.change(ITEMS)
    capture.define(changes=["store"])
    capture.sync()
    capture.change("ALTER TABLE items ADD COLUMN w int")
    capture.sync()
    capture.change("INSERT INTO items VALUES (3, 30, 3)")
    capture.change("ALTER TABLE items RENAME COLUMN w TO x")
    assert "cannot be stored" in capture.errors()
    assert "--full --select erp.items" in capture.errors()
    capture.sync(full=True)
    capture.change("INSERT INTO items VALUES (4, 40, 4)")
    capture.sync()
    assert stored(capture, columns="id, x")[-2:] == [("R", None, None), ("I", 4, 4)]
