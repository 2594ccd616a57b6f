"""Each copied table's position, in words."""

from dataclasses import dataclass
from typing import Any

from loadbay.connectors import open_database
from loadbay.connectors.places import side
from loadbay.core.environment import Environment
from loadbay.core.names import TableName
from loadbay.core.steps import StepContext
from loadbay.definitions.replicate import ReplicateLoad
from loadbay.loads import kind_of
from loadbay.loads.holdings import among
from loadbay.loads.replicate.copies import FEED
from loadbay.loads.replicate.log.capture import MARK
from loadbay.loads.replicate.services import commits
from loadbay.writing import bookkeeping


@dataclass(frozen=True)
class TablePosition:
    table: str
    source: str
    method: str
    reached: str | None


def positions_of(load: ReplicateLoad, environment: Environment) -> list[TablePosition]:
    connection = environment.connection(side(load.to, environment)[0])
    with open_database(connection, StepContext(environment), create=False) as database:
        is_own = among(database, kind_of(load.kind).touches(load, environment).writes)
        streams = bookkeeping.written(database)
        own = [(table, at) for table, feed, at in streams if feed == FEED and "source" in at and is_own(table)]
    logged = {place["mark"]: place["position"] for _, _, at in streams for place in at.get("places", {}).values()}
    found = (TablePosition(str(table), str(TableName(*at["source"])), *_progress(at, logged)) for table, at in own)
    return sorted(found, key=lambda each: each.table)


def _progress(position: dict[str, Any], logged: dict[str, int | None]) -> tuple[str, str | None]:
    if mark := position.get(MARK):
        place = logged.get(mark["id"], mark["snapshot"]["position"])
        return "the source's log", None if place is None else str(place)
    if cursor := position.get("cursor"):
        return "a cursor", None if cursor["top"] is None else str(cursor["top"])
    # A service's mark is not shown, since a delta link or a tap's state may hold a credential.
    return "the service's changes" if position.get(commits.MARK) else "reading it whole", None
