"""A source table and its copy. Each row has an `id` of its own, a `note`, and the cursor `stamp`."""

import json
from contextlib import closing
from datetime import datetime, timedelta

from loadbay import Project
from tests.support import _connect, loadbay, query

START = datetime(2024, 3, 1, 10)
_TYPES = {"timestamp": "timestamp", "zoned": "timestamptz", "date": "date", "id": "bigint"}
_MYSQL_TYPES = {"timestamp": "datetime(6)", "zoned": "timestamp(6) NULL"}


class Pair:
    def __init__(self, folder, system, source, target, cursor, key, settings, ending):
        self.folder, self.system, self.source, self.target, self.cursor = folder, system, source, target, cursor
        self.settings, self._ending = {}, ending
        type = (_TYPES | (_MYSQL_TYPES if system == "mysql" else {}))[cursor]
        self.definition = f"CREATE TABLE events (id bigint {'PRIMARY KEY' * key}, note varchar(40), stamp {type})"
        self.sql(self.definition)
        self.configure(**settings)

    def configure(self, **settings):
        self.settings |= settings
        load = {"kind": "replicate", "from": "events@erp", "to": "events@dw", "method": "cursor", "cursor": "stamp"}
        project = {"connections": {"erp": self.source, "dw": self.target}, "loads": {"copy": load | self.settings}}
        (self.folder / "loadbay.yaml").write_text(json.dumps(project))

    def sql(self, statement):
        return query(self.source, statement)

    def session(self):
        return self._ending.enter_context(closing(_connect(self.source)))

    def value(self, tick):
        """A number is so many ids, days or seconds after the start."""
        if not isinstance(tick, int):
            return "NULL" if tick is None else f"'{tick}'"
        if self.cursor == "id":
            return str(tick)
        if self.cursor == "date":
            return f"'{START.date() + timedelta(days=tick)}'"
        zone = "+00:00" if self.cursor == "zoned" and self.system != "mysql" else ""
        return f"'{START + timedelta(seconds=tick)}{zone}'"

    def insertion(self, ticks, note="new"):
        rows = ", ".join(f"({id}, '{note}', {self.value(tick)})" for id, tick in ticks.items())
        return f"INSERT INTO events (id, note, stamp) VALUES {rows}"

    def add(self, ticks, note="new"):
        self.sql(self.insertion(ticks, note))

    def attempt(self, **options):
        return Project(self.folder).run("copy", **options).steps[0]

    def run(self, **options):
        step = self.attempt(**options)
        assert step.error is None, step.error
        return step

    def kill_at(self, point):
        return loadbay("run", "copy", cwd=self.folder, env={"LOADBAY_CRASH_AT": point}).returncode

    def copied(self):
        return query(self.target, "SELECT id, note FROM events ORDER BY id, note")

    def ids(self):
        return [id for id, _ in self.copied()]

    def stream(self):
        table = '"_loadbay.stream"' if self.target.startswith("sqlite") else "_loadbay.stream"
        return query(self.target, f"SELECT version, position FROM {table}")[0]

    def position(self):
        return json.loads(self.stream()[1])["cursor"]

    def catch_up(self):
        """Run, and see that the copy is right and that one more run writes nothing."""
        step = self.run()
        assert self.copied() == self.sql("SELECT id, note FROM events ORDER BY id, note")
        before = self.stream()
        self.run()
        assert self.stream() == before
        return step
