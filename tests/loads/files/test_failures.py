import gzip
import os
import subprocess
import sys
from contextlib import suppress

import pytest

BAD = "id,note\n8,fine\n9,one,too many\n"


def test_one_bad_file_among_a_thousand_fails_alone_and_whole(bay):
    for id in range(1000, 2000):
        bay.deliver(f"{id}.csv", id)
        if id == 1500:
            bay.put("bad.csv", BAD)
    assert "bad.csv, line 3" in bay.run("ERROR").error
    assert bay.ids() == list(range(1000, 2000))
    assert [name for name in bay.names() if not name.endswith(".done")] == ["bad.csv.failed"]


@pytest.mark.parametrize(("mended", "ids"), [("id,note\n3,x\n", [2, 3]), ("", [2])])
@pytest.mark.every_store
def test_a_bad_file_holds_a_replace_until_it_is_delivered_again(any_bay, mended, ids):
    bay = any_bay
    bay.define(mode="replace")
    bay.deliver("old.csv", 1)
    bay.run()
    bay.deliver("a.csv", 2)
    bay.put("b.csv", BAD)
    assert "the other files wait" in bay.run("ERROR").error
    assert "wait for b.csv" in bay.run("ERROR").error
    assert (bay.ids(), bay.names()) == ([1], ["a.csv", "b.csv.failed", "old.csv.done"])
    bay.put("b.csv", mended)
    bay.run()
    assert bay.ids() == ids


MANY = "id,note\n" + "".join(f"{id},n{id}\n" for id in range(2, 50_000))


@pytest.mark.parametrize(
    ("name", "content"),
    [("b.csv.gz", gzip.compress(MANY.encode())[:-2000]), ("b.csv", MANY + '0,"open\n0,x\n')],
    ids=["gzip", "quote"],
)
@pytest.mark.every_store
def test_a_cut_off_file_leaves_no_rows(any_bay, name, content):
    any_bay.define(pattern="*")
    any_bay.deliver("a.csv", 1)
    any_bay.put(name, content)
    assert name in any_bay.run("ERROR").error
    assert (any_bay.ids(), any_bay.names()) == ([1], ["a.csv.done", f"{name}.failed"])


@pytest.mark.parametrize("refused", [1, -1], ids=["primary key", "check"])
def test_a_constraint_refuses_one_file_among_many(any_bay, refused):
    any_bay.query("create table sales (id int primary key check (id >= 0), note text)")
    for id in range(6):
        any_bay.deliver(f"{id}.csv", id, *[refused] * (id == 3))
    assert "3.csv" in any_bay.run("ERROR").error
    assert any_bay.ids() == [0, 1, 2, 4, 5]
    assert [name for name in any_bay.names() if not name.endswith(".done")] == ["3.csv.failed"]


def assert_costs_no_file(bay):
    bay.define(failed_action="delete")
    bay.deliver("a.csv", *range(1, 20_000))
    error = bay.run("ERROR").error
    assert "a.csv" in bay.names()
    return error


@pytest.mark.every_store
def test_a_stopped_server_costs_no_file(bay, postgres, postgres_url):
    bay.url = postgres_url
    postgres.stop()
    assert_costs_no_file(bay)
    postgres.start()
    assert bay.run().rows_inserted == 19_999


def test_a_server_that_stops_in_the_write_costs_no_file(bay, postgres, postgres_url, before_commit):
    bay.url = postgres_url
    before_commit(postgres.stop)
    assert_costs_no_file(bay)
    postgres.start()
    bay.run()
    assert bay.ids() == list(range(1, 20_000))


def test_a_held_database_file_is_waited_for_a_while_and_its_holder_named(bay):
    bay.connection = {"lock_wait": "1s"}
    hold = "import duckdb, sys; held = duckdb.connect('warehouse.duckdb'); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], cwd=bay.root, **pipes) as holder:
        holder.stdout.readline()
        assert f"PID {holder.pid}" in assert_costs_no_file(bay)
        assert bay.command("status").returncode == 0
    assert bay.run().rows_inserted == 19_999


@pytest.mark.parametrize("scheme", ["duckdb", "sqlite"])
def test_a_full_disk_costs_no_file(bay, small_disk, scheme):
    bay.url = f"{scheme}:///{small_disk}/target.db"
    bay.define()
    bay.deliver("first.csv", 0)
    bay.run()
    with open(small_disk / "ballast", "wb", buffering=0) as ballast, suppress(OSError):
        while True:
            ballast.write(bytes(4096))
    assert_costs_no_file(bay)
    os.unlink(small_disk / "ballast")
    bay.run()
    assert bay.ids() == list(range(20_000))
