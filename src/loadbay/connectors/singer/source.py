"""A Singer tap as a source. A stream is a table."""

import json
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from typing import Any

from loadbay.connectors.service import Event, Request, Service
from loadbay.connectors.singer.catalog import Stream, columns_of, selecting, streams_in
from loadbay.connectors.singer.messages import Reader
from loadbay.connectors.singer.process import LONGEST_MESSAGE, output
from loadbay.connectors.singer.states import state_of
from loadbay.connectors.source import SourceTable
from loadbay.core.environment import Connection
from loadbay.core.errors import DataError
from loadbay.core.names import TableName
from loadbay.core.secrets import is_secret_name
from loadbay.core.steps import StepContext


def connect(connection: Connection, context: StepContext, target: Connection | None) -> "Tap":
    return Tap(connection, context)


class Tap(Service):
    # Streams may share a slot or a parent, or be limited in rate together.
    is_one_feed = True
    takes_where = False

    @cached_property
    def _streams(self) -> dict[str, Stream]:
        text = bytearray()
        with closing(output(self.connection, self.context, ["--discover"], {})) as pieces:
            for piece in pieces:
                text += piece
                if len(text) > LONGEST_MESSAGE:
                    raise DataError(f"The catalog of {self.connection.name} is over {LONGEST_MESSAGE >> 20} MB.")
        with self._understanding("catalog"):
            return streams_in(json.loads(text), self.connection.options.get("metadata") or {})

    @cached_property
    def _tables(self) -> dict[str, SourceTable]:
        tables, config = {}, _without_secrets(self.connection.options.get("config"))
        for id, stream in self._streams.items():
            with self._understanding("catalog"):
                # Under other settings, such as another account, the bookmark would skip rows.
                identity = sha256(
                    json.dumps([config, stream.method, stream.cursor], sort_keys=True, default=str).encode()
                )
                columns = columns_of(stream.entry["schema"])
                tables[id] = SourceTable(TableName(None, id), columns, stream.key, identity=identity.hexdigest())
        return tables

    def tables(self, wanted: Callable[[TableName], bool]) -> list[SourceTable]:
        return [table for table in self._tables.values() if wanted(table.name)]

    def can_track(self, table: SourceTable, key: Sequence[str]) -> bool:
        return bool(key) and self._streams[table.name.name].method != "FULL_TABLE"

    def feed(self, requests: Sequence[Request]) -> Generator[Event, None, None]:
        asked = {request.table.name.name: request for request in requests}
        state, resumed = state_of({name: request.mark for name, request in asked.items()})
        files = {"catalog": json.dumps(selecting(self._streams, asked))} | ({"state": state} if resumed else {})
        reader = Reader(self.connection.name, self._streams, asked, resumed, self.context.log)
        with closing(output(self.connection, self.context, [], files)) as pieces:
            for piece in pieces:
                with self._understanding("message"):
                    events = list(reader.read(piece))
                for event in events:
                    if isinstance(event, SourceTable):
                        self._tables[event.name.name] = event
                    yield event
        yield replace(reader.checkpoint(has_ended=True), is_last=True)

    @contextmanager
    def _understanding(self, what: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise DataError(
                f"The tap of {self.connection.name} sent a {what} that is not Singer's: {reason}."
            ) from None


def _without_secrets(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _without_secrets(each) for name, each in value.items() if not is_secret_name(str(name))}
    return list(map(_without_secrets, value)) if isinstance(value, list) else value
