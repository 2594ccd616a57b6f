import os
import subprocess
from pathlib import Path

import pytest

from loadbay import Project
from tests.loads.distribute.tenancy import Tenancy
from tests.support import LOADBAY, query
from tests.test_tutorial import blocks


@pytest.fixture
def tenancy(tmp_path):
    return Tenancy(tmp_path)


def test_fields_lose_their_prefixes_and_other_columns_stay_behind(tenancy):
    columns = "1 CP__id, 2 a__city, 3 l__city__code, 4 f__sum, 5 d__day, 6 r__shop, 7 notes, 'acme' X__CLIENT_ID"
    query(tenancy.stage, f"create view out_sales as select {columns}")
    tenancy.define()
    tenancy.run()
    described = query(tenancy.url, "describe ws_acme.sales")
    assert [name for name, *_ in described] == ["id", "city", "city__code", "sum", "day", "shop"]


def test_all_mismatches_are_listed_before_any_row_moves(tenancy):
    tenancy.give("acme")
    query(
        tenancy.stage,
        """create table out_secrets (cp__id int);
        create table out_typo (cp__id int, x__clientid text);
        create table out_twice (a__x int, f__x int, x__client_id text, x__deleted boolean);
        create table out_deleted_orders (cp__id int, a__colour text);
        create table out_deleted_gone (cp__id int)""",
    )
    orders = {"fields": ["id", "amont"], "key": ["nr"], "deleted": "is_gone"}
    tenancy.define(datasets={"orders": orders, "order": {}}, shared=["typo", "twice"])
    said = tenancy.refusal()
    faults = [
        "out_secrets has no x__client_id",
        '"x__clientid", which is no x__ column in use. Did you mean "x__client_id"?',
        'both be the field "x"',
        "x__deleted but no key",
        "cannot be under `shared`",
        '"a__colour", which is no field of orders',
        "must both have x__client_id",
        "out_deleted_orders has no x__timestamp",
        'side table of "gone"',
        'no column for the field "amont"',
        '"nr" in its key',
        'no column "is_gone"',
        '"order", which the stage lacks. Did you mean "orders"?',
    ]
    assert [fault for fault in faults if fault not in said] == []
    assert not (tenancy.root / "target.duckdb").exists()


def test_existing_tables_are_the_model(tmp_path, target_url):
    tenancy, ids = Tenancy(tmp_path, target_url), ["a", "b", "c"]
    tenancy.give(*ids)
    tenancy.define(workspaces=ids)
    tenancy.run()
    query(target_url, f"alter table {tenancy.table('a')} add column colour text")
    query(target_url, f"alter table {tenancy.table('b')} add column seen int default 0")
    tenancy.give(*ids, id=2)
    assert 'field "colour" of ws_a.orders' in tenancy.refusal()
    assert [len(tenancy.rows(id)) for id in ids] == [1, 2, 2]

    tenancy.give(*ids, id=3)
    query(tenancy.stage, "alter table out_orders rename f__amount to f__total")
    assert 'field "amount" of ws_a.orders and 2 more' in tenancy.refusal()
    assert [len(tenancy.rows(id)) for id in ids] == [1, 2, 2]

    tenancy.define(workspaces=ids, datasets={"orders": {"fields": {"id": None, "amount": "f__total"}}})
    tenancy.run()
    assert tenancy.rows("c") == [(1, 2), (2, 2), (3, 2)]


def test_the_first_example_does_as_the_page_says(tmp_path):
    (tmp_path / "loadbay.yaml").write_text(blocks("distribute.md", "yaml")[0])
    environment = os.environ | {"PATH": f"{Path(LOADBAY).parent}:{os.environ['PATH']}"}
    script = blocks("distribute.md", "sh")[0]
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "2026-04-01 00:00:00" in done.stdout
    assert Project(tmp_path).sql("select id, amount, name from ws_acme.orders, ws_acme.regions").rows == [
        (1, 10, "Europe")
    ]


def test_the_example_with_other_names_loads(tmp_path):
    (tmp_path / "loadbay.yaml").write_text(blocks("distribute.md", "yaml")[1])
    rows = "(1, 'x', 5, 'acme', timestamp '2026-04-01', 0), (1, 'x', 6, 'acme', timestamp '2026-04-02', 0)"
    table = f"from (values {rows}) t(sold_on, shop_code, amount, tenant, changed_at, cost)"
    query(f"duckdb:///{tmp_path}/erp.duckdb", f"create schema stage; create table stage.out_sales as {table}")
    assert Project(tmp_path).run().status == "OK"
    assert query(f"duckdb:///{tmp_path}/tenants/acme.duckdb", "from sales") == [(1, "x", 6)]
