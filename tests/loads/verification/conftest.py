import json

import pytest

from loadbay import Project
from tests.support import query


class Copied:
    """A project with one replicate load, `copy`."""

    def __init__(self, folder, source, target):
        self.folder, self.source, self.target = folder, source, target
        self.project = Project(folder)
        self.define()

    def define(self, **settings):
        load = {"kind": "replicate", "from": "*@origin", "to": "*@copies", **settings}
        project = {"connections": {"origin": self.source, "copies": self.target}, "loads": {"copy": load}}
        (self.folder / "loadbay.yaml").write_text(json.dumps(project))

    def at_source(self, *statements):
        return [query(self.source, statement) for statement in statements][-1]

    def at_target(self, *statements):
        return [query(self.target, statement) for statement in statements][-1]

    def run(self):
        execution = self.project.run()
        assert execution.status == "OK", [step.error for step in execution.steps]

    def verify(self, **options):
        """The verdict on the only table."""
        (verdict,) = self.project.verify("copy", **options).tables
        assert verdict.status != "error", verdict.message
        return verdict

    def faults(self):
        return {(each.fault, *each.key.values()) for each in self.verify().differences}

    def assert_repairs(self):
        verdict = self.verify(repair=True)
        assert verdict.status == "repaired", verdict
        assert self.verify().status == "equal"


@pytest.fixture(params=["postgresql", "mysql", "sqlite", "duckdb"])
def source_url(request, tmp_path):
    if request.param == "postgresql":
        server = request.getfixturevalue("postgres")
        server.start()
        yield (url := server.create_database())
        server.drop_database(url)
    elif request.param == "mysql":
        yield request.getfixturevalue("mysql_url")
    else:
        yield f"{request.param}:///{tmp_path}/source.{request.param}"


@pytest.fixture
def pair(tmp_path, source_url, target_url):
    """Every source with every target."""
    return Copied(tmp_path, source_url, target_url)


@pytest.fixture
def each_source(tmp_path, source_url):
    return Copied(tmp_path, source_url, f"sqlite:///{tmp_path}/target.sqlite")


@pytest.fixture
def each_target(tmp_path, target_url):
    return Copied(tmp_path, f"sqlite:///{tmp_path}/source.sqlite", target_url)


@pytest.fixture
def files(tmp_path):
    return Copied(tmp_path, f"sqlite:///{tmp_path}/source.sqlite", f"sqlite:///{tmp_path}/target.sqlite")
