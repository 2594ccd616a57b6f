import json

import pytest

from loadbay import Project
from tests.support import loadbay, query, wait_until


class Capture:
    """A project whose load `erp` captures the changes of one database. Keys are the load's."""

    def __init__(self, root, source, target):
        self.root, self.source, self.target, self.project = root, source, target, Project(root)
        self.is_postgres = source.startswith("postgres")
        self.define()

    def define(self, **keys):
        load = {"kind": "replicate", "from": "*@erp", "to": "*@dw", "method": "cdc", **keys}
        project = {"connections": {"erp": self.source, "dw": self.target}, "loads": {"erp": load}}
        (self.root / "loadbay.yaml").write_text(json.dumps(project))

    def change(self, sql):
        query(self.source, sql)

    def run(self, **options):
        return {step.name: step for step in self.project.run("erp", **options).steps}

    def errors(self, **options):
        return "\n".join(step.error for step in self.run(**options).values() if step.error)

    def sync(self, **options):
        steps = self.run(**options)
        assert [step.error for step in steps.values() if step.status != "OK"] == []
        return steps

    def kill(self, at):
        assert loadbay("run", "erp", cwd=self.root, env={"LOADBAY_CRASH_AT": at}).returncode == -9

    def rows(self, table, columns="*"):
        return query(self.target, f"SELECT {columns} FROM {table} ORDER BY 1")

    def assert_equal(self):
        verification = self.project.verify("erp")
        assert verification.equal, verification

    def slots(self):
        own = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
        return [name for (name,) in query(self.source, own)]

    def drop_slots(self):
        busy = "SELECT 1 FROM pg_replication_slots WHERE database = current_database() AND active"
        wait_until(lambda: not query(self.source, busy))
        for slot in self.slots():
            self.change(f"SELECT pg_drop_replication_slot('{slot}')")


@pytest.fixture
def capture_of(request, tmp_path):
    """Makes a `Capture` from "postgresql" or "mysql" into "duckdb", "postgresql" or "sqlite"."""
    made = []

    def make(source, target):
        url = request.getfixturevalue("postgres_url" if source == "postgresql" else "mysql_url")
        if target == "postgresql":
            server = request.getfixturevalue("postgres")
            into = server.create_database()
            request.addfinalizer(lambda: server.drop_database(into))
        else:
            into = f"{target}:///{tmp_path}/target.{target}"
        made.append(Capture(tmp_path, url, into))
        if source == "postgresql":
            request.node.addfinalizer(made[-1].drop_slots)
        return made[-1]

    return make


@pytest.fixture(params=["postgresql-postgresql", "mysql-duckdb"])
def capture(request, capture_of):
    """Each log once. Parametrize it indirectly for other pairs."""
    return capture_of(*request.param.split("-"))
