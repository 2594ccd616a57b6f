import json

import pytest

from loadbay import Project
from tests.support import loadbay, query, wait_until


class Store:
    """A project that lands a PostgreSQL database with the load `erp`, and stores it with `store`."""

    def __init__(self, root, source, target):
        self.root, self.source, self.target, self.project = root, source, target, Project(root)
        self.define()

    def define(self, landing=None, more=None, **keys):
        erp = {"kind": "replicate", "from": "public.*@erp", "to": "landing.*@dw"}
        erp |= {"method": "cdc", "changes": ["apply", "store"]} if landing is None else landing
        store = {"kind": "storage", "from": {"load": "erp"}, "to": "store.*@dw", "history": True}
        loads = {"store": store | keys, "erp": erp} | {name: store | {"to": f"{name}.*@dw"} for name in more or ()}
        project = {"connections": {"erp": self.source, "dw": self.target}, "loads": loads}
        (self.root / "loadbay.yaml").write_text(json.dumps(project))

    def change(self, sql):
        return query(self.source, sql)

    def errors(self, name=None, **options):
        return "\n".join(step.error for step in self.project.run(name, **options).steps if step.error)

    def run(self, name=None, **options):
        steps = self.project.run(name, **options).steps
        assert [step.error for step in steps if step.status != "OK"] == []
        return {step.name: step for step in steps}

    def command(self, *arguments, **env):
        return loadbay(*arguments, cwd=self.root, env=env)

    def rows(self, sql):
        return query(self.target, f"SELECT {sql}")

    def drop_slots(self):
        own = "FROM pg_replication_slots WHERE database = current_database()"
        wait_until(lambda: not self.change(f"SELECT 1 {own} AND active"))
        self.change(f"SELECT pg_drop_replication_slot(slot_name) {own}")


@pytest.fixture(params=["duckdb", "postgresql"])
def store(request, tmp_path, postgres, postgres_url):
    target = postgres.create_database() if request.param == "postgresql" else f"duckdb:///{tmp_path}/dw.duckdb"
    made = Store(tmp_path, postgres_url, target)
    made.change("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    yield made
    made.drop_slots()
    if request.param == "postgresql":
        postgres.drop_database(target)
