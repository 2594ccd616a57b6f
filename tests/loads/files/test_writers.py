import errno
import fcntl
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from loadbay.connectors.local import writers
from tests.support import wait_until


@pytest.fixture
def no_lease(monkeypatch):
    """The kernel's answer to anyone but a file's owner and root."""
    real = fcntl.fcntl

    def refusing(file, command, *rest):
        if command == fcntl.F_SETLEASE:
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(file, command, *rest)

    monkeypatch.setattr(fcntl, "fcntl", refusing)


def test_a_file_waits_while_its_writer_holds_it_open(local_bay):
    bay = local_bay
    with open(bay.inbox.folder / "a.csv", "wb", buffering=0) as file:
        for part in (b"", b"id,note\n1,x\n", b"2,y\n"):
            file.write(part)
            assert bay.run().rows_inserted == 0
            assert "still being written" in bay.log()
    bay.run()
    assert (bay.ids(), bay.names()) == ([1, 2], ["a.csv.done"])


def test_a_served_folder_loads_a_slow_file_when_it_is_closed(local_bay):
    bay = local_bay
    bay.define(schedule="continuous")
    with bay.served():
        with open(bay.inbox.folder / "slow.csv", "wb", buffering=0) as file:
            for id in range(3):
                file.write(b"id,note\n" * (id == 0) + b"%d,x\n" % id)
                bay.deliver(f"{id}.csv", 10 + id)
                wait_until((bay.inbox.folder / f"{id}.csv.done").exists)
            assert "slow.csv" in bay.names()
        wait_until(lambda: "slow.csv.done" in bay.names())
    assert bay.ids() == [0, 1, 2, 10, 11, 12]


@pytest.mark.every_store
def test_names_of_unfinished_uploads_are_left_alone(bay):
    bay.define(pattern="*")
    for name in (".x", "x.part", "x.tmp"):
        bay.deliver(name, 1)
    assert bay.run().rows_inserted == 0
    assert bay.names() == [".x", "x.part", "x.tmp"]


@pytest.mark.parametrize("preload", ["rename", "none"])
def test_a_file_that_changes_while_it_is_read_is_read_again(local_bay, before_commit, preload):
    bay = local_bay
    bay.define(preload_action=preload)
    bay.deliver("a.csv", 1)

    def grow():
        with open(bay.inbox.folder / bay.names()[0], "a") as file:
            file.write("2,y\n")

    before_commit(grow)
    bay.run()
    assert (bay.ids(), bay.outcomes(), bay.names()) == ([1, 2], [("a.csv", "loaded")], ["a.csv.done"])


def test_a_file_that_is_opened_for_writing_while_it_is_read_is_not_committed(local_bay, before_commit):
    bay, opened = local_bay, []
    bay.deliver("a.csv", 1)
    before_commit(lambda: opened.append(os.open(bay.inbox.folder / "a.csv.loading", os.O_WRONLY | os.O_APPEND)))
    assert bay.run().rows_inserted == 0
    os.write(opened[0], b"2,y\n")
    os.close(opened[0])
    bay.run()
    assert bay.ids() == [1, 2]


def test_a_file_must_be_unchanged_for_settle(bay):
    bay.define(settle="1h")
    bay.deliver("a.csv", 1)
    assert bay.run().rows_inserted == 0
    bay.define(settle="1s")
    wait_until(lambda: bay.run().rows_inserted, interval=0.2)
    assert bay.ids() == [1]


def test_a_replace_waits_for_all_of_its_files(local_bay):
    local_bay.define(mode="replace")
    local_bay.deliver("a.csv", 1)
    with open(local_bay.inbox.folder / "b.csv", "w") as file:
        assert local_bay.run().rows_inserted == 0
        file.write("id,note\n2,x\n")
    local_bay.run()
    assert local_bay.ids() == [1, 2]


def test_without_a_lease_a_file_needs_a_move_or_a_close_that_was_seen(local_bay, no_lease):
    bay, written = local_bay, local_bay.inbox.folder / "written.csv"
    written.write_text("id,note\n2,x\n")
    bay.deliver("moved.csv", 1)
    bay.run()
    assert bay.ids() == [1]
    writers.note_closed(str(written))
    bay.run()
    assert bay.ids() == [1, 2]


def test_without_a_lease_a_file_that_changed_while_it_was_read_must_settle(local_bay, no_lease, before_commit):
    bay = local_bay
    bay.deliver("a.csv", 1)
    with open(bay.inbox.folder / "a.csv", "ab", buffering=0) as file:
        before_commit(lambda: file.write(b"2,y\n"))
        assert bay.run().rows_inserted == 0
        assert bay.run().rows_inserted == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")
def test_another_users_file_is_complete_only_once_it_is_moved_in():
    ask = "import os, sys; from loadbay.connectors.local import writers; import fcntl; os.setuid(65534);"
    ask += "print(*(writers.unsettled_for(name, None) > 0 for name in sys.argv[1:]))"
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        written, moved = Path(folder, "written"), Path(folder, "moved")
        for path in (written, moved):
            path.write_text("id\n1\n")
        os.utime(moved, (1, 1))
        done = subprocess.run([sys.executable, "-c", ask, written, moved], capture_output=True, text=True)
    assert done.stdout == "True False\n", done.stderr
