"""The tables that one load takes from one log, and whether the copy of each can go on from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from loadbay.connectors.database import Database
from loadbay.connectors.log import ChangeLog
from loadbay.connectors.source import Source, SourceTable, as_text
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName
from loadbay.core.steps import LogState
from loadbay.loads.replicate.copies import FEED, TableCopy, settled
from loadbay.loads.replicate.log.progress import Place, Progress, read_progress, stand_in
from loadbay.writing import bookkeeping
from loadbay.writing.change_table import change_table
from loadbay.writing.target import Target, streams_of

# In a table's position under this key: the log's own mark of the copy's snapshot, and the rules of that copy.
MARK = "log"
Mark = dict[str, Any]


@dataclass(frozen=True)
class Capture:
    """It can be pickled, and holds no secret."""

    name: str
    owner: dict[str, Any]
    copies: tuple[TableCopy, ...]
    applies: bool
    stores: bool
    # The log's end before any of this execution's copies began.
    floor: int = 0

    def log(self, source: Source) -> ChangeLog:
        return log_of(source, self.name, self.owner)

    def tables(self, copy: TableCopy) -> list[TableName]:
        """Return those that it writes. The first has the mark."""
        return [copy.target] * self.applies + [change_table(copy.target)] * self.stores

    def claim(self, database: Database, log: ChangeLog) -> None:
        """Note in the target whose log it is, so that `drop` finds it, and only then have the source keep one."""
        bookkeeping.prepare(database)
        with database.guard(stand_in(self.name)):
            progress = read_progress(database, self.name)
            if progress.owner != self.owner:
                with database.transaction():
                    replace(progress.among(self.owner["tables"]), owner=self.owner).save(database)
            log.prepare([logged(copy) for copy in self.copies])
        database.context.report_log(self.state(log))

    def state(self, log: ChangeLog) -> LogState:
        return LogState(slot=log.holding, opened_as=(self.name, self.owner["slot"], self.owner["publication"]))

    def rules(self, copy: TableCopy, epoch: str | None) -> list[Any]:
        """Return all that a copy must have been made under for the log to carry it on."""
        log = [self.name, self.owner["slot"], epoch]
        return [log, copy.fingerprint, copy.types(), self.applies, self.stores]

    def standings(self, database: Database, log: ChangeLog, progress: Progress) -> list["Standing"]:
        streams = streams_of([Target(database, self.tables(copy)[0], FEED) for copy in self.copies])
        present = database.listed([database.resolve(table) for copy in self.copies for table in self.tables(copy)])
        epochs, found = log.epochs([logged(copy) for copy in self.copies]), []
        for copy, stream in zip(self.copies, streams, strict=True):
            mark, place = stream.position.get(MARK), progress.places.get(str(copy.target))
            try:
                ruled = settled(copy, stream.position)
            except DefinitionError:  # Its own step says why.
                ruled, mark = copy, None
            is_current = (
                mark is not None
                and mark["rules"] == self.rules(ruled, epochs.get(copy.source.name))
                and (place is None or place.mark in (mark["id"], mark["replaces"]))
                and all(database.resolve(table) in present for table in self.tables(copy))
            )
            found.append(
                Standing(ruled, mark, self._place(mark, place)) if mark and is_current else Standing(copy, None, place)
            )
        return found

    def _place(self, mark: Mark, place: Place | None) -> Place:
        if place and place.mark == mark["id"]:
            return place
        # A change table takes what a new copy has passed over, too.
        if place and place.position and self.stores and mark["goes_on"]:
            return replace(place, mark=mark["id"], owes_marker=True)
        return Place(mark["id"], mark["snapshot"]["position"], self.stores, mark["origin"])


@dataclass(frozen=True)
class Standing:
    copy: TableCopy
    # None if the table must be copied first.
    mark: Mark | None
    place: Place | None


def log_of(source: Source, name: str, owner: dict[str, Any]) -> ChangeLog:
    if (log := source.log(name, owner["slot"], owner["publication"])) is None:
        raise DefinitionError(
            f'method: cdc reads the log of PostgreSQL, MySQL or MariaDB, and "{source.connection.name}" has none. '
            "Use method: cursor or compare."
        )
    return log


def logged(copy: TableCopy, odd: Sequence[str] = ()) -> SourceTable:
    """Return the table as the log is asked for it."""
    texts = {*copy.odd, *odd}
    columns = tuple(as_text(column) if column.name in texts else column for column in copy.source.columns)
    return replace(copy.source, columns=columns, key=copy.key)
