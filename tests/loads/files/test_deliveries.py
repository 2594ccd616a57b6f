import shutil

import pytest

from tests.support import wait_until


@pytest.mark.every_store
def test_a_file_dated_before_the_last_one_is_loaded(bay):
    bay.deliver("today.csv", 1)
    bay.run()
    bay.put("last_week.csv", "id,note\n2,x\n", modified=1_000_000_000)
    bay.run()
    assert bay.ids() == [1, 2]


@pytest.mark.every_store
def test_a_name_that_comes_again_with_other_content_is_loaded_and_overwrites_nothing(any_bay):
    for id in (1, 2):
        any_bay.deliver("stock.csv", id)
        any_bay.run()
    assert any_bay.ids() == [1, 2]
    assert [any_bay.inbox.read(name) for name in any_bay.names()] == ["id,note\n2,n2\n", "id,note\n1,n1\n"]


@pytest.mark.every_store
def test_the_same_name_and_content_is_recorded_as_a_duplicate(any_bay):
    for id in (1, 2, 1):
        any_bay.deliver("stock.csv", id)
        any_bay.run()
    assert any_bay.ids() == [1, 2]
    assert [outcome for _, outcome in any_bay.outcomes()] == ["loaded", "loaded", "duplicate"]


@pytest.mark.parametrize("settings", [{"mode": "replace"}, {"mode": "merge", "key": "id"}], ids=["replace", "merge"])
@pytest.mark.every_store
def test_where_deliveries_overwrite_only_the_latest_counts_as_a_duplicate(any_bay, settings):
    any_bay.define(**settings)
    for note in "ABAA":
        any_bay.put("stock.csv", f"id,note\n1,{note}\n")
        any_bay.run()
        assert any_bay.query("select * from sales") == [(1, note)]
    assert [outcome for _, outcome in any_bay.outcomes()] == ["loaded"] * 3 + ["duplicate"]


def test_equal_content_under_a_new_name_is_loaded_and_noted(bay):
    for name in ("a.csv", "b.csv"):
        bay.deliver(name, 1)
        bay.run()
    assert bay.ids() == [1, 1]
    assert "b.csv has the same content as" in bay.log()


def test_a_replace_keeps_the_unchanged_files_of_its_delivery(bay):
    bay.define(mode="replace")
    for id in (2, 3):
        bay.deliver("a.csv", 1)
        bay.deliver("b.csv", id)
        bay.run()
    assert bay.ids() == [1, 3]


@pytest.mark.parametrize("content", ["", "id,note\n"])
@pytest.mark.every_store
def test_a_file_without_rows_does_not_decide_the_schema(any_bay, content):
    any_bay.put("a.csv", content)
    assert any_bay.run().rows_inserted == 0
    any_bay.deliver("b.csv", 7)
    any_bay.run()
    assert (any_bay.ids(), any_bay.names()) == ([7], ["a.csv.done", "b.csv.done"])


@pytest.mark.parametrize("content", ["", "id,note\n"])
def test_a_file_without_rows_empties_a_table_only_if_allowed(any_bay, content):
    any_bay.define(mode="replace")
    any_bay.deliver("a.csv", 1)
    any_bay.run()
    any_bay.put("b.csv", content)
    assert "allow_empty" in any_bay.run("ERROR").error
    assert any_bay.ids() == [1]
    any_bay.define(mode="replace", allow_empty=True)
    any_bay.put("b.csv", content)
    any_bay.run()
    assert any_bay.ids() == []


@pytest.mark.every_store
def test_loaded_files_stay_loaded_when_the_load_is_edited_or_renamed_or_the_state_is_deleted(bay):
    bay.define(postload_action="none")
    bay.deliver("a.csv", 1)
    bay.run()
    bay.define(postload_action="none", pattern="**/a*", reject_limit=3)
    bay.run()
    bay.define("renamed", postload_action="none")
    bay.run()
    shutil.rmtree(bay.root / ".loadbay")
    bay.run()
    bay.define()
    bay.run()
    assert (bay.ids(), bay.names()) == ([1], ["a.csv.done"])


def test_loaded_files_stay_loaded_when_their_folder_is_renamed(local_bay):
    bay = local_bay
    bay.define(postload_action="none")
    bay.deliver("a.csv", 1)
    bay.run()
    bay.inbox.folder = bay.inbox.folder.rename(bay.root / "incoming")
    bay.inbox.uri = "incoming"
    bay.define(postload_action="none")
    bay.run()
    bay.deliver("a.csv", 1)
    bay.run()
    assert bay.ids() == [1]


def test_a_dropped_table_takes_its_files_again(any_bay):
    any_bay.define(postload_action="none")
    any_bay.deliver("a.csv", 1)
    any_bay.run()
    any_bay.query("drop table sales")
    any_bay.run()
    any_bay.run()
    assert any_bay.ids() == [1]


def test_full_rebuilds_the_table_from_the_files_that_stayed(any_bay):
    bay = any_bay
    bay.define(postload_action="none")
    bay.deliver("a.csv", 1)
    bay.deliver("b.csv", 2)
    bay.run()
    bay.deliver("b.csv", 3)
    bay.run(plan="sales", full=True)
    bay.run()
    assert bay.ids() == [1, 3]
    bay.deliver("b.csv", 2)
    bay.run()
    assert bay.ids() == [1, 2, 3]


@pytest.mark.parametrize("name", ["a.csv", "b.csv"])
def test_full_is_refused_when_a_file_was_put_away_even_if_a_new_one_has_its_name(bay, name):
    bay.deliver("a.csv", 1)
    bay.run()
    bay.deliver(name, 2)
    refused = bay.command("run", "sales", "--full")
    assert (refused.returncode, "would lose the rows" in refused.stderr) == (2, True)
    assert bay.ids() == [1]


def test_a_dry_run_lists_new_files_and_changes_nothing(bay):
    bay.define(postload_action="none")
    bay.deliver("a.csv", 1)
    assert len(bay.project.dry_run()["steps"][0]["files"]) == 1
    assert not (bay.root / "warehouse.duckdb").exists()
    bay.run()
    bay.deliver("b.csv", 2)
    [file] = bay.project.dry_run()["steps"][0]["files"]
    assert file.endswith("b.csv")
    assert (bay.ids(), bay.names()) == ([1], ["a.csv", "b.csv"])


def test_check_names_a_missing_folder_and_a_missing_key(bay):
    assert bay.project.check().ok
    bay.query("create table sales (id int)")
    bay.define(pattern="absent/*.csv", mode="merge", key="code")
    folder, key = (problem.message for problem in bay.project.check().problems)
    assert "absent does not exist" in folder
    assert 'no column "code"' in key
    assert bay.project.check(offline=True).ok


def test_a_served_replace_takes_files_that_arrive_one_after_another_together(bay):
    bay.define(mode="replace", schedule="continuous")
    with bay.served():
        for ids in ([1], [2, 3, 4]):
            for id in ids:
                bay.deliver(f"{id}.csv", id)
            wait_until(lambda: all(name.endswith(".done") for name in bay.names()))
    assert bay.ids() == [2, 3, 4]
