from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadbay.connectors.database import database_file
from loadbay.control.lineage import Lineage
from loadbay.core.environment import Environment
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName
from loadbay.definitions.project import parse_load
from loadbay.loads.distribute.workspaces import workspace_at
from loadbay.operations.project import ProjectHandle
from tests.loads.distribute.tenancy import Tenancy
from tests.support import loadbay, query

ODD = ["a.b", "o'neil", 'say "hi"', "../up", "a@b", "${env:HOME}", "${id}", "x*", "a?b=c", "müller"]
NOWHERE = Environment(Path("/project"))
LOAD = {"kind": "distribute", "from": "stage.out_*@warehouse", "to": "ws_${id}.*@warehouse", "workspaces": ["a", "b"]}


@pytest.fixture
def tenancy(tmp_path):
    return Tenancy(tmp_path)


def test_an_id_from_a_query_is_only_text(tmp_path, target_url):
    tenancy = Tenancy(tmp_path, target_url)
    tenancy.give(*ODD)
    tenancy.define(workspaces={"query": "select x__client_id from out_orders union all select null; -- all"})
    tenancy.run()
    assert [tenancy.rows(id) for id in ODD] == [[(1, place)] for place in range(len(ODD))]
    assert len(tenancy.project.drop("tenants", data=True).tables) == len(ODD)


@pytest.mark.parametrize("scheme", ["duckdb", "sqlite"])
def test_each_file_stays_in_its_folder(tenancy, scheme):
    ids = ["..", "../up", "a@b?c", "${env:HOME}"]
    tenancy.give(*ids)
    tenancy.define(
        to=f"*@{scheme}:///tenants/${{id}}/data.db", workspaces={"query": "select x__client_id from out_orders"}
    )
    tenancy.run()
    files = list(tenancy.root.glob("tenants/*/data.db"))
    assert sorted(query(f"{scheme}:///{file}", "select amount from orders") for file in files) == [
        [(n,)] for n in range(4)
    ]


@given(st.lists(st.text(min_size=1, max_size=12), min_size=2, max_size=2, unique=True))
def test_two_ids_have_two_files_side_by_side(ids):
    urls = [workspace_at("duckdb:///t/${id}", TableName(None, "*"), id, id, NOWHERE).connection for id in ids]
    one, other = (database_file(NOWHERE.connection(url), NOWHERE.root) for url in urls)
    assert one != other
    assert one.parent == other.parent == Path("/project/t")


@pytest.mark.parametrize("connection", ["postgresql://${id}/db", "postgresql://db/shop?host=${id}", "${id}"])
def test_an_id_cannot_choose_the_server(connection):
    with pytest.raises(DefinitionError, match="cannot name a connection"):
        workspace_at(connection, TableName(None, "*"), "a.example/b", "", NOWHERE)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"workspaces": ["Acme", "acme", "globex"]}, '"Acme" and "acme" would share'),
        ({"workspaces": ["Acme", "acme", "globex"], "to": "*@duckdb:///${id}.db"}, "would share"),
        ({"workspaces": ["globex", {"id": "b", "to": "WS_globex.*@duckdb:///target.duckdb"}]}, "would share"),
        ({"workspaces": ["globex", "_loadbay"], "to": "${id}.*@target"}, "loadbay's own"),
        ({"workspaces": ["globex", "out"], "to": "${id}_*@erp"}, "in the stage"),
        ({"workspaces": {"query": "select 'a' as id, 'x' as client_id union select 'a', 'y'"}}, "two client ids"),
        ({"workspaces": {"query": "select 'a' as one, 'x' as two"}}, "the columns id and client_id"),
        ({"workspaces": {"query": "select 'a'; drop table out_orders"}}, "one SELECT"),
        ({"workspaces": {"query": "select ' '"}}, "An id has"),
        ({"workspaces": ["acme", "globe"]}, 'no workspace "globex". Did you mean "globe"?'),
    ],
)
def test_workspaces_that_cannot_be_told_apart_are_refused_even_in_a_run_of_another(tenancy, keys, said):
    tenancy.define(**keys)
    assert said in tenancy.refusal(workspace="globex")
    assert [file.name for file in tenancy.root.glob("*db")] == ["erp.duckdb"]


def test_ids_that_differ_past_the_length_of_a_name_are_refused(tmp_path, postgres_url):
    tenancy = Tenancy(tmp_path, postgres_url)
    tenancy.define(workspaces=["x" * 60 + "a", "x" * 60 + "b"])
    refusal = tenancy.refusal()
    assert "would share" in refusal and "keeps 63 bytes" in refusal


def test_clients_that_differ_in_case_load_under_ids_of_their_own(tenancy):
    tenancy.give("Acme", "acme")
    tenancy.define(workspaces={"query": "select 'Acme' as client_id, 1 as id union select 'acme', 2"})
    tenancy.run()
    assert (tenancy.rows(1), tenancy.rows(2)) == ([(1, 0)], [(1, 1)])


def test_a_run_keeps_to_its_workspaces_when_it_is_resumed(tenancy):
    tenancy.give("a", "b", "c", "d")
    tenancy.define(workspaces=list("abcd"), shared=["regions"])
    assert loadbay("-C", tenancy.root, "run", "tenants", "--workspace", "a", "--workspace", "c").returncode == 1
    tenancy.define(workspaces=list("abcd"))
    assert tenancy.project.resume("tenants").status == "OK"
    assert tenancy.loaded() == ["a", "c"]
    tenancy.run(params={"GDC_TARGET_PROJECTS": "d"})
    assert tenancy.loaded() == ["a", "c", "d"]


def test_a_queued_run_keeps_its_workspaces(tenancy):
    tenancy.define()
    queued = [tenancy.project.queue("tenants", workspace=id).id for id in ("acme", "globex")]
    with ProjectHandle(tenancy.root).catalog() as catalog:
        assert [catalog.executions.request(id).options.workspaces for id in queued] == [("acme",), ("globex",)]


def test_groups_choose_workspaces_and_their_order(tenancy):
    tenancy.give("a", "b", "c", "d", "e")
    tenancy.define(workspaces=list("abcde"))
    rows = "('a', 'group 1', null), ('b', 'group 1', 2), ('c', 'g2', 1), ('d', 'g3', 1), ('gone', 'g2', 1)"
    params = {"dataload_groups_query": f"select * from (values {rows}) t(x__client_id, x__dataload_group, x__priority)"}
    assert 'Did you mean "group 1"?' in tenancy.refusal(params=params | {"dataload_groups": "group1"})
    steps = tenancy.run(params=params | {"dataload_groups": "group 1,g2"}, threads=1).steps
    assert [step.name[-1] for step in sorted(steps, key=lambda step: step.start_time)] == ["c", "b", "a"]
    assert tenancy.loaded() == ["a", "b", "c"]


def test_what_no_load_would_heed_is_refused(tenancy):
    tenancy.define({"ping": {"kind": "execute", "sql": "select 1"}})
    with pytest.raises(DefinitionError, match="kind distribute"):
        tenancy.project.run("ping", workspace="acme")
    with pytest.raises(DefinitionError, match="colour"):
        tenancy.project.run("tenants", params={"colour": "red"})


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"to": "ws.*@warehouse"}, "would share the same tables"),
        ({"to": "ws_${clientid}.*@warehouse"}, 'Did you mean "client_id"?'),
        ({"to": "*@${env:URL_${id}}"}, "cannot be a part of"),
        ({"to": "ws_${id}.orders"}, 'needs one "*"'),
        ({"from": "stage.out_*"}, "needs a connection"),
        ({"workspaces": ["a", {"client_id": "a"}]}, "listed twice"),
        ({"workspaces": {"querry": "select 1"}}, 'Did you mean "query"?'),
        ({"datasets": {"sales": {"key": "a", "grain": "b"}}}, "either a key or a grain"),
    ],
)
def test_a_wrong_definition_says_what_to_write(keys, said):
    with pytest.raises(DefinitionError) as refusal:
        parse_load(LOAD | keys)
    assert said in str(refusal.value)


@pytest.mark.parametrize("workspaces", [["a", {"id": "b", "to": "b_*@warehouse"}], {"query": "select 1"}, []])
def test_a_definition_is_stored_without_loss(workspaces):
    load = parse_load(LOAD | {"workspaces": workspaces, "datasets": {"sales": {"fields": ["day"]}}})
    assert parse_load(load.plain()) == load


@pytest.mark.parametrize(
    ("workspaces", "schema", "waits"),
    [(["a"], "${id}", True), ({"query": "select 1"}, "ws_${id}", True), ({"query": "select 1"}, "${id}", False)],
)
def test_it_runs_between_the_loads_that_fill_the_stage_and_read_a_workspace(workspaces, schema, waits):
    read = schema.replace("${id}", "a")
    loads = {
        "tenants": LOAD | {"workspaces": workspaces, "to": f"{schema}.*@warehouse"},
        "fill": {"kind": "replicate", "from": "raw.*@warehouse", "to": "stage.out_*@warehouse"},
        "export": {"kind": "replicate", "from": f"{read}.orders@warehouse", "to": "orders@sqlite:///a.db"},
    }
    edges = Lineage({name: parse_load(load) for name, load in loads.items()}, NOWHERE).edges()
    assert {name: list(needs) for name, needs in edges.items()} == {
        "fill": [],
        "tenants": ["fill"],
        "export": ["tenants"] * waits,
    }
