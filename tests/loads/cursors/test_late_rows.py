import random
import signal
import time
from itertools import count, product

import pytest

from tests.loads.cursors.pairs import START

SOURCES, TARGETS = ["postgres", "mysql", "sqlite", "duckdb"], ["duckdb", "postgres", "sqlite"]
CURSORS = ["timestamp", "zoned", "date", "id"]
keys = pytest.mark.parametrize("key", [True, False], ids=["key", "keyless"])
# Each source meets each cursor and each target, and each target each cursor.
MIXES = [(s, TARGETS[(i + j) % 3], c) for (i, s), (j, c) in product(enumerate(SOURCES), enumerate(CURSORS))]


@keys
@pytest.mark.parametrize(("source", "target", "cursor"), MIXES)
def test_ties_late_rows_and_nulls_arrive_once(pair, source, target, cursor, key):
    tables = pair(source, target, cursor, key)
    tables.add({1: -20_000, 2: 0, 3: 5, 4: None})
    tables.catch_up()
    for ticks in {5: 5}, {6: 4}, {7: None}, {8: 6, 9: 6}:
        tables.add(ticks)
        step = tables.catch_up()
    assert (step.rows_inserted, step.rows_updated, step.rows_deleted) == (2, 0, 0)
    tables.sql(f"UPDATE events SET note = 'changed', stamp = {tables.value(7)} WHERE id IN (4, 9)")
    tables.catch_up()
    tables.sql("UPDATE events SET note = 'same stamp' WHERE id = 9")
    tables.catch_up()


@keys
@pytest.mark.parametrize("cursor", ["timestamp", "id"])
@pytest.mark.parametrize("source", ["postgres", "mysql"])
def test_a_commit_that_is_overtaken_arrives_once(pair, source, cursor, key):
    tables = pair(source, cursor=cursor, key=key)
    slow = tables.session()
    slow.execute("BEGIN")
    slow.execute(tables.insertion({1: 0}))
    tables.add({2: 5})
    tables.catch_up()
    slow.execute("COMMIT")
    tables.catch_up()
    assert tables.ids() == [1, 2]


@keys
@pytest.mark.parametrize("is_first", [True, False])
def test_postgres_waits_for_a_transaction_far_past_the_lookback(pair, key, is_first):
    tables = pair(key=key)
    tables.add({1: 0})
    if not is_first:
        tables.run()
    quick, slow = tables.session(), tables.session()
    # The slow one has the highest number, so that no snapshot lists it.
    for session, ticks in (quick, {2: 100_000}), (slow, {3: 1}):
        session.execute("BEGIN")
        session.execute(tables.insertion(ticks))
    quick.execute("COMMIT")
    tables.catch_up()
    tables.add({4: 200_000})
    tables.catch_up()
    slow.execute("COMMIT")
    tables.catch_up()
    assert tables.ids() == [1, 2, 3, 4]
    assert tables.position()["floor"] > "2024-03-02"


def test_a_transaction_that_has_its_stamp_and_no_number_yet_is_within_the_lookback(pair):
    tables = pair(cursor="zoned", key=False)
    slow = tables.session()
    slow.execute("BEGIN")
    slow.execute("SELECT now()")
    tables.sql("INSERT INTO events VALUES (1, 'quick', now())")
    tables.catch_up()
    slow.execute("INSERT INTO events VALUES (2, 'slow', now())")
    slow.execute("COMMIT")
    tables.catch_up()


@pytest.mark.parametrize("is_open", [True, False])
def test_a_large_first_copy_holds_its_floor_only_for_a_transaction_that_stays_open(pair, monkeypatch, is_open):
    monkeypatch.setattr("loadbay.loads.cursors.following._LARGE", 0)
    monkeypatch.setattr("loadbay.loads.cursors.following._PATIENCE", 0.05 if is_open else 30)
    monkeypatch.setattr("loadbay.loads.cursors.positions._WIDE_WINDOW", 1)
    tables = pair(key=False)
    tables.add({1: 0, 2: 100_000})
    slow = tables.session()
    slow.execute("BEGIN")
    slow.execute(tables.insertion({3: 1}))
    if not is_open:
        slow.execute("ROLLBACK")
    tables.run()
    assert (tables.position()["floor"] is None) == is_open
    slow.execute("ROLLBACK")
    step = tables.run()
    assert tables.position()["floor"] is not None
    assert step.rows_inserted == 0


@keys
@pytest.mark.parametrize(("source", "target"), [("postgres", "duckdb"), ("mysql", "postgres")])
def test_many_ties_survive_a_kill_and_do_not_grow_the_position(pair, source, target, key):
    tables = pair(source, target, key=key)
    tables.add({0: 0})
    tables.run()
    size = len(tables.stream()[1])
    tables.add(dict.fromkeys(range(1, 25_000), 0))
    assert tables.kill_at("before_commit") == -signal.SIGKILL
    assert tables.ids() == [0]
    tables.catch_up()
    assert len(tables.ids()) == 25_000
    assert len(tables.stream()[1]) < size + 60


@pytest.fixture
def far_west(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/Los_Angeles")
        patch.setenv("PGTZ", "Asia/Kolkata")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("cursor", ["timestamp", "zoned"])
@pytest.mark.parametrize(("source", "target"), [*product(["postgres", "mysql"], TARGETS), ("duckdb", "sqlite")])
def test_zones_and_microseconds_do_not_slip(pair, far_west, source, target, cursor):
    tables = pair(source, target, cursor, key=False, lookback="0s")
    if source == "postgres":
        tables.sql(f"ALTER DATABASE {tables.sql('SELECT current_database()')[0][0]} SET TimeZone = 'Asia/Tokyo'")
    for id, stamp in enumerate(["00.999999", "01", "01.000001", "01.000002"]):
        tables.add({id: f"2024-03-10 02:30:{stamp}"})
        step = tables.catch_up()
        assert (step.rows_inserted, step.rows_deleted) == (1, 0)
        tables.add({id + 10: f"2024-03-10 02:30:{stamp}"})
        tables.catch_up()


def test_sqlite_times_are_compared_whatever_their_spelling(pair):
    tables = pair("sqlite", lookback="0s")
    for id, stamp in enumerate(["2024-03-01T10:00:00", "2024-03-01 10:00:01.5", "2024-03-01T10:00:01.500"]):
        tables.add({id: stamp})
        tables.catch_up()


ODD = {
    "postgres": ["infinity", "-infinity"],
    "duckdb": ["infinity", "-infinity"],
    "mysql": ["0000-00-00", "9999-12-31"],
    "sqlite": ["9999-12-31", "0001-01-01"],
}


@keys
@pytest.mark.parametrize(("source", "target", "cursor"), [mix for mix in MIXES if mix[2] in ("timestamp", "date")])
def test_odd_stamps_load_and_never_move_the_cursor(pair, source, target, cursor, key):
    tables = pair(source, target, cursor, key)
    tables.add({1: 0, 2: None, 3: "2999-01-01"})
    tables.catch_up()
    for ticks in {4: ODD[source][0]}, {5: 1}, {6: ODD[source][1], 7: 1}, {8: 2}:
        tables.add(ticks)
        tables.catch_up()
    assert tables.position()["top"].startswith("2024-03")
    tables.sql("UPDATE events SET stamp = '2019-01-01', note = 'mended' WHERE id = 3")
    tables.catch_up()


def test_a_future_stamp_is_not_doubled_when_its_time_comes(pair, monkeypatch):
    tables = pair("sqlite", key=False)
    tables.add({1: 0, 2: 50})
    with monkeypatch.context() as patch:
        patch.setattr("loadbay.connectors.source.Source.clock", lambda _: START)
        tables.catch_up()
    tables.add({3: 60})
    tables.catch_up()


@pytest.mark.parametrize(
    ("seed", "source", "target", "cursor", "key"),
    [
        (1, "postgres", "duckdb", "timestamp", False),
        (2, "postgres", "postgres", "id", True),
        (3, "postgres", "sqlite", "zoned", False),
        (4, "mysql", "duckdb", "timestamp", True),
        (5, "mysql", "sqlite", "id", False),
    ],
)
def test_random_writers_and_kills_leave_an_exact_copy(pair, seed, source, target, cursor, key):
    # Only on PostgreSQL may a transaction outlast the lookback.
    tables = pair(source, target, cursor, key, lookback=0 if source == "postgres" else 60 if cursor == "id" else "60s")
    chance, ids, now = random.Random(seed), count(), 0
    sessions, begun = [tables.session() for _ in range(3)], {}
    kills = {40: "in_write", 80: "before_commit", 120: "after_commit"}
    for turn in range(160):
        now += chance.choice([0, 0, 1, 9])
        for session, start in list(begun.items()):
            if chance.random() < 0.08 or (source != "postgres" and now - start > 50):
                session.execute(chance.choice(["COMMIT", "COMMIT", "ROLLBACK"]))
                del begun[session]
        if (session := chance.choice(sessions)) not in begun:
            session.execute("BEGIN")
            begun[session] = now
        session.execute(tables.insertion({next(ids): chance.choice([now, now, begun[session], None])}))
        if key and chance.random() < 0.3 and (known := tables.sql("SELECT id FROM events WHERE stamp IS NOT NULL")):
            tables.sql(
                f"UPDATE events SET note = '{turn}', stamp = {tables.value(now)} WHERE id = {chance.choice(known)[0]}"
            )
        if turn in kills:
            tables.add({next(ids): now})
            assert tables.kill_at(kills[turn]) == -signal.SIGKILL
        elif chance.random() < 0.15:
            tables.run()
            assert tables.copied() == tables.sql("SELECT id, note FROM events ORDER BY id, note")
    for session in begun:
        session.execute("COMMIT")
    tables.catch_up()
