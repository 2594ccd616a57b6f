import uuid
from contextlib import ExitStack

import pytest

from loadbay.connectors import open_source
from loadbay.core.changes import Changes
from loadbay.core.environment import Environment
from loadbay.core.steps import StepContext


class Capture:
    """A source's log, used as a load uses it."""

    def __init__(self, source, **names):
        self.source, self.name = source, f"loadbay_{uuid.uuid4().hex}"
        self.log = source.log(self.name, **names)

    def describe(self):
        self.tables = self.source.tables(lambda name: True)
        return self.tables

    def start(self):
        self.log.prepare(self.describe())
        self.position = self.log.position()
        return self

    def pieces(self):
        pieces = list(self.log.read(self.tables, self.position, follow=False))
        self.position = pieces[-1].position
        return pieces

    def items(self):
        return [item for piece in self.pieces() for item in piece.items]

    def story(self):
        """Each event's kind, and each change as its operation, old row and new row without what was not sent."""
        told = []
        for item in self.items():
            if not isinstance(item, Changes):
                told.append(item.kind)
                continue
            for at, (old, new) in enumerate(zip(item.old.to_pylist(), item.new.to_pylist(), strict=True)):
                operation = chr(item.operations[at])
                sent = [value for name, value in new.items() if not (name in item.unsent and item.unsent[name][at])]
                before = tuple(old.values()) if item.has_old[at] else None
                told.append((operation, before, None if operation == "D" else tuple(sent)))
        return told


@pytest.fixture
def capture(postgres_url, tmp_path):
    environment = Environment(tmp_path)
    with ExitStack() as stack:

        def opened(url=postgres_url, **names):
            source = stack.enter_context(open_source(environment.connection(url), StepContext(environment)))
            return Capture(source, **names)

        yield opened
