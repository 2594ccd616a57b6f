import json

import loadbay
from tests.support import query

MODE = "GDC_DATALOAD_SINGLE_RUN_LOAD_MODE"
COLUMNS = "x__client_id VARCHAR(40), x__timestamp TIMESTAMP"


def at(day, time="10:00:00"):
    return f"2026-01-{day:02} {time}"


def literal(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else str(value)


class Stage:
    def __init__(self, root, source, target):
        self.root, self.source, self.target = root, source, target
        self.sql(f"CREATE TABLE out_orders (cp__id INTEGER, a__city VARCHAR(40), {COLUMNS}, x__deleted BOOLEAN)")
        self.define()

    def define(self, workspaces=("acme", "globex"), **keys):
        load = {"kind": "distribute", "from": "out_*@erp", "to": "ws_${id}.*@warehouse", "workspaces": workspaces}
        project = {"connections": {"erp": self.source, "warehouse": self.target}, "loads": {"tenants": load | keys}}
        (self.root / "loadbay.yaml").write_text(json.dumps(project))
        self.project = loadbay.Project(self.root)

    def sql(self, statement):
        return query(self.source, statement)

    def insert(self, table, *rows):
        self.sql(f"INSERT INTO {table} VALUES " + ", ".join(f"({', '.join(map(literal, row))})" for row in rows))

    def order(self, id, city, client, stamp, deleted=False):
        self.insert("out_orders", (id, city, client, stamp, deleted))

    def with_events(self):
        """Add a dataset without a key."""
        self.sql(f"CREATE TABLE out_events (a__what VARCHAR(40), {COLUMNS})")

    def with_side_table(self):
        self.sql(f"CREATE TABLE out_deleted_orders (a__city VARCHAR(40), {COLUMNS})")

    def run(self, **options):
        execution = self.project.run("tenants", **options)
        assert execution.status == "OK", [step.error for step in execution.steps]
        return execution

    def run_listed(self, mode, *datasets):
        return self.run(params={MODE: mode, "GDC_DATALOAD_DATASETS": json.dumps(datasets)})

    def table(self, workspace, dataset="orders"):
        name = f"ws_{workspace}"
        return f'"{name}.{dataset}"' if self.target.startswith("sqlite") else f'"{name}".{dataset}'

    def rows(self, workspace, dataset="orders", columns="*"):
        return sorted(query(self.target, f"SELECT {columns} FROM {self.table(workspace, dataset)}"), key=repr)

    def events(self, workspace):
        return [what for (what,) in self.rows(workspace, "events", "what")]

    def positions(self, dataset="orders"):
        streams = '"_loadbay.stream"' if self.target.startswith("sqlite") else "_loadbay.stream"
        found = (
            json.loads(p) | {"version": v} for p, v in query(self.target, f"SELECT position, version FROM {streams}")
        )
        return {each["workspace"]: each for each in found if each["dataset"] == dataset}

    def lslts(self, workspace):
        text = self.positions()[workspace]["lslts"]
        return text and text.removesuffix(".000000")


def written(execution):
    return sum(step.rows_inserted + step.rows_updated + step.rows_deleted for step in execution.steps)
