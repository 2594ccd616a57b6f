import json

import pytest

from loadbay import Project
from tests.support import query


class Star:
    def __init__(self, root, url):
        self.root, self.url, self.loads = root, url, {}

    def define(self, name="star", **keys):
        self.loads[name] = {"kind": "mart", "to": f"{name}.*"} | keys
        project = {"connections": {"warehouse": self.url}, "loads": self.loads}
        (self.root / "loadbay.yaml").write_text(json.dumps(project))

    def sql(self, text):
        return query(self.url, text)

    def run(self, name="star", **options):
        return {step.name.partition(".")[2]: step for step in Project(self.root).run(name, **options).steps}

    def ok(self, name="star", **options):
        steps = Project(self.root).run(name, **options).steps
        assert {step.name: step.error for step in steps if step.status != "OK"} == {}
        return {step.name: (step.rows_inserted, step.rows_updated, step.rows_deleted) for step in steps}


@pytest.fixture(params=["duckdb", "postgresql"])
def star(request, tmp_path):
    is_file = request.param == "duckdb"
    return Star(tmp_path, f"duckdb:///{tmp_path}/w.duckdb" if is_file else request.getfixturevalue("postgres_url"))


@pytest.fixture
def embedded(tmp_path):
    return Star(tmp_path, f"duckdb:///{tmp_path}/w.duckdb")
