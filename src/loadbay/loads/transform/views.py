"""PostgreSQL keeps a column that a view reads. So models' views step aside while what they read changes."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from loadbay.connectors.database import Database
from loadbay.core.errors import DataError, DefinitionError
from loadbay.core.names import TableName
from loadbay.writing import bookkeeping, queries
from loadbay.writing.bookkeeping import Stream
from loadbay.writing.target import Target, Transaction

FEED = "model"


@dataclass(frozen=True)
class _Dropped:
    view: TableName
    stream: Stream
    grants: list[str]


@contextmanager
def set_aside(
    transaction: Transaction, columns: Sequence[str] | None, readers: Collection[TableName]
) -> Iterator[None]:
    """Drop the models' views that read these columns, and make them again afterwards, in the same transaction.

    One whose last query no longer fits is left to its own step if it is among the `readers`, and else refuses.
    """
    database = transaction.database
    # Two tables under one view would each drop it, and wait for each other.
    database.execute("SELECT pg_advisory_xact_lock(hashtext('loadbay views'))")
    dropped = list(_drop_views(database, transaction.table, columns))
    yield
    for old in reversed(dropped):
        if (misfit := _make_again(database, old)) is None:
            continue
        if old.view not in map(database.resolve, readers):
            raise DefinitionError(
                f"The view {old.view} would no longer fit ({misfit}), and this load would not make it again. "
                "Nothing was changed. Mend its model, or drop the view."
            )
        bookkeeping.swap(database, old.stream, {"grants": old.grants}, old.stream.receipt)
        transaction.changes.append(f"The view {old.view} no longer fits, and is gone until its step makes it again.")


def _drop_views(database: Database, table: TableName, columns: Sequence[str] | None) -> Iterator[_Dropped]:
    for view in database.views_on(table, columns):
        stream = Target(database, view, FEED).stream()
        # It may be gone already, as a reader of an earlier one.
        if "sql" in stream.position and database.is_view(view):
            yield from _drop_views(database, view, None)
            yield _Dropped(view, stream, queries.drop(database, view, is_view=True))


def _make_again(database: Database, old: _Dropped) -> str | None:
    """Return why it cannot be made."""
    database.execute("SAVEPOINT before_view")
    try:
        database.execute(f"CREATE VIEW {database.name(old.view)} AS {old.stream.position['sql']}")
    except (DataError, DefinitionError) as error:
        database.execute("ROLLBACK TO before_view")
        return str(error)
    for grant in old.grants:
        database.execute(grant)
    return None
