import subprocess
import sys

from loadbay.core.locks import FileLock

HOLDER = """
import pathlib, sys
from loadbay.core.locks import FileLock
lock = FileLock(pathlib.Path(sys.argv[1]))
print(lock.acquire(), flush=True)
sys.stdin.read()"""


def test_a_lock_has_one_holder_until_it_is_released(tmp_path):
    first, second = FileLock(tmp_path / "lock"), FileLock(tmp_path / "lock")
    assert first.acquire()
    assert not second.acquire(wait=0.01)
    # A refused attempt in this process must not drop the lock for the others.
    assert subprocess.check_output([sys.executable, "-c", HOLDER, first.path], input=b"").strip() == b"False"
    first.release()
    assert second.acquire()
    second.release()


def test_a_lock_ends_when_its_holder_is_killed(tmp_path):
    lock = FileLock(tmp_path / "lock")
    command = [sys.executable, "-c", HOLDER, lock.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline().strip() == b"True"
        assert not lock.acquire()
        holder.kill()
    assert lock.acquire(wait=5)
    lock.release()
