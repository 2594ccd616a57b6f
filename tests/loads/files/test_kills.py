import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import wait_until

on_servers = pytest.mark.parametrize("target_url", ["duckdb", "postgresql"], indirect=True)
POINTS = ["after_claim:2", "in_write", "before_commit", "after_commit", "after_file_action:2"]


@on_servers
@pytest.mark.parametrize("point", POINTS)
@pytest.mark.every_store
def test_after_a_kill_every_row_is_there_once_and_no_claim_is_left(any_bay, point):
    for id in range(4):
        any_bay.deliver(f"{id}.csv", id)
    any_bay.crash(point)
    any_bay.run()
    assert any_bay.ids() == [0, 1, 2, 3]
    assert any_bay.names() == [f"{id}.csv.done" for id in range(4)]
    assert any_bay.outcomes() == [(f"{id}.csv", "loaded") for id in range(4)]


@on_servers
def test_kills_at_random_moments_neither_lose_nor_double_a_row(any_bay):
    bay, chance = any_bay, random.Random(7)
    for turn in range(6):
        for file in range(turn * 20, turn * 20 + 20):
            bay.deliver(f"{file}.csv", *range(file * 500, file * 500 + 500))
        with bay.start("run") as process:
            # Counted from the first claim, as a kill during start-up would show nothing.
            wait_until(lambda: f"{file}.csv" not in bay.names() or process.poll() is not None, interval=0.002)  # noqa: B023
            time.sleep(chance.uniform(0, 0.25))
            process.kill()
    bay.run()
    assert bay.query("select count(*), count(distinct id) from sales") == [(60_000, 60_000)]
    assert bay.names() == sorted(f"{file}.csv.done" for file in range(120))


@pytest.mark.parametrize("preload", ["rename", "none"])
@pytest.mark.every_store
def test_a_replace_killed_between_renames_only_finishes_them(bay, preload):
    bay.define(mode="replace", preload_action=preload)
    for id in range(10):
        bay.deliver(f"{id}.csv", id)
    bay.crash("after_file_action:5")
    assert sum(name.endswith(".done") for name in bay.names()) == 5
    assert bay.run().rows_inserted == 0
    assert bay.ids() == list(range(10))
    assert bay.names() == [f"{id}.csv.done" for id in range(10)]


def test_a_replace_killed_between_claims_still_takes_all_files(bay):
    bay.define(mode="replace")
    for id in range(4):
        bay.deliver(f"{id}.csv", id)
    bay.crash("after_claim:2")
    bay.run()
    assert bay.ids() == [0, 1, 2, 3]


@pytest.mark.parametrize("preload", ["rename", "none"])
@pytest.mark.every_store
def test_a_file_that_arrives_between_its_namesakes_commit_and_delete_is_loaded(bay, preload):
    bay.define(postload_action="delete", preload_action=preload)
    bay.deliver("stock.csv", 1)
    bay.crash("after_commit")
    bay.deliver("stock.csv", 2)
    bay.run()
    assert (bay.ids(), bay.names()) == ([1, 2], [])


@pytest.mark.every_store
def test_a_file_beside_its_namesakes_orphaned_claim_is_loaded_after_it(bay):
    bay.deliver("stock.csv.loading", 1)
    bay.deliver("stock.csv", 2)
    bay.run()
    assert (bay.ids(), bay.names()) == ([1, 2], ["stock.csv.2.done", "stock.csv.done"])


def test_a_failure_that_a_kill_kept_from_being_told_is_told_by_the_next_pass(bay):
    bay.put("bad.csv", 'id,note\n1,"open\n')
    bay.crash("after_commit")
    assert "bad.csv" in bay.run("ERROR").error
    assert bay.names() == ["bad.csv.failed"]


@on_servers
@pytest.mark.parametrize("preload", ["rename", "none"])
@pytest.mark.every_store
def test_two_processes_on_one_folder_load_each_file_once(any_bay, preload):
    bay = any_bay
    bay.define(preload_action=preload)
    ids = range(18 if bay.inbox.connections else 60)
    for id in ids:
        bay.deliver(f"{id}.csv", id)
    # With a catalog each, only the target keeps them apart.
    with ThreadPoolExecutor() as threads:
        runs = [threads.submit(bay.command, "run", env={"LOADBAY_STATE_DIR": str(bay.root / own)}) for own in "ab"]
    assert [run.result().returncode for run in runs] == [0, 0]
    assert bay.ids() == list(ids)
    assert bay.names() == sorted(f"{id}.csv.done" for id in ids)
