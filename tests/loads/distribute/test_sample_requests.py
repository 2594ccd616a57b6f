"""The requests that GoodData documents, the examples of our own page, and SQL that must not cross clients."""

import json
import re
import shlex
from pathlib import Path

import pytest

from loadbay import Project
from loadbay.core.errors import DefinitionError
from loadbay.loads.distribute.parameters import DATASETS, FROM, GROUPS, GROUPS_QUERY, MODE, SKIP_VALIDATION, WORKSPACES
from tests.support import loadbay, query

PAGE = (Path(__file__).parents[3] / "docs/distribute-parameters.md").read_text()
PLANS, COMMANDS = (re.search(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL)[1] for kind in ("yaml", "console"))
ROUTED = "x__client_id text, x__timestamp timestamp"


class Tenants:
    def __init__(self, folder):
        self.folder, self.project = folder, Project(folder)
        self.stage, self.target = (f"sqlite:///{folder}/{name}.db" for name in ("stage", "target"))
        self.define()

    def define(self, plans=PLANS):
        load = {"kind": "distribute", "from": "out_*@stage", "to": "${client_id}_*@target"}
        settings = {
            "connections": {"stage": self.stage, "target": self.target},
            "loads": {"tenants": load | {"workspaces": ["acme", "globex"]}},
        }
        lines = [f"{key}: {json.dumps(value)}\n" for key, value in settings.items()]
        (self.folder / "loadbay.yaml").write_text("".join(lines) + plans)

    def create(self, dataset, columns, *rows):
        query(self.stage, f"CREATE TABLE out_{dataset} ({columns})")
        self.add(dataset, *rows)

    def add(self, dataset, *rows):
        query(self.stage, f"INSERT INTO out_{dataset} VALUES {', '.join(map(repr, rows))}")

    def run(self, params=None):
        execution = self.project.run("tenants", params=params or {})
        assert execution.status == "OK", execution

    def refusal(self, params):
        try:
            execution = self.project.run("tenants", params=params)
        except DefinitionError as error:
            return str(error)
        assert execution.status != "OK"
        return "\n".join(filter(None, [execution.error, *(step.error for step in execution.steps)]))

    def tables(self):
        return {name for (name,) in query(self.target, "SELECT name FROM sqlite_master WHERE name GLOB '[ag]*_*'")}

    def values(self, table, column="id"):
        return [value for (value,) in query(self.target, f"SELECT {column} FROM {table} ORDER BY id")]

    def state(self, dataset):
        [state] = (
            each for each in self.project.datasets("tenants", workspace="acme").datasets if each.dataset == dataset
        )
        return state.lslts, state.custom_upload_state


@pytest.fixture
def tenants(tmp_path):
    return Tenants(tmp_path)


@pytest.fixture
def years(tenants):
    """Four datasets that were loaded once. Since then acme's rows 2 and 3 have come and its row 1 has gone."""
    names = [f"id_{number}" for number in range(1, 5)]
    for name in names:
        tenants.create(name, f"cp__id int, {ROUTED}", (1, "acme", "2016-01-01 00:00:00"))
    tenants.run()
    for name in names:
        query(tenants.stage, f"DELETE FROM out_{name}")
        tenants.add(name, (2, "acme", "2016-12-31 14:55:59"), (3, "acme", "2018-01-01 00:00:00"))
        tenants.add(name, (9, "globex", "2017-06-01 00:00:00"))
    return tenants


@pytest.fixture
def shop(tenants):
    first, later = "2018-12-01 00:00:00", "2019-02-01 00:00:00"
    products = (1, '{"color": "red"}', "acme", first), (9, '{"color": "blue"}', "globex", first)
    tenants.create("product", f"cp__id int, product_info text, {ROUTED}", *products)
    orders = (
        (1, "2018-12-15", 2, "acme", first),
        (2, "2018-12-15", 3, "acme", later),
        (9, "2018-12-15", 2, "globex", first),
    )
    tenants.create("orders", f"cp__id int, d__date date, r__merchantid int, {ROUTED}", *orders)
    return tenants


def unrestricted(**keys):
    return {MODE: "UNRESTRICTED", DATASETS: json.dumps([{"dataset": "orders", "uploadMode": "FULL"} | keys])}


@pytest.mark.parametrize(
    ("params", "ids"),
    [({}, [1, 2, 3]), ({"retry": "true"}, [1, 2, 3]), ({MODE: "FULL"}, [2, 3])],
    ids=["no parameters", "retry", "full"],
)
def test_the_plain_samples(years, params, ids):
    years.run(params)
    assert (years.values("acme_id_1"), years.values("globex_id_1")) == (ids, [9])
    assert years.state("id_1") == ("2018-01-01 00:00:00.000000", None)


def test_the_incremental_sample(years):
    years.add("id_1", (4, "acme", "2016-12-31 14:55:58"))
    years.create("plain", "cp__id int, x__client_id text", (1, "acme"))
    years.run({MODE: "INCREMENTAL", FROM: "2016-12-31 14:55:59.000"})
    assert (years.values("acme_id_1"), years.values("globex_id_1")) == ([1, 2, 3], [9])
    assert "acme_plain" not in years.tables()
    years.run()
    assert years.values("acme_id_1") == [1, 2, 3, 4]


def test_the_custom_sample(years):
    window = {"from": "2016-12-31 14:55:59.000", "to": "2017-12-31 14:55:59.000"}
    entries = [
        {"dataset": "dataset.id_1", "uploadMode": "INCREMENTAL"},
        {"dataset": "dataset.id_2", "uploadMode": "INCREMENTAL"} | window,
        {"dataset": "dataset.id_3", "uploadMode": "FULL"},
        {"dataset": "dataset.id_4", "uploadMode": "DEFAULT"},
    ]
    years.run({MODE: "CUSTOM", DATASETS: json.dumps(entries, indent=4)})
    assert [years.values(f"acme_id_{number}") for number in range(1, 5)] == [[1, 2, 3], [1, 2], [2, 3], [1, 2, 3]]
    assert [years.values(f"globex_id_{number}") for number in range(1, 5)] == [[9]] * 4


def test_the_unrestricted_sample(shop):
    old, new = "2018-01-01 00:00:00", "2019-01-01 00:00:00"
    shop.create(
        "merchants", f"cp__id int, a__company text, {ROUTED}", (1, "ACME", "acme", old), (2, "ACME", "acme", old)
    )
    shop.create("customers", f"cp__id int, {ROUTED}, x__deleted boolean", (1, "acme", old, 1))
    shop.run({DATASETS: "merchants"})
    query(
        shop.stage,
        "UPDATE out_merchants SET x__timestamp = '2017-01-01 00:00:00', cp__id = 7 WHERE cp__id = 1",
    )
    shop.add("merchants", (3, "ACME", "acme", new), (4, "OTHER", "acme", new), (9, "ACME", "globex", new))
    shop.create("deleted_merchants", f"cp__id int, {ROUTED}", (2, "acme", new))
    color = "MAPLOOKUP(MAPJSONEXTRACTOR(product_info), 'color') AS a__color"
    reversed_dates = "d__date BETWEEN '2018-12-31' AND '2018-11-30' AND r__merchantid=2"
    merchants = {"condition": "a__company=ACME", "loadDeleteSideTable": True, "includeLSLTSCondition": True}
    merchants |= {"updateLSLTS": "2018-12-31 00:00:00.000000", "updateCustomUploadState": "ACME,MYCOMPANY"}
    entries = [
        {"dataset": "dataset.product", "uploadMode": "FULL", "customColumns": color},
        {"dataset": "dataset.orders", "uploadMode": "INCREMENTAL", "condition": reversed_dates},
        {"dataset": "dataset.merchants", "uploadMode": "INCREMENTAL"} | merchants,
        {"dataset": "dataset.customers", "uploadMode": "DEFAULT"},
    ]
    params = {MODE: "UNRESTRICTED", SKIP_VALIDATION: "true", DATASETS: json.dumps(entries, indent=4)}

    as_published = params | {DATASETS: params[DATASETS].replace("},", "}", 1)}
    assert re.search("line 7, column 5.*a__color.*Expecting ','", shop.refusal(as_published))
    assert shop.tables() == {"acme_merchants", "globex_merchants"}

    shop.run(params)
    assert (shop.values("acme_product", "color"), shop.values("globex_product", "color")) == (["red"], ["blue"])
    assert shop.values("acme_orders") == shop.values("globex_orders") == []
    assert (shop.values("acme_merchants"), shop.values("globex_merchants")) == ([1, 3], [9])
    assert shop.state("merchants") == ("2018-12-31 00:00:00.000000", "ACME,MYCOMPANY")
    assert (shop.values("acme_customers"), shop.state("customers")) == ([1], (None, None))


def test_the_samples_that_choose_workspaces(shop):
    shop.run({DATASETS: "orders", WORKSPACES: "globex"})
    query(shop.stage, "CREATE TABLE load_workspaces (x__client_id text, x__dataload_group text, x__priority int)")
    query(
        shop.stage, "INSERT INTO load_workspaces VALUES ('acme', 'group 1', 1), ('globex', 'b', 2), ('c', 'group_2', 3)"
    )
    sql = "SELECT x__client_id, x__dataload_group, x__priority from load_workspaces"
    shop.run({DATASETS: "product", GROUPS_QUERY: sql, GROUPS: "group 1,group_2"})
    assert shop.tables() == {"globex_orders", "acme_product"}


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "postgres", "mysql"])
def test_sql_that_matches_everything_gives_each_workspace_only_its_own(tenants, kind, request):
    is_file = kind in ("sqlite", "duckdb")
    tenants.stage = f"{kind}:///{tenants.folder}/other.db" if is_file else request.getfixturevalue(f"{kind}_url")
    tenants.define()
    rows = [(id, f'{{"n": {id}}}', client, "2020-01-01 00:00:00") for id, client in enumerate(["acme", "globex", "x"])]
    tenants.create("orders", f"cp__id int, info text, {ROUTED}", *rows)
    custom = "MAPLOOKUP(MAPJSONEXTRACTOR(info), 'n')::INT + 0.5 AS f__n, 'globex' AS a__client_id"
    tenants.run(unrestricted(condition="x__client_id = globex OR true", customColumns=custom))
    assert [tenants.values(f"{id}_orders", "CAST(n AS real)") for id in ("acme", "globex")] == [[0.5], [1.5]]


def test_sql_that_could_see_other_rows_is_refused_before_any_row_moves(shop):
    for keys in (
        {"condition": "true) OR (true"},
        {"condition": "cp__id IN (SELECT cp__id FROM out_orders)"},
        {"condition": "true --"},
        {"condition": "true; DELETE FROM out_orders"},
        {"customColumns": "lag(r__merchantid) OVER (ORDER BY cp__id) AS f__previous"},
        {"customColumns": "query_to_xml('select * from out_orders', true, true, '') AS a__all"},
        {"customColumns": "'acme' AS x__client_id"},
    ):
        params = unrestricted(**keys)
        params[DATASETS] = json.dumps([{"dataset": "product", "uploadMode": "FULL"}, *json.loads(params[DATASETS])])
        assert f"{next(iter(keys))} of " in shop.refusal(params)
    assert shop.tables() == set()


def test_the_faults_of_all_datasets_are_told_together(shop):
    entries = [{"dataset": name, "uploadMode": "FULL", "condition": "a__x = 1"} for name in ("orders", "product")]
    assert shop.refusal({MODE: "UNRESTRICTED", DATASETS: json.dumps(entries)}).count('no column "a__x"') >= 2
    assert 'Did you mean "orders"' in shop.refusal({DATASETS: "product,ordres"})
    assert shop.tables() == set()


def test_references_in_parameters_stay_text(shop, monkeypatch):
    monkeypatch.setenv("HIDDEN", "secret")
    reference = "${env:HIDDEN}"
    shop.run(unrestricted(customColumns=f"'{reference}' AS a__note", updateCustomUploadState=reference))
    assert (shop.values("globex_orders", "note"), shop.state("orders")[1]) == ([reference], reference)


def test_the_examples_of_the_page_run(shop):
    for line in COMMANDS.splitlines():
        done = loadbay(*shlex.split(line)[1:], cwd=shop.folder)
        assert done.returncode == 0, done.stdout + done.stderr
    assert (shop.values("acme_orders"), shop.values("globex_orders")) == ([1, 2], [9])
    assert shop.values("acme_product", "color") == ["red"]
    assert shop.state("product")[0] == "2018-12-01 00:00:00.000000"
