"""A stage in a DuckDB file, and a project that distributes it."""

import json

from loadbay import Project
from tests.support import query


class Tenancy:
    def __init__(self, root, url=None):
        self.root, self.project = root, Project(root)
        self.stage, self.url = f"duckdb:///{root}/erp.duckdb", url or f"duckdb:///{root}/target.duckdb"
        query(
            self.stage, "create table out_orders (cp__id int, f__amount int, x__client_id text, x__timestamp timestamp)"
        )

    def define(self, others=None, **keys):
        load = {"kind": "distribute", "from": "out_*@erp", "to": "ws_${id}.*@target", "workspaces": ["acme", "globex"]}
        whole = {
            "connections": {"erp": self.stage, "target": self.url},
            "loads": {"tenants": load | keys, **(others or {})},
        }
        (self.root / "loadbay.yaml").write_text(json.dumps(whole, ensure_ascii=False), encoding="utf-8")

    def give(self, *clients, id=1):
        """Each client's amount is its place among these."""
        texts = (client.replace("'", "''") for client in clients)
        rows = ", ".join(f"({id}, {place}, '{text}', '2026-04-0{id}')" for place, text in enumerate(texts))
        query(self.stage, f"insert into out_orders values {rows}")

    def run(self, **options):
        execution = self.project.run("tenants", **options)
        assert execution.status == "OK", [step.error for step in execution.steps]
        return execution

    def refusal(self, **options):
        execution = self.project.run("tenants", **options)
        assert execution.status == "ERROR"
        return "\n".join(step.error for step in execution.steps if step.error)

    def table(self, id, dataset="orders"):
        schema = f"ws_{id}".replace('"', '""')
        return f'"{schema}.{dataset}"' if self.url.startswith("sqlite") else f'"{schema}".{dataset}'

    def rows(self, id):
        return query(self.url, f"select id, amount from {self.table(id)} order by 1")

    def loaded(self):
        return [each.workspace for each in self.project.datasets("tenants").datasets if each.is_loaded]
