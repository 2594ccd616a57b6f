import json
from itertools import count

import pytest

from loadbay import Project
from loadbay.connectors.lake import tables
from loadbay.core.errors import UnavailableError
from tests.support import loadbay, query


class Site:
    """A project with the database `erp`, the lake `lake` and one load, `sync`."""

    def __init__(self, root, format):
        self.root, self.source = root, f"duckdb:///{root}/erp.duckdb"
        self.url, self.project = f"{format}:///{root}/lake", Project(root)

    def define(self, **load):
        connections = {"erp": self.source, "lake": self.url}
        (self.root / "loadbay.yaml").write_text(json.dumps({"connections": connections, "loads": {"sync": load}}))

    def replicate(self, **keys):
        self.define(**{"kind": "replicate", "from": "*@erp", "to": "raw.*@lake"} | keys)

    def change(self, sql):
        query(self.source, sql)

    def errors(self, **options):
        return "\n".join(step.error for step in self.project.run("sync", **options).steps if step.error)

    def sync(self, **options):
        steps = self.project.run("sync", **options).steps
        assert [step.error for step in steps if step.status != "OK"] == []
        counts = [(step.rows_inserted, step.rows_updated, step.rows_deleted) for step in steps]
        return tuple(map(sum, zip(*counts, strict=True)))

    def kill(self, at):
        assert loadbay("run", "sync", cwd=self.root, env={"LOADBAY_CRASH_AT": at}).returncode == -9

    def cut_off(self, after):
        """Have the lake fail once so many tables of a commit are published."""
        visits = count(1)

        def crash_point(name):
            if next(visits) == after:
                raise UnavailableError("The lake is gone.")

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tables, "crash_point", crash_point)
            self.project.run("sync")
        assert next(visits) > after

    def problems(self, **options):
        return "\n".join(problem.message for problem in self.project.check(**options).problems)

    def rows(self, table, *columns):
        """Read them without loadbay."""
        return query(self.url, f"SELECT {', '.join(columns) or '*'} FROM {table} ORDER BY 1")


@pytest.fixture(params=["delta", "parquet"])
def site(request, tmp_path):
    return Site(tmp_path, request.param)


@pytest.fixture
def delta(tmp_path):
    return Site(tmp_path, "delta")


@pytest.fixture
def parquet(tmp_path):
    return Site(tmp_path, "parquet")
