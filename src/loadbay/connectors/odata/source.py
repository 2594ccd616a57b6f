"""An OData service as a source. An entity set is a table, and its mark is a delta link."""

import json
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from loadbay.connectors.odata import atom
from loadbay.connectors.odata.client import Client, Gone, Unacceptable
from loadbay.connectors.odata.metadata import EntitySet, Metadata
from loadbay.connectors.odata.pages import Page, page_of, rows_of
from loadbay.connectors.service import Checkpoint, Event, Request, Rows, Service
from loadbay.connectors.source import SourceTable
from loadbay.core.environment import Connection
from loadbay.core.errors import DataError
from loadbay.core.names import TableName
from loadbay.core.secrets import is_secret_name
from loadbay.core.steps import StepContext

PAGE_SIZE = 5000
# Pages in a row that bring nothing new, after which a service is taken to be going in circles.
MOST_IDLE_PAGES = 1000
_HEADERS = {
    2: {"Accept": "application/json", "MaxDataServiceVersion": "3.0"},
    4: {"Accept": "application/json;odata.metadata=minimal;IEEE754Compatible=true", "OData-MaxVersion": "4.01"},
}


def connect(connection: Connection, context: StepContext, target: Connection | None) -> "OData":
    return OData(connection, context)


class OData(Service):
    def __init__(self, connection: Connection, context: StepContext) -> None:
        super().__init__(connection, context)
        self._client = Client(connection)

    @cached_property
    def _metadata(self) -> Metadata:
        document, _ = self._client.get("$metadata", {"Accept": "application/xml"}, self.context)
        return Metadata(document, self.connection.name)

    def tables(self, wanted: Callable[[TableName], bool]) -> list[SourceTable]:
        sets = [self._metadata.entity_set(name) for name in self._metadata.sets if wanted(TableName(None, name))]
        # A parameter may choose the tenant.
        parameters = sorted(pair for pair in self._client.parameters.items() if not is_secret_name(pair[0]))
        identity = sha256(json.dumps(parameters).encode()).hexdigest()
        return [
            SourceTable(
                TableName(None, each.name),
                tuple(own.column for own in each.properties),
                tuple(each.key.values()),
                identity=identity,
            )
            for each in sets
        ]

    def feed(self, requests: Sequence[Request]) -> Generator[Event, None, None]:
        [request] = requests
        name = request.table.name.name
        if request.mark:
            try:
                link = yield from self._follow(request, request.mark, "changes")
                if (yield from self._atom_deletions(self._metadata.entity_set(name), request.mark)):
                    # Without a new link, the old one gives these changes again, which does no harm.
                    yield Checkpoint({name: link or request.mark}, [name], is_last=True)
                    return
                self.context.log("info", f"A row of {name} was both changed and deleted, so all of it is read again.")
            except Gone:
                self.context.log("warning", f"The delta link of {name} has expired, so all of it is read again.")
        # A condition may come with the line break that ends a comment in SQL.
        where = (request.where or "").replace("\n)", ")").replace("\n", " ").strip()
        condition = f"?$filter={quote(where, safe='')}" if where else ""
        link = yield from self._follow(request, quote(name) + condition, "whole")
        yield Checkpoint({name: link if request.is_tracked else None}, (), {name: "whole"}, is_last=True)

    def _follow(self, request: Request, url: str, version: str) -> Generator[Event, None, str | None]:
        """Yield the rows of every page, and return the last one's delta link."""
        entity_set, origin = self._metadata.entity_set(request.table.name.name), self.connection.name
        preferences = ["odata.track-changes"] * request.is_tracked + [f"odata.maxpagesize={PAGE_SIZE}"]
        headers = _HEADERS[self._metadata.version] | {"Prefer": ", ".join(preferences)}
        delta = None
        for page in self._pages(entity_set, url, headers):
            rows, others = rows_of(page, entity_set, origin, is_delta=version == "changes")
            yield replace(rows, version=version, undeclared=others)
            delta = page.delta
        return delta

    def _atom_deletions(self, entity_set: EntitySet, link: str) -> Generator[Rows, None, bool]:
        """Yield the tombstones that JSON may lack. Return False if a row has an entry too: either may be the later.

        This reply is the newer of the two, and the next delta starts from the older, so nothing falls between them.
        """
        if self._metadata.version != 2 or "ODQ_CHANGEMODE" in entity_set.declared:
            return True
        keys: list[pa.Table] = []
        with suppress(Unacceptable):
            for page in self._pages(entity_set, atom.without_format(link), {"Accept": atom.ACCEPT}):
                if not page.is_atom:
                    break
                rows, _ = rows_of(page, entity_set, self.connection.name, is_delta=True)
                key = {name: rows.values[name] for name in entity_set.key.values()}
                keys.append(pa.table(key | {"": rows.deleted}))
                gone = {name: values.filter(rows.deleted) for name, values in key.items()}
                yield Rows(entity_set.name, gone, rows.deleted[rows.deleted], version="changes")
        if not keys:
            return True
        kinds = pa.concat_tables(keys).group_by(list(entity_set.key.values())).aggregate([("", "count_distinct")])
        return not pc.any(pc.greater(kinds["_count_distinct"], 1)).as_py()

    def _pages(self, entity_set: EntitySet, url: str, headers: Mapping[str, str]) -> Iterator[Page]:
        """A page's delta link is given in full."""
        links, idle, before = set[bytes](), 0, None
        while True:
            body, url = self._client.get(url, headers, self.context)
            is_atom = headers["Accept"] == atom.ACCEPT and not body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
            page = (atom.page_of_atom if is_atom else page_of)(body, self.connection.name)
            base = self._client.base(page.base, url)
            yield replace(page, delta=page.delta and self._client.resolve(page.delta, base))
            if not page.next:
                return
            url = self._client.resolve(page.next, base)
            items = pa.concat_arrays([page.deleted, page.entities])
            idle, before = idle + 1 if not len(items) or items == before else 0, items
            if (digest := sha256(url.encode()).digest()[:16]) in links or idle > MOST_IDLE_PAGES:
                raise DataError(f"The pages of {entity_set.name} go round in a loop. Nothing of them was loaded.")
            links.add(digest)

    def interrupt(self) -> None:
        self._client.interrupt()

    def close(self) -> None:
        self._client.close()
