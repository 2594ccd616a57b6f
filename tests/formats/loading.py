"""Loads one file through a project, as a user would."""

import json

import loadbay
from tests.support import query


class Loaded:
    def __init__(self, folder, name, content, **settings):
        (folder / "inbox").mkdir(exist_ok=True)
        (folder / "upload").write_bytes(content.encode() if isinstance(content, str) else content)
        (folder / "upload").rename(folder / "inbox" / name)
        load = {"kind": "files", "from": f"inbox/*.{name.rpartition('.')[2]}", "to": "t@warehouse", "settle": "0s"}
        (folder / "loadbay.yaml").write_text(json.dumps({"loads": {"t": load | settings}}))
        self.project, self.url = loadbay.Project(folder), f"duckdb:///{folder}/warehouse.duckdb"
        self.error = self.project.run().steps[0].error

    @property
    def rows(self):
        assert self.error is None
        return query(self.url, "from t")

    @property
    def types(self):
        assert self.error is None
        return {name: type for name, type, *_ in query(self.url, "describe t")}

    @property
    def has_table(self):
        return bool(query(self.url, "from duckdb_tables() where table_name = 't'"))
