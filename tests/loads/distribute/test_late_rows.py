import psycopg

from tests.loads.distribute.stages import Stage, at, written
from tests.support import query


def test_late_tied_undated_and_future_rows_arrive_once(stage_in_each):
    stage, expected = stage_in_each, []
    stage.with_events()
    odd = [None, "2999-01-01 00:00:00", *["infinity"] * (not stage.source.startswith("sqlite"))]
    for stamps in ([at(5, "10:00:05.000001")], [at(5), at(5, "10:00:05.000001"), *odd], [at(6), None]):
        rows = [(len(expected) + n, stamp) for n, stamp in enumerate(stamps)]
        stage.insert("out_orders", *((id, "x", "acme", stamp, False) for id, stamp in rows))
        stage.insert("out_events", *(("same", "acme", stamp) for _, stamp in rows))
        expected += [(id, "x") for id, _ in rows]
        stage.run()
        assert (stage.rows("acme"), len(stage.events("acme"))) == (expected, len(expected))
    assert (stage.lslts("acme"), written(stage.run())) == (at(6), 0)


def test_an_undated_row_does_not_overwrite_a_settled_version(stage):
    stage.insert("out_orders", (1, "dated", "acme", at(1), False), (2, "x", "acme", at(9), False))
    stage.run()
    stage.order(1, "undated", "acme", None)
    stage.run()
    assert stage.rows("acme") == [(1, "dated"), (2, "x")]


def test_a_transaction_that_stays_open_past_the_lookback_is_waited_for(tmp_path, postgres_url):
    stage = Stage(tmp_path, postgres_url, postgres_url)
    query(
        postgres_url, f"ALTER DATABASE {postgres_url.rpartition('/')[2].partition('?')[0]} SET TimeZone = 'Asia/Tokyo'"
    )
    with psycopg.connect(postgres_url) as slow:
        slow.execute(f"INSERT INTO out_orders VALUES (1, 'slow', 'acme', '{at(1)}', false)")
        for day in (2, 3):
            stage.order(day, "x", "acme", at(day))
            stage.run()
    stage.run()
    assert stage.rows("acme") == [(1, "slow"), (2, "x"), (3, "x")]
    assert written(stage.run()) == 0


def test_a_mysql_stage_is_followed_and_routed_by_exact_ids(tmp_path, mysql_url):
    stage = Stage(tmp_path, mysql_url, f"duckdb:///{tmp_path}/target.duckdb")
    stage.sql(
        "ALTER TABLE out_orders MODIFY x__timestamp DATETIME(6), MODIFY x__client_id TEXT COLLATE utf8mb4_general_ci"
    )
    stage.insert(
        "out_orders", *((n, "x", id, at(5), False) for n, id in enumerate(["acme", "ACME", "acme ", "globex"]))
    )
    stage.run()
    stage.order(7, "late", "acme", at(5, "09:59:00"))
    stage.run()
    assert (stage.rows("acme"), stage.rows("globex")) == ([(0, "x"), (7, "late")], [(3, "x")])
    assert written(stage.run()) == 0
