import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from loadbay.writing import target

SOURCE = "SELECT id, v FROM t ORDER BY id"


def statement(chance):
    key, other, value = chance.randrange(6), chance.randrange(6), chance.choice(["'a'", "'b'", "'c'", "NULL"])
    choices = {
        f"INSERT INTO t VALUES ({key}, {value}) ON CONFLICT (id) DO UPDATE SET v = excluded.v": 10,
        f"DELETE FROM t WHERE id = {key}": 3,
        f"UPDATE t SET id = {other} WHERE id = {key} AND NOT EXISTS (SELECT FROM t WHERE id = {other})": 4,
        f"UPDATE t SET v = {value} WHERE id > {key}": 2,
        "TRUNCATE t": 1,
    }
    return chance.choices(list(choices), list(choices.values()))[0]


def state_at(view, moment):
    at = f"'{moment:%Y-%m-%d %H:%M:%S.%f}'"
    during = f"hdr__from_timestamp <= {at} AND {at} < hdr__to_timestamp"
    return f"id, v FROM store.{view} WHERE {during} AND NOT hdr__deleted"


def assert_true_at(store, view, observed):
    every = " UNION ALL SELECT ".join(f"{n}, {state_at(view, at)}" for n, (at, _) in enumerate(observed))
    assert store.rows(f"{every} ORDER BY 1, 2") == [(n, *row) for n, (_, rows) in enumerate(observed) for row in rows]


def cut_off(place):
    def crash_point(name):
        if name == place:
            raise OSError("Cut off.")

    return crash_point


def test_the_history_gives_the_sources_state_at_every_instant_that_was_observed(store, monkeypatch):
    chance, observed = random.Random(store.target[:6]), []

    def observe():
        observed.append((datetime.now(UTC), store.change(SOURCE)))

    store.run()
    observe()
    turns = ["plain", "kill", "reload", "lost log", "behind", "race", "before_commit", "after_commit"]
    chance.shuffle(turns)
    for turn in turns:
        store.change(f"ALTER TABLE t REPLICA IDENTITY {chance.choice(['FULL', 'DEFAULT'])}") if turn == "reload" else 0
        for _ in range(8):
            store.change("; ".join(statement(chance) for _ in range(chance.randint(1, 3))))
            if turn not in ("reload", "lost log"):
                observe()
        if turn == "lost log":
            store.drop_slots()
        if turn == "race":
            with ThreadPoolExecutor() as pool:
                list(pool.map(store.run, ["erp", "store"]))
        store.run("erp", full=turn in ("reload", "lost log"))
        observe()
        if turn in ("plain", "behind"):
            assert_true_at(store, "t_live_history", observed[-9:])
        if turn == "kill":
            assert store.command("run", "store", LOADBAY_CRASH_AT="before_commit").returncode == -9
        if turn.endswith("commit"):
            with monkeypatch.context() as patch:
                patch.setattr(target, "crash_point", cut_off(turn))
                assert "Cut off" in store.errors("store")
        if turn != "behind" or turn == turns[-1]:
            store.run("store")
    assert_true_at(store, "t_history", observed)
    assert store.rows("id, v FROM store.t ORDER BY id") == observed[-1][1]
    assert store.rows("* FROM store.t_history WHERE hdr__to_timestamp <= hdr__from_timestamp") == []
    assert store.rows("* FROM landing.t__ct") == []


def test_a_row_that_only_the_sources_new_key_tells_apart_replaces_no_other(store):
    store.run()
    store.change("UPDATE t SET v = 'c' WHERE id = 1")
    observed = [(datetime.now(UTC), store.change(SOURCE))]
    store.run("erp")
    store.change("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, v)")
    store.change("INSERT INTO t VALUES (2, 'twin')")
    moment = datetime.now(UTC)
    store.run()
    assert_true_at(store, "t_history", observed)
    assert (2, "b") in store.rows(state_at("t_history", moment))
    assert store.rows("id, v FROM store.t ORDER BY 1, 2") == [(1, "c"), (2, "b"), (2, "twin")]
