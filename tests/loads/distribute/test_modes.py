import pytest

from tests.loads.distribute.stages import MODE, at, written
from tests.support import query


def test_each_workspace_gets_the_latest_versions_of_its_own_rows(stage_in_each):
    stage = stage_in_each
    stage.with_events()
    stage.insert(
        "out_orders",
        (1, "Brno", "acme", at(2), False),
        (1, "Oslo", "acme", at(1), False),
        (2, "Rome", "acme", at(1), False),
        (3, "Bonn", "acme", at(1), False),
        (3, "Bonn", "acme", at(2), True),
        (1, "Lima", "globex", at(1), None),
        (9, "Kyiv", "other", at(1), False),
    )
    stage.insert("out_events", ("a", "acme", at(1)), ("a", "acme", at(1)))
    stage.run()
    assert (stage.rows("acme"), stage.rows("globex")) == ([(1, "Brno"), (2, "Rome")], [(1, "Lima")])
    assert (stage.events("acme"), stage.events("globex")) == (["a", "a"], [])
    assert (stage.lslts("acme"), stage.lslts("globex")) == (at(2), at(1))
    assert written(stage.run()) == 0
    stage.insert("out_orders", (1, "Graz", "acme", at(3), False), (2, None, "acme", at(3), True))
    stage.insert("out_events", ("a", "acme", at(3)))
    assert written(stage.run()) == 3
    assert (stage.rows("acme"), stage.events("acme")) == ([(1, "Graz")], ["a"] * 3)
    assert stage.positions()["globex"]["version"] == 1


def test_a_stage_that_is_purged_takes_no_row_from_a_workspace_until_a_full_load(stage):
    stage.with_events()
    stage.order(1, "Oslo", "acme", at(5))
    stage.insert("out_events", ("a", "acme", at(5)))
    stage.run()
    stage.sql("DELETE FROM out_orders; DELETE FROM out_events")
    stage.order(2, "Rome", "acme", at(6))
    stage.insert("out_events", ("b", "acme", at(6)))
    stage.run()
    assert (stage.rows("acme"), stage.events("acme")) == ([(1, "Oslo"), (2, "Rome")], ["a", "b"])
    stage.sql("DELETE FROM out_events")
    stage.run(full=True)
    assert (stage.rows("acme"), stage.events("acme"), stage.lslts("acme")) == ([(2, "Rome")], [], at(6))


def test_a_dataset_without_stamps_is_replaced_and_left_out_of_incremental_loads(stage):
    stage.sql("CREATE TABLE out_regions AS SELECT 'north' AS a__name")
    stage.define(shared=["regions"])
    stage.run()
    stage.sql("UPDATE out_regions SET a__name = 'south'")
    stage.run(params={MODE: "INCREMENTAL"})
    assert stage.rows("globex", "regions") == [("north",)]
    stage.run()
    assert stage.rows("acme", "regions") == stage.rows("globex", "regions") == [("south",)]
    assert written(stage.run()) == 0


def test_a_window_neither_rewinds_nor_skips_nor_brings_back_an_old_version(stage):
    stage.insert("out_orders", (1, "old", "acme", at(1), False), (1, "new", "acme", at(3), False))
    stage.run()
    stage.insert("out_orders", *((day, "x", "acme", at(day), False) for day in (4, 5, 6, 7)))
    query(stage.target, "UPDATE ws_acme.orders SET city = 'spoilt'")
    stage.run(start=at(1), end=at(1))
    assert (stage.rows("acme"), stage.lslts("acme")) == ([(1, "new")], at(3))
    stage.run(start=at(6), end=at(6))
    assert (stage.rows("acme", columns="id"), stage.lslts("acme")) == ([(1,), (6,)], at(3))
    stage.run(end=at(4))
    assert (stage.rows("acme", columns="id"), stage.lslts("acme")) == ([(1,), (4,), (6,)], at(4))
    stage.run()
    assert (len(stage.rows("acme")), stage.lslts("acme")) == (5, at(7))


def test_a_custom_load_takes_only_the_datasets_that_it_lists(stage):
    stage.with_events()
    stage.run()
    stage.order(1, "Oslo", "acme", at(1))
    stage.insert("out_events", ("a", "acme", at(1)), ("b", "acme", at(2)))
    for _ in range(2):
        stage.run_listed("CUSTOM", {"dataset": "dataset.events", "uploadMode": "INCREMENTAL", "from": at(2)})
    assert (stage.rows("acme"), stage.events("acme")) == ([], ["b"])
    stage.run()
    assert stage.events("acme") == ["a", "b"]


def test_an_unrestricted_load_does_only_what_it_is_asked(stage_in_each):
    stage = stage_in_each
    stage.insert("out_orders", (1, "Oslo", "acme", at(1), False), (2, "Rome", "acme", at(2), True))
    orders = {"dataset": "orders", "uploadMode": "INCREMENTAL"}
    stage.run_listed("UNRESTRICTED", orders | {"updateCustomUploadState": "EU"})
    assert (len(stage.rows("acme")), stage.lslts("acme")) == (2, None)
    stage.run_listed("UNRESTRICTED", orders | {"uploadMode": "FULL", "condition": "cp__id = 1", "updateLSLTS": "AUTO"})
    assert (stage.rows("acme"), stage.lslts("acme")) == ([(1, "Oslo")], at(1))
    custom = {"includeLSLTSCondition": True, "customColumns": "upper(a__city) AS a__loud", "updateLSLTS": at(9)}
    stage.run_listed("UNRESTRICTED", orders | custom)
    assert (stage.rows("acme"), stage.lslts("acme")) == ([(1, "Oslo", None), (2, "Rome", "ROME")], at(9))
    assert stage.positions()["acme"]["custom_state"] == "EU"


def test_the_lslts_that_was_set_bounds_the_next_load(stage):
    stage.insert("out_orders", *((day, "x", "acme", at(day), False) for day in (1, 2, 3)))
    stage.run_listed(
        "UNRESTRICTED", {"dataset": "orders", "uploadMode": "FULL", "condition": "1 = 0", "updateLSLTS": at(2)}
    )
    stage.run()
    assert stage.rows("acme") == [(3, "x")]


def test_a_side_table_deletes_its_own_clients_rows_that_came_before(stage_in_each):
    stage = stage_in_each
    stage.with_side_table()
    rows = [
        (1, "Oslo", "acme", at(1)),
        (2, "Oslo", "acme", at(3)),
        (3, "Rome", "acme", at(5)),
        (1, "Oslo", "globex", at(1)),
    ]
    stage.insert("out_orders", *((*row, False) for row in rows))
    stage.run()
    stage.insert("out_deleted_orders", ("Oslo", "acme", at(2)))
    for full in (False, True):
        stage.run(full=full)
        assert (stage.rows("acme"), stage.rows("globex")) == ([(2, "Oslo"), (3, "Rome")], [(1, "Oslo")])
    assert written(stage.run()) == 0


@pytest.mark.parametrize("harm", ["DROP TABLE", "DELETE FROM"])
def test_a_table_that_was_dropped_or_emptied_by_hand_is_filled_again(stage_in_each, harm):
    stage = stage_in_each
    stage.insert("out_orders", (1, "Oslo", "acme", at(1), False), (2, "Rome", "acme", at(5), False))
    stage.run()
    query(stage.target, f"{harm} {stage.table('acme')}")
    assert written(stage.run()) == len(stage.rows("acme")) == 2


def test_new_and_widened_fields_reach_the_workspaces(stage):
    stage.with_events()
    stage.insert("out_orders", (1, "Oslo", "acme", at(1), False), (2, "Rome", "acme", at(5), False))
    stage.insert("out_events", ("a", "acme", at(1)))
    stage.run()
    for table in ("out_orders", "out_events"):
        stage.sql(f"ALTER TABLE {table} ADD f__size INTEGER DEFAULT 7")
    stage.sql("ALTER TABLE out_orders ALTER cp__id TYPE BIGINT")
    stage.insert("out_orders", (2**40, "Bonn", "acme", at(6), False, 8))
    stage.run()
    stage.insert("out_events", ("b", "acme", at(1), 9))
    stage.run()
    assert set(stage.rows("acme")) == {(1, "Oslo", 7), (2, "Rome", 7), (2**40, "Bonn", 8)}
    assert stage.rows("acme", "events", "what, size") == [("a", None), ("b", 9)]


@pytest.mark.parametrize("scheme", ["duckdb", "sqlite"])
def test_each_workspace_may_have_a_file_of_its_own(stage, scheme):
    stage.define(to=f"*@{scheme}:///${{id}}.db")
    stage.insert("out_orders", (1, "Oslo", "acme", at(1), False), (1, "Lima", "globex", at(1), False))
    stage.run(params={"queryParallelism": "2"})
    found = [query(f"{scheme}:///{stage.root}/{id}.db", "SELECT city FROM orders") for id in ("acme", "globex")]
    assert found == [[("Oslo",)], [("Lima",)]]
    assert written(stage.run()) == 0


def test_a_dry_run_and_a_check_write_nothing(stage):
    stage.order(1, "Oslo", "acme", at(1))
    plan = stage.project.dry_run("tenants", params={"GDC_DOWNLOAD_PROJECTS_CHUNK_SIZE": "1"})
    assert [step["name"] for step in plan["steps"]] == ["tenants.acme", "tenants.globex"]
    assert "'new': ['acme']" in str(plan)
    assert stage.project.check().ok
    assert not (stage.root / "target.duckdb").exists()
