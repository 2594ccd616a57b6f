import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from loadbay.catalog.schedulers import Check
from loadbay.core import secrets
from loadbay.core.errors import DefinitionError
from loadbay.operations.project import ProjectHandle
from loadbay.operations.statements import run_statement

FILE = """\
connections: {erp: "postgresql://db/erp"}
loads:
  stock: {kind: files, from: stock/, to: raw.stock_levels, mode: replace, schedule: {every: 90s}}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(secrets, "_known", ())
    (tmp_path / "loadbay.yaml").write_text(FILE)
    return ProjectHandle(tmp_path)


def create(project, table, clauses="", on="warehouse"):
    return run_statement(project, f"CREATE SCHEDULED LOAD {table} FROM in/ SCHEDULE PERIODIC 2 HOURS {clauses}", on)


def shown(project):
    result = run_statement(project, "SHOW SCHEDULED LOADS")
    return {row[0]: dict(zip(result.columns, row, strict=True)) for row in result.rows}


def test_a_created_load_is_defined_and_shown(project):
    assert "No scheduler is running" in create(project, "sales", "FAILED_FILE_ACTION MOVE bad").message
    assert list(shown(project)["sales"].values()) == [
        *("sales", "statement", "sales@warehouse", "in/", "PERIODIC 2 HOURS", None),
        *("RENAME", "RENAME", "MOVE bad", None, None, None),
    ]
    assert shown(project)["stock"]["schedule"] == "PERIODIC 90 SECONDS"
    with project.catalog() as catalog:
        assert project.defined(catalog).load("sales").source == "in/"


def test_show_reports_the_checks_of_a_running_scheduler(project):
    last, following = datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 2, tzinfo=UTC)
    with project.catalog(create=True) as catalog, catalog.owners.hold() as owner:
        catalog.schedulers.take_charge(owner)
        assert "No scheduler" not in create(project, "sales").message
        catalog.schedulers.record_check("sales", Check(last, following, None))
        catalog.executions.finish(catalog.executions.start("sales", "SCHEDULE", owner), owner, "OK")
        assert list(shown(project)["sales"].values())[-3:] == [last, "OK", following]
    assert shown(project)["sales"]["next_check"] is None


def test_show_stores_nothing(project):
    assert list(shown(project)) == ["stock"]
    assert not (project.root / ".loadbay").exists()


@pytest.mark.parametrize(
    ("table", "clauses", "message"),
    [
        ("MAIN.Sales", "", "sales exists already"),
        ("stock", "", r"defined in .*loadbay\.yaml"),
        ("raw.stock_levels", "", "replace the other's rows"),
        ("other", "POSTLOAD_FILE_ACTION MOVE hdfs://nn/done", "move folder is on hdfs"),
        ("other", "POSTLOAD_FILE_ACTION MOVE done@nowhere", 'no connection named "nowhere"'),
        ("other", "; DROP SCHEDULED LOAD nothing", "no scheduled load for nothing"),
    ],
)
def test_a_refused_create_changes_nothing(project, table, clauses, message):
    create(project, "sales")
    with pytest.raises(DefinitionError, match=message):
        create(project, table, clauses)
    assert list(shown(project)) == ["sales", "stock"]


@pytest.mark.parametrize(
    ("description", "message"),
    [(None, r"sales\.desc"), ("TABLE sales\n(a b)", "line 2"), ("TABLE returns (a)", "describes the table returns")],
)
def test_create_checks_the_description_file(project, description, message):
    if description:
        (project.root / "sales.desc").write_text(description)
    with pytest.raises(DefinitionError, match=message):
        create(project, "sales", "DESCFILE sales.desc")


def test_a_description_may_leave_out_the_schema(project):
    (project.root / "sales.desc").write_text("TABLE SALES (a)")
    create(project, "raw.sales", "DESCFILE sales.desc")
    assert shown(project)["raw.sales"]["descfile"] == "sales.desc"


def test_drop_removes_only_the_load_of_that_table_and_connection(project):
    create(project, "sales", on="erp")
    create(project, "raw.sales", on="erp")
    with pytest.raises(DefinitionError, match="fills sales@erp"):
        run_statement(project, "DROP SCHEDULED LOAD sales")
    run_statement(project, "DROP SCHEDULED LOAD public.SALES", "erp")
    assert list(shown(project)) == ["raw.sales", "stock"]


def test_drop_schema_removes_that_schemas_loads_and_names_those_it_keeps(project):
    for table in ("a", "main.b", "raw.c"):
        create(project, table)
    run_statement(project, "DROP SCHEMA SCHEDULED LOADS")
    assert list(shown(project)) == ["raw.c", "stock"]
    assert "defines them: stock" in run_statement(project, "DROP SCHEMA SCHEDULED LOADS raw").message
    assert list(shown(project)) == ["stock"]


@pytest.mark.parametrize(
    "what", ["SCHEDULED LOAD stock", "SCHEDULED LOAD raw.stock_levels", "SCHEMA SCHEDULED LOADS raw"]
)
def test_a_load_of_the_file_cannot_be_dropped(project, what):
    with pytest.raises(DefinitionError, match=r'"stock" is defined in .*loadbay\.yaml'):
        run_statement(project, f"DROP {what}")


def test_a_name_that_the_file_took_later_can_still_be_dropped(project):
    create(project, "sales")
    (project.root / "loadbay.yaml").write_text(FILE.replace("stock:", "sales:"))
    run_statement(project, "DROP SCHEDULED LOAD sales")
    assert shown(project)["sales"]["origin"] == "file"


def test_the_example_in_the_docs_runs(tmp_path):
    page = (Path(__file__).parents[2] / "docs/statements.md").read_text(encoding="utf-8")
    (tmp_path / "sales.desc").write_text(re.search(r"```text\n(TABLE sales.*?)```", page, re.DOTALL)[1])
    result = run_statement(ProjectHandle(tmp_path), re.search(r"```sql\n(.*?)```", page, re.DOTALL)[1])
    assert [row[0] for row in result.rows] == ["sales"]
    assert shown(ProjectHandle(tmp_path)) == {}
