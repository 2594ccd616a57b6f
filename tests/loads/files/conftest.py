"""`bay` is a project with a drop folder and one load, `sales`, of `inbox/*.csv` into the table `sales`.

A test marked `every_store` also runs on SFTP, S3 and HDFS, there with DuckDB as its only target.
Tests that need this machine's own file system take `local_bay`.
"""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

import loadbay
from tests import support
from tests.loads.files.inboxes import REMOTE, LocalInbox


class Bay:
    def __init__(self, root, inbox):
        self.root, self.inbox = root, inbox
        self.url, self.connection = f"duckdb:///{root}/warehouse.duckdb", {}
        self.project = loadbay.Project(root)
        self.put, self.names = inbox.put, inbox.names
        self.define()

    def define(self, name="sales", pattern="*.csv", **settings):
        self.define_all({name: self.load(pattern, "sales", **settings)})

    def load(self, pattern, table, **settings):
        ends = {"from": self.inbox.at(pattern), "to": f"{table}@warehouse"}
        return {"kind": "files", **ends, **self.inbox.settings, **settings}

    def define_all(self, loads):
        connections = {"warehouse": {"url": self.url, **self.connection}, **self.inbox.connections}
        (self.root / "loadbay.yaml").write_text(json.dumps({"connections": connections, "loads": loads}))

    def deliver(self, name, *ids):
        self.put(name, "id,note\n" + "".join(f"{id},n{id}\n" for id in ids))

    def run(self, expect="OK", **options):
        """Returns the step."""
        execution = self.project.run(**options)
        assert execution.status == expect, [step.error for step in execution.steps]
        self._last = execution.id
        return execution.steps[0]

    def log(self):
        return "\n".join(line.message for line in self.project.logs(self._last))

    def command(self, *arguments, env=None):
        return support.loadbay("-C", self.root, *arguments, env=env)

    def start(self, *arguments):
        return subprocess.Popen([support.LOADBAY, "-C", self.root, *arguments], stdout=subprocess.DEVNULL)

    def crash(self, point):
        done = self.command("run", env={"LOADBAY_CRASH_AT": point})
        assert done.returncode == -signal.SIGKILL, done.stderr

    @contextmanager
    def served(self):
        with self.start("serve", "--port", "0") as server:
            try:
                yield
            finally:
                server.terminate()
        assert server.returncode == 0

    def query(self, sql):
        return support.query(self.url, sql)

    def ids(self):
        return [id for (id,) in self.query("select id from sales order by id")]

    def outcomes(self):
        return [(line["file"], line["outcome"]) for line in self.project.files("sales")]


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("every_store"):
        metafunc.parametrize("inbox", ["local", *REMOTE], indirect=True)


def pytest_collection_modifyitems(items):
    def is_needless(item):
        chosen = item.callspec.params if hasattr(item, "callspec") else {}
        if chosen.get("inbox") not in REMOTE:
            return False
        # These vary the target's side. And S3 has no claims, whatever the preload action.
        is_of_target = chosen.get("target_url", "duckdb") != "duckdb" or chosen.get("point") in (
            "in_write",
            "before_commit",
        )
        return is_of_target or (chosen["inbox"], chosen.get("preload")) == ("s3", "none")

    items[:] = [item for item in items if not is_needless(item)]


@pytest.fixture
def inbox(request, tmp_path):
    if (store := getattr(request, "param", "local")) == "local":
        return LocalInbox(tmp_path / "inbox")
    server = request.getfixturevalue(store)
    server.start()
    return REMOTE[store](tmp_path / "inbox", server)


@pytest.fixture
def bay(tmp_path, inbox):
    return Bay(tmp_path, inbox)


@pytest.fixture
def local_bay(tmp_path):
    return Bay(tmp_path, LocalInbox(tmp_path / "inbox"))


@pytest.fixture
def any_bay(bay, target_url):
    """On each kind of target."""
    bay.url = target_url
    bay.define()
    return bay


@pytest.fixture
def small_disk(tmp_path_factory):
    """A device of its own, of 8 MB."""
    folder = tmp_path_factory.mktemp("disk")
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def before_commit(monkeypatch):
    """Runs an action once, when the rows have been read and are not yet committed."""
    from loadbay.loads.files.delivery import Delivery

    def arrange(action):
        commit, actions = Delivery.commit, [action]

        def interrupted(self, record):
            def late_record(transaction):
                while actions:
                    actions.pop()()
                record(transaction)

            return commit(self, late_record)

        monkeypatch.setattr(Delivery, "commit", interrupted)

    return arrange
