import pytest

from loadbay import Project
from loadbay.core.errors import DefinitionError
from tests.support import query

LOADS = """
loads:
  sales: {kind: files, from: in/*.csv, to: raw.sales@dw, preload_action: none, postload_action: none, settle: 0s}
  models: {kind: transform, sql: models/*.sql, to: "marts.*@dw", tables: {seen: view}}
  ping: {kind: execute, sql: select 1, connection: dw}
"""


@pytest.fixture
def project(tmp_path, target_url):
    files = {
        "in/a.csv": "a,b\n1,2\n",
        "models/sums.sql": "select a from raw.sales",
        "models/seen.sql": "select * from sums",
    }
    for name, text in (files | {"loadbay.yaml": f"connections: {{dw: '{target_url}'}}{LOADS}"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert Project(tmp_path).run().status == "OK"
    return Project(tmp_path)


def test_drop_forgets_the_ledger_and_keeps_the_rows(project):
    assert project.drop("sales").tables == ["raw.sales"]
    assert project.files("sales") == []
    assert project.run("sales").steps[0].rows_inserted == 1


def test_drop_with_data_removes_tables_and_views(project, target_url):
    assert project.drop("models", data=True).tables == ["marts.seen", "marts.sums"]
    assert project.drop("ping", data=True).tables == []
    is_sqlite = target_url.startswith("sqlite")
    listing = "SELECT name FROM sqlite_master" if is_sqlite else "SELECT table_name FROM information_schema.tables"
    assert {name.rpartition(".")[2] for (name,) in query(target_url, listing)} & {"seen", "sums", "sales"} == {"sales"}


def test_drop_with_data_finds_the_tables_that_a_plain_drop_kept(project):
    for _ in range(2):
        assert project.drop("models").tables == ["marts.seen", "marts.sums"]
    assert project.drop("models", data=True).tables == ["marts.seen", "marts.sums"]
    assert project.drop("models", data=True).tables == []
    assert project.run("models").status == "OK"


def test_a_retired_table_is_free_for_another_kind_and_then_belongs_to_it(project, tmp_path, target_url):
    project.drop("sales")
    definition = tmp_path / "loadbay.yaml"
    before = definition.read_text()
    query(f"sqlite:///{tmp_path}/erp.db", "CREATE TABLE sales AS SELECT 3 AS a, 4 AS b")
    load = "{kind: replicate, from: 'sales@sqlite:///erp.db', to: raw.sales@dw}"
    definition.write_text(f"connections: {{dw: '{target_url}'}}\nloads: {{erp: {load}}}")
    assert project.run("erp").status == "OK"
    definition.write_text(before)
    assert project.drop("sales", data=True).tables == []


def test_a_table_that_another_load_fills_too_is_not_dropped(project, tmp_path):
    with (tmp_path / "loadbay.yaml").open("a") as file:
        file.write("  more: {kind: files, from: other/*.csv, to: raw.sales@dw}\n")
    with pytest.raises(DefinitionError, match='also written by the load "more"'):
        project.drop("sales", data=True)
    assert len(project.files("sales")) == 1
