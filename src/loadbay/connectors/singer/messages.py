"""Turns a tap's messages into rows and checkpoints. Records are read by the column, and only others one by one."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadbay.connectors.service import Checkpoint, Event, Request, Rows, fields, fields_of_lines, text_or_null
from loadbay.connectors.singer.catalog import DELETED_AT, Stream, columns_of, names_in
from loadbay.connectors.singer.states import mark_in
from loadbay.core.buffers import to_mask
from loadbay.core.errors import DataError
from loadbay.core.steps import Level

_FIELDS = ("type", "stream", "record", "version", "schema", "key_properties", "value")


class Reader:
    def __init__(
        self,
        origin: str,
        streams: Mapping[str, Stream],
        asked: Mapping[str, Request],
        resumed: Collection[str],
        log: Callable[[Level, str], None],
    ) -> None:
        self._origin, self._asked, self._resumed, self._log = origin, asked, resumed, log
        self._tables = {id: request.table for id, request in asked.items()}
        # A message may name a stream by either.
        self._ids = {str(streams[id].entry.get("stream")): id for id in asked} | {id: id for id in streams}
        names = Counter(streams[id].entry.get("stream") for id in asked)
        self._shared = {name for name, count in names.items() if count > 1}
        self._state: str | None = None
        self._versions: dict[str, str | None] = {id: asked[id].mark.get("version") for id in resumed}
        # The streams that have begun a new version, those that have activated theirs, and those with rows of none.
        self._renewed, self._activated, self._unversioned = set[str](), set[str](), set[str]()
        self._unknown = set[str]()

    def read(self, lines: bytes) -> Iterator[Event]:
        if not lines or not (given := fields_of_lines(lines, f"The tap of {self._origin}")):
            return
        count = len(next(iter(given.values())))
        messages = pa.record_batch({name: text_or_null(given, count, name) for name in _FIELDS})
        kinds = pc.ascii_upper(messages["type"].fill_null("")).to_numpy(zero_copy_only=False)
        if (kinds == "BATCH").any():
            raise DataError(f"The tap of {self._origin} sends batch files. Remove batch_config from its `config`.")
        # Of the states, only the last matters.
        stops = [
            *np.flatnonzero(np.isin(kinds, ["SCHEMA", "ACTIVATE_VERSION"])),
            *np.flatnonzero(kinds == "STATE")[-1:],
        ]
        start = 0
        for stop in [*sorted(stops), count]:
            yield from self._records(messages[start:stop].filter(kinds[start:stop] == "RECORD"))
            if stop < count:
                yield from self._other(kinds[stop], messages[stop : stop + 1].to_pylist()[0])
            start = stop + 1

    def checkpoint(self, *, has_ended: bool = False) -> Checkpoint:
        """A new version takes the old one's place only when the tap has ended well."""
        marks = {id: self._mark(id) for id in self._asked if has_ended or id not in self._renewed}
        whole = [id for id in self._asked if id not in self._resumed or id in self._renewed & self._activated]
        versions = {id: self._versions.get(id) if id in self._activated else None for id in whole}
        return Checkpoint(marks, self._resumed, versions if has_ended else {})

    def _mark(self, id: str) -> dict[str, Any] | None:
        request = self._asked[id]
        if not request.is_tracked:
            return None
        earlier = request.mark if id in self._resumed else None
        mark = (self._state and mark_in(self._state, id, self._asked)) or earlier
        return mark and mark | {"version": self._versions.get(id)}

    def _other(self, kind: str, message: dict[str, Any]) -> Iterator[Event]:
        if kind == "STATE":
            self._state = message["value"] or "{}"
            yield self.checkpoint()
        elif (id := self._id(message["stream"])) and kind == "SCHEMA":
            table, key = self._tables[id], message["key_properties"] or "[]"
            columns = {each.name: each for each in (*table.columns, *columns_of(json.loads(message["schema"])))}
            named = names_in(json.loads(key) if key.startswith("[") else key)
            self._tables[id] = replace(table, columns=tuple(columns.values()), key=named or table.key)
            if self._tables[id] != table:
                yield self._tables[id]
        elif id and id not in self._unversioned:
            self._note_version(id, message["version"])
            self._activated.add(id)

    def _records(self, messages: pa.RecordBatch) -> Iterator[Rows]:
        for name in messages["stream"].unique().to_pylist():
            if not (id := self._id(name)):
                continue
            own = messages.filter(pc.equal(messages["stream"], name))
            if own["record"].null_count:
                raise KeyError("record")
            runs, start = pc.run_end_encode(own["version"]), 0
            for end, version in zip(runs.run_ends.to_pylist(), runs.values.to_pylist(), strict=True):
                self._note_version(id, version)
                values = fields(own["record"][start:end], f"The tap of {self._origin}")
                deleted = to_mask(pc.not_equal(text_or_null(values, end - start, DELETED_AT).fill_null(""), ""))
                others = values.keys() - {DELETED_AT, *(column.name for column in self._tables[id].columns)}
                yield Rows(id, values, deleted, version=version, undeclared=others)
                start = end

    def _note_version(self, id: str, version: str | None) -> None:
        if version is None:
            self._unversioned.add(id)
        elif (before := self._versions.get(id)) != version:
            self._versions[id] = version
            self._activated.discard(id)
            if before is not None:
                self._renewed.add(id)

    def _id(self, name: str | None) -> str | None:
        """Return None for a stream that was not asked for."""
        if name is None:
            raise KeyError("stream")
        if name in self._shared:
            raise DataError(f'The tap sends several streams under the name "{name}". Give each a load of its own.')
        if name not in self._ids and name not in self._unknown:
            self._unknown.add(name)
            self._log("warning", f'The tap sends the stream "{name}", which its catalog lacks. It is not copied.')
        return self._ids[name] if self._ids.get(name) in self._asked else None
