import json

import pytest

from loadbay.core.errors import DefinitionError
from tests.loads.distribute.tenancy import Tenancy
from tests.support import loadbay, query


@pytest.fixture
def tenancy(tmp_path):
    tenancy = Tenancy(tmp_path)
    tenancy.give("acme", "globex")
    return tenancy


def test_datasets_are_listed_by_pages_of_workspaces(tenancy):
    tenancy.define(workspaces=["globex", "new", "acme"])
    assert tenancy.loaded() == []
    assert not (tenancy.root / "target.duckdb").exists()
    tenancy.run(workspace=["acme", "globex"])
    entry = {"dataset": "dataset.orders", "uploadMode": "FULL", "updateCustomUploadState": "EU"}
    tenancy.run(
        workspace="acme", params={"GDC_DATALOAD_SINGLE_RUN_LOAD_MODE": "UNRESTRICTED", "GDC_DATALOAD_DATASETS": [entry]}
    )
    page = json.loads(loadbay("-C", tenancy.root, "datasets", "tenants", "--limit", 2, "--json").stdout)
    assert (page["workspaces"], page["next_offset"]) == (3, 2)
    listed = [(each["workspace"], each["lslts"][:19], each["custom_upload_state"]) for each in page["datasets"]]
    assert listed == [("acme", "2026-04-01 00:00:00", "EU"), ("globex", "2026-04-01 00:00:00", None)]
    last = tenancy.project.datasets("tenants", offset=2, limit=2)
    assert (last.next_offset, [(each.workspace, each.is_loaded) for each in last.datasets]) == (None, [("new", False)])


def test_verify_finds_and_mends_one_workspace(tmp_path, target_url):
    tenancy = Tenancy(tmp_path, target_url)
    for id in (1, 2):
        tenancy.give("acme", "globex", id=id)
    query(tenancy.stage, "insert into out_orders values (1, 7, 'acme', '2026-04-03')")
    tenancy.define()
    tenancy.run()
    table, project = tenancy.table("acme"), tenancy.project
    query(target_url, f"update {table} set id = 9 where id = 2")
    query(target_url, f"update {table} set amount = 0 where id = 1")
    assert project.verify("tenants", workspace="globex").equal
    found = project.verify("tenants", repair=True).tables
    assert [(each.table, each.status, each.missing, each.extra, each.changed) for each in found] == [
        ("acme.orders", "repaired", 1, 1, 1),
        ("globex.orders", "equal", 0, 0, 0),
    ]
    assert tenancy.rows("acme") == [(1, 7), (2, 0)]


def test_a_broken_file_hides_no_other_workspace(tenancy):
    tenancy.define(to="*@sqlite:///${id}.db")
    tenancy.run()
    (tenancy.root / "acme.db").write_text("not a database" * 100)
    assert [each.status for each in tenancy.project.verify("tenants").tables] == ["error", "equal"]
    assert [bool(each.error) for each in tenancy.project.datasets("tenants").datasets] == [True, False]


def test_a_workspace_that_left_stays_until_it_is_dropped(tmp_path, target_url):
    tenancy = Tenancy(tmp_path, target_url)
    tenancy.give("acme", "globex")
    tenancy.define(to="ws_${client_id}.*@target", workspaces=["acme", {"id": "w2", "client_id": "globex"}])
    tenancy.run()
    tenancy.define(to="ws_${client_id}.*@target", workspaces=["acme"])
    tenancy.run(full=True)
    with pytest.raises(DefinitionError, match='no table of a workspace "w3"'):
        tenancy.project.drop("tenants", workspace=["w2", "w3"], data=True)
    assert tenancy.project.drop("tenants", workspace="w2").tables == ["ws_globex.orders"]
    assert tenancy.rows("globex") == [(1, 1)]
    assert tenancy.project.drop("tenants", workspace="w2", data=True).tables == ["ws_globex.orders"]
    with pytest.raises(Exception, match="orders"):
        tenancy.rows("globex")
    assert (tenancy.loaded(), tenancy.rows("acme")) == (["acme"], [(1, 0)])


def test_a_dropped_workspace_that_is_still_listed_starts_afresh(tenancy):
    tenancy.define()
    tenancy.run()
    tenancy.project.drop("tenants", workspace="acme")
    assert tenancy.loaded() == ["globex"]
    tenancy.run()
    assert tenancy.rows("acme") == [(1, 0)]


def test_dropping_the_load_finds_the_files_of_past_workspaces_without_the_source(tenancy):
    tenancy.define(to="*@duckdb:///t/${id}.db", workspaces={"query": "select x__client_id from out_orders"})
    tenancy.run()
    (tenancy.root / "erp.duckdb").unlink()
    assert len(tenancy.project.drop("tenants", data=True).tables) == 2
    assert query(f"duckdb:///{tenancy.root}/t/globex.db", "show tables") == []


def test_a_database_on_a_server_is_found_by_its_client_id(tenancy, postgres_url):
    server, _, database = postgres_url.rpartition("/")
    tenancy.give(database, id=2)
    workspaces = [{"id": "w1", "client_id": database}, "absent"]
    tenancy.define(to=f"*@{server}/${{client_id}}", workspaces=workspaces)
    assert 'Workspace "absent"' in tenancy.refusal()
    assert query(postgres_url, "select id from orders") == [(2,)]
    assert tenancy.project.drop("tenants", workspace="w1", data=True).tables == ["public.orders"]


def test_dropping_spares_another_distribution_in_the_same_database(tenancy):
    other = {"kind": "distribute", "from": "out_*@erp", "to": "ws_eu_${id}.*@target", "workspaces": ["acme"]}
    tenancy.define({"eu": other})
    assert tenancy.project.run().status == "OK"
    assert tenancy.project.drop("tenants", workspace="acme", data=True).tables == ["ws_acme.orders"]
    assert tenancy.rows("eu_acme") == [(1, 0)]
