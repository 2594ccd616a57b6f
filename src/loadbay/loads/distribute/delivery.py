"""Writes a fetch to the workspaces of one database: many in one commit, and fewer where one of them fails."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from loadbay.connectors import source_package
from loadbay.connectors.database import Database
from loadbay.core.errors import CanceledError, DataError, LoadbayError, UnavailableError
from loadbay.core.steps import StepResult
from loadbay.core.types import Column
from loadbay.loads.cursors.rulers import ALL, either, target_ruler
from loadbay.loads.distribute.fetching import Fetch
from loadbay.loads.distribute.parts import Part
from loadbay.loads.distribute.positions import FEED, STAMP
from loadbay.loads.distribute.scratch import Deed
from loadbay.writing.bookkeeping import LostSwap
from loadbay.writing.casts import as_text, cast
from loadbay.writing.naming import column_names
from loadbay.writing.target import Target, Transaction, transactions

# Each table takes about ten of the locks of which a PostgreSQL server has 6,400 for all its sessions.
_TOGETHER = 50
_SHOWN_CHARACTERS = 80


@dataclass
class Outcome:
    """What became of one dataset in a chunk, by workspace."""

    result: StepResult = field(default_factory=StepResult)
    written: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)
    # Another writer got there first.
    overtaken: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Delivery:
    fetch: Fetch
    database: Database
    run: str
    outcome: Outcome

    def write(self, places: Sequence[int]) -> None:
        for at in range(0, len(places), _TOGETHER):
            self._try(places[at : at + _TOGETHER], is_first=True)

    def _try(self, places: Sequence[int], is_first: bool = False) -> None:
        ids = [self.fetch.parts[at].workspace.id for at in places]
        try:
            self._commit(places, is_first)
            self.outcome.written.update(ids)
        except CanceledError:
            raise
        except LoadbayError as error:
            if len(places) > 1:
                if isinstance(error, UnavailableError):
                    self.database.rows("SELECT 1")  # With a session that is lost, smaller groups fare no better.
                self._try(places[: len(places) // 2])
                self._try(places[len(places) // 2 :])
            elif isinstance(error, LostSwap) or self._is_overtaken(self.fetch.parts[places[0]]):
                self.outcome.overtaken.update(ids)
            else:
                self.outcome.failed[ids[0]] = str(error)

    def _is_overtaken(self, part: Part) -> bool:
        return Target(self.database, part.table, FEED).stream().version != part.seen.version

    def _commit(self, places: Sequence[int], is_first: bool) -> None:
        fetch, database = self.fetch, self.database
        parts = [fetch.parts[at] for at in places]
        targets, known = [Target(database, part.table, FEED) for part in parts], [part.columns for part in parts]
        with (
            transactions(targets, [part.seen for part in parts], known if is_first else None) as opened,
            closing(fetch.scratch.deeds(places)) as deeds,
        ):
            tables = {at: _Table(fetch, part, own) for at, part, own in zip(places, parts, opened, strict=True)}
            for (at, deed), pieces in groupby(deeds, lambda piece: piece[:2]):
                tables[at].do(deed, (batch for _, _, batch in pieces))
            for table in tables.values():
                table.finish(self.run)
            for own in opened:
                database.context.before_delivery(database, own.table, fetch.order.dataset.name)
        for transaction in opened:
            self.outcome.result.add(transaction.result)


class _Table:
    """One workspace's table within a transaction. It is made or changed to take the dataset's fields."""

    def __init__(self, fetch: Fetch, part: Part, transaction: Transaction) -> None:
        self._fetch, self._part, self._transaction = fetch, part, transaction
        self._key = fetch.order.dataset.key
        self._columns = self._evolve()

    def do(self, deed: Deed, batches: Iterable[pa.RecordBatch]) -> None:
        transaction, part = self._transaction, self._part
        if deed != Deed.WRITE:
            for batch in batches if part.has_rows else ():
                transaction.delete_matching(
                    self._storable(batch.select(self._key) if deed == Deed.DELETE_KEY else batch)
                )
            return
        rows = map(self._checked, batches)
        if part.replaces:
            transaction.write(rows, "replace")
        elif self._key:
            transaction.write(rows, "merge", [self._columns[name].name for name in self._key])
        elif part.is_fresh:
            transaction.write(rows, "append")
        else:
            compared = [*part.kept.get("compared", self._fetch.order.types), STAMP]
            names = [self._columns[name].name for name in compared if name in self._columns]
            transaction.add_lacking(rows, names, self._near())

    def finish(self, run: str) -> None:
        transaction, part, result = self._transaction, self._part, self._transaction.result
        if part.replaces and not transaction.is_written:
            transaction.write((), "replace")
        has_rows = bool(result.rows_inserted or result.rows_updated) or (part.has_rows and not result.rows_deleted)
        if not has_rows and result.rows_deleted:
            has_rows = bool(transaction.database.filled([transaction.table]))
        transaction.is_written = True
        transaction.advance(self._fetch.position(part, run) | {"has_rows": has_rows})

    def _evolve(self) -> dict[str, Column]:
        """Return the table's column for each field."""
        transaction, order, main = self._transaction, self._fetch.order, self._fetch.main
        database, dialect = transaction.database, source_package(main.source.connection)
        fields = dict(order.dataset.fields)
        if main.stamp and not self._key:
            fields[STAMP] = Column(STAMP, main.scale.type)
        present, names = {column.name: column for column in transaction.columns}, list(fields)
        if not present.keys() >= fields.keys():
            names = column_names(names, list(present), database.longest_name)
        spelled = dict(zip(fields, names, strict=True))
        made = {own: replace(database.column_for(fields[name], dialect), name=own) for name, own in spelled.items()}
        transaction.evolve([present.get(own) or made[own] for own in names])
        # A type that someone chose for the table stands until the stage's changes.
        for name, type in self._part.seen.position.get("types", {}).items():
            if order.types.get(name, type) != type and spelled[name] in present:
                transaction.widen(present[spelled[name]], made[spelled[name]])
        by_name = {column.name: column for column in transaction.columns}
        return {name: by_name[own] for name, own in spelled.items()}

    def _near(self) -> str:
        """Return a condition that leaves out rows of the table which are older than all that it is given."""
        span, column = self._part.main, self._columns.get(STAMP)
        if column is None or span.takes_all or span.low is None or self._fetch.side:
            return ALL
        ruler = target_ruler(self._transaction.database, column, self._fetch.main.scale)
        low = span.low if span.new.top is None else min(span.low, span.new.top)
        return either(ruler.within(low, None), ruler.unusual(None))

    def _checked(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        values = []
        for name, column in self._columns.items():
            own, misfits = cast(batch[name], column)
            if misfits:
                row = int(misfits[0].rows.argmax())
                key = ", ".join(f"{each} = {_shown(batch[each], row)}" for each in self._key)
                raise DataError(
                    f'{f"the row with {key}, " if key else ""}column "{column.name}": {_shown(batch[name], row)} '
                    f"{misfits[0].reason}. Mend the value, or widen the column of {self._transaction.table}."
                )
            values.append(own)
        return pa.record_batch(values, names=[column.name for column in self._columns.values()])

    def _storable(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Leave out the values that the table cannot hold, since no row of it has them."""
        values, fits = {}, np.ones(len(batch), bool)
        for name in batch.schema.names:
            values[self._columns[name].name], misfits = cast(batch[name], self._columns[name])
            for each in misfits:
                fits &= ~each.rows
        return pa.record_batch(values).filter(pa.array(fits))


def _shown(values: pa.Array, row: int) -> str:
    text = as_text(values.slice(row, 1))[0].as_py()
    return "NULL" if text is None else repr(text[:_SHOWN_CHARACTERS])
