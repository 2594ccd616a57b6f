"""A project with the output stage that GoodData's sample requests speak of."""

import json
import sqlite3
from contextlib import closing

from tests.support import query, wait_until

P = "/gdc/projects/shop"
MODE, DATASETS = "GDC_DATALOAD_SINGLE_RUN_LOAD_MODE", "GDC_DATALOAD_DATASETS"
YAML = """
name: shop
connections: {erp: "sqlite:///erp.sqlite", warehouse: "sqlite:///warehouse.sqlite"}
loads:
  tenants: {kind: distribute, from: out_*@erp, to: "${id}_*@warehouse", workspaces: [acme, globex]}
  ping: {kind: execute, sql: select 1}
  broken: {kind: execute, sql: select * from nowhere}
  owned: {kind: execute, sql: select 2, schedule: {every: 1w, start: "2900-01-01 00:00"}}
plans:
  both: {loads: [ping, owned], params: {region: EU}}
"""
_X = "x__client_id TEXT, x__timestamp TIMESTAMP"
_YEARS = ", ".join(f"({year}, 'acme', '{year}-06-01 00:00:00')" for year in (2016, 2017, 2018))
_STAGE = f"""
CREATE TABLE out_product (cp__id INTEGER, product_info TEXT, {_X});
INSERT INTO out_product VALUES (1, '{{"color": "red"}}', 'acme', '2018-06-01 00:00:00');
CREATE TABLE out_orders (cp__id INTEGER, d__date DATE, r__merchantid INTEGER, {_X});
INSERT INTO out_orders VALUES (1, '2018-12-15', 2, 'acme', '2018-06-01 00:00:00');
CREATE TABLE out_merchants (cp__id INTEGER, a__company TEXT, {_X});
INSERT INTO out_merchants VALUES (1, 'ACME', 'acme', '2018-06-01 00:00:00'), (2, 'B', 'acme', '2018-06-01 00:00:00');
CREATE TABLE out_deleted_merchants (a__company TEXT, {_X});
""" + "".join(
    f"CREATE TABLE out_{name} (cp__id INTEGER, {_X}); INSERT INTO out_{name} VALUES {_YEARS};"
    for name in ("customers", "id_1", "id_2", "id_3", "id_4")
)


def make_stage(root):
    with closing(sqlite3.connect(root / "erp.sqlite")) as connection:
        connection.executescript(f"BEGIN; {_STAGE} COMMIT;")


def loaded(site, dataset, column="id"):
    rows = query(f"sqlite:///{site.root}/warehouse.sqlite", f"SELECT {column} FROM acme_{dataset} ORDER BY 1")
    return [value for (value,) in rows]


def execute(client, schedule, **params):
    return client.post(f"{P}/schedules/{schedule}/executions", json={"execution": {"params": params}})


def ended(client, reply):
    assert reply.status_code == 200, reply.text

    def if_ended():
        execution = client.get(reply.headers["Location"]).json()["execution"]
        return "endTime" in execution and execution

    return wait_until(if_ended)


def create(client, process="ping", params=None, **fields):
    body = {"type": "MSETL", "params": {"PROCESS_ID": process, **(params or {})}, **fields}
    return client.post(f"{P}/schedules", json={"schedule": body})


def created(client, *args, **fields):
    """Return its path."""
    reply = create(client, *args, **fields)
    assert reply.status_code == 201, reply.text
    return reply.headers["Location"]


def id_of(path):
    return path.rpartition("/")[2]


def refused(reply, status=400):
    """Return its message."""
    assert reply.status_code == status, reply.text
    error = reply.json()["error"]
    assert error.keys() == {"errorClass", "errorCode", "message", "parameters", "requestId"}
    return error["message"] % tuple(error["parameters"])


def unrestricted(**entry):
    return {MODE: "UNRESTRICTED", DATASETS: json.dumps([{"dataset": "orders", "uploadMode": "FULL", **entry}])}
