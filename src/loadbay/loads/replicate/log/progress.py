"""How far a load has come in a log. It is one stream in the target, which commits with the rows of any table."""

import hashlib
import json
import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from loadbay.connectors.database import Database
from loadbay.connectors.places import place_of, side
from loadbay.core.environment import Environment
from loadbay.core.names import TableName
from loadbay.definitions.replicate import ReplicateLoad
from loadbay.writing import bookkeeping
from loadbay.writing.bookkeeping import Stream

LOG_FEED = "log"


@dataclass(frozen=True)
class Place:
    """Where one table stands."""

    # The id of the mark of the copy that it has followed from.
    mark: str
    # None once it has left the load, after which it must be copied again.
    position: int | None
    # Whether the change table still lacks the marker of that copy.
    owes_marker: bool = False
    # As the log gave it for the position.
    origin: str = ""


@dataclass(frozen=True)
class Progress:
    name: str
    version: int = 0
    # By target table.
    places: dict[str, Place] = field(default_factory=dict)
    # The next number in the change tables.
    sequence: int = 1
    # By which its load finds it: `source`, `selection` and `tables`. And the `slot` and `publication` that were named.
    owner: dict[str, Any] = field(default_factory=dict)

    def among(self, tables: Collection[str]) -> "Progress":
        left = Place(os.urandom(8).hex(), None)
        places = {t: place if t in tables or place.position is None else left for t, place in self.places.items()}
        return replace(self, places=places)

    def save(self, database: Database) -> "Progress":
        """Call it in a transaction. Raises `LostSwap` if another writer was first."""
        places = {table: vars(place) for table, place in self.places.items()}
        position = {"places": places, "sequence": self.sequence, "owner": self.owner}
        bookkeeping.swap(database, Stream(_id(database, self.name), self.version), position, {})
        return replace(self, version=self.version + 1)


def stand_in(name: str) -> TableName:
    """Return the table that a log's stream and guard are named for. It never exists."""
    return TableName(bookkeeping.SCHEMA, name)


def read_progress(database: Database, name: str) -> Progress:
    if not bookkeeping.is_prepared(database):
        return Progress(name)
    stream = bookkeeping.read_stream(database, _id(database, name))
    places = {table: Place(**place) for table, place in stream.position.get("places", {}).items()}
    return Progress(name, stream.version, places, stream.position.get("sequence", 1), stream.position.get("owner", {}))


def owner_of(load: ReplicateLoad, environment: Environment, tables: Collection[str]) -> dict[str, Any]:
    (origin, pattern), (_, to) = side(load.source, environment), side(load.to, environment)
    source = _digest(place_of(environment.connection(origin), environment))
    found_by = {"source": source, "selection": [str(pattern), str(to), *load.exclude], "tables": sorted(tables)}
    return found_by | {"slot": load.slot, "publication": load.publication}


def log_name(database: Database, owner: dict[str, Any]) -> str:
    """A load keeps its log when it is renamed or its selection is edited, and two loads never share one."""
    logs = {
        table.name: position["owner"] for table, feed, position in bookkeeping.written(database) if feed == LOG_FEED
    }
    own = {name: known for name, known in sorted(logs.items()) if known["source"] == owner["source"]}
    same = [name for name, known in own.items() if known["selection"] == owner["selection"]]
    if found := same or [name for name, known in own.items() if set(known["tables"]) & set(owner["tables"])]:
        return found[0]
    # A target that was deleted gets the same name again, and so leaves no slot behind.
    name = place_of(database.connection, database.context.environment)
    while (name := f"loadbay_{_digest([name, owner['source'], owner['selection']])}") in logs:
        pass
    return name


def _digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def _id(database: Database, name: str) -> str:
    return f"{database.identity(stand_in(name))} < {LOG_FEED}"
