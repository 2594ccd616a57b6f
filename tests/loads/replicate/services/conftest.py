import json

import pytest

from loadbay import Project
from tests.support import query


class Site:
    """A project with one load, `sync`, from the connection `crm`."""

    def __init__(self, folder):
        self.folder, self.target = folder, f"sqlite:///{folder}/target.db"

    def define(self, connection, **settings):
        load = {"kind": "replicate", "from": "*@crm", "to": "*@warehouse", "method": "cdc"} | settings
        plain = {"connections": {"crm": connection, "warehouse": self.target}, "loads": {"sync": load}}
        (self.folder / "loadbay.yaml").write_text(json.dumps(plain))
        self.project = Project(self.folder)

    def run(self, **options):
        execution = self.project.run("sync", **options)
        assert [step.error for step in execution.steps if step.status != "OK"] == []
        counts = [(step.rows_inserted, step.rows_updated, step.rows_deleted) for step in execution.steps]
        return tuple(map(sum, zip(*counts, strict=True)))

    def error(self, **options):
        execution = self.project.run("sync", **options)
        assert execution.status != "OK"
        return "\n".join(step.error or "" for step in execution.steps)

    def rows(self, table, columns="*"):
        return query(self.target, f'SELECT {columns} FROM "{table}" ORDER BY 1')

    def state(self):
        """All that is kept beside the target."""
        return b"".join(path.read_bytes() for path in (self.folder / ".loadbay").rglob("*") if path.is_file())


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)
