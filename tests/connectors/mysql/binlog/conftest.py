from contextlib import closing

import pytest

from loadbay.connectors import open_source
from loadbay.core.changes import Changes
from loadbay.core.environment import Connection, Environment
from loadbay.core.steps import StepContext
from tests.support import MySqlSession


class Watched:
    """A database, a session that writes to it, and its binlog from `position` on."""

    def __init__(self, source, session):
        self.source, self.session, self.log = source, session, source.log("shop")
        self.position = self.log.position()

    def run(self, sql):
        return self.session.execute(sql)

    def given(self, sql):
        self.run(sql)
        self.position = self.log.position()

    def tables(self):
        return self.source.tables(lambda name: name.schema == self.source.default_schema)

    def pieces(self, tables=None):
        pieces = list(self.log.read(tables or self.tables(), self.position, follow=False))
        self.position = pieces[-1].position
        return pieces

    def items(self, tables=None):
        return [item for piece in self.pieces(tables) for item in piece.items]

    def story(self, tables=None):
        """Each change as its table, its letter and its rows, and each event as its table and kind, in order."""
        return [line for piece in self.pieces(tables) for _, line in sorted(_lines(piece.items))]


def _lines(items):
    for item in items:
        if not isinstance(item, Changes):
            yield item.order, (item.table.name, item.kind)
            continue
        for order, letter, old, new in zip(
            item.order, item.operations.tobytes().decode(), item.old.to_pylist(), item.new.to_pylist(), strict=True
        ):
            rows = {"I": [new], "U": [old, new], "D": [old]}[letter]
            yield order, (item.table.name, letter, *(tuple(row.values()) for row in rows))


@pytest.fixture
def watched(mysql_url, tmp_path):
    context = StepContext(Environment(tmp_path))
    with open_source(Connection("shop", mysql_url), context) as source, closing(MySqlSession(mysql_url)) as session:
        yield Watched(source, session)
