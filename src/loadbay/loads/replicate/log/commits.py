"""One transaction in the target: whole transactions of the source, in all their tables, and the place in the log.

In a lake it is one commit for each table, and then one for the place.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

from loadbay.connectors.database import Database
from loadbay.connectors.source import NeedsText
from loadbay.core.changes import Changes, Piece, TableEvent
from loadbay.core.crashpoints import crash_point
from loadbay.core.errors import DataError, DefinitionError, FailedTestError, UnavailableError
from loadbay.core.names import TableName
from loadbay.loads.replicate.copies import FEED
from loadbay.loads.replicate.log.capture import Capture
from loadbay.loads.replicate.log.progress import Place, Progress
from loadbay.loads.replicate.log.writer import Follower, Outdated, Writer
from loadbay.writing import bookkeeping
from loadbay.writing.change_table import CONSUMED, READ_FROM, SEQUENCE
from loadbay.writing.target import Target, Transaction, streams_of, transactions

Followers = Mapping[TableName, Follower]
News = list[tuple[Follower, Changes | TableEvent]]


class Setback(Exception):
    """One table could not take its changes. Nothing was committed, and the others can go on without it."""

    def __init__(self, table: str, cause: Exception) -> None:
        self.table, self.cause = table, cause


def news(capture: Capture, followers: Followers, piece: Piece) -> News:
    found = []
    for item in piece.items:
        with _blamed(follower := followers[item.table]):
            if (left := follower.news(item, stores=capture.stores, applies=capture.applies)) is not None:
                found.append((follower, left))
    return found


def commit(
    database: Database, capture: Capture, progress: Progress, followers: Followers, first: Piece, rest: Iterable[Piece]
) -> tuple[Progress, Piece]:
    """Write pieces up to the first that ends where a transaction does, and return that."""
    touched = {item.table for item in first.items}
    involved = [
        f for table, f in followers.items() if table in touched or f.place.owes_marker or first.position is None
    ]
    with _writers(database, capture, involved) as writers:
        owing = [writer for writer in writers.values() if writer.follower.place.owes_marker]
        # A change table may be older than this log.
        number = max([progress.sequence, *(last + 1 for last in _last_numbers([w.stored for w in owing if w.stored]))])
        number = max([number, *(writer.kept.sequence for writer in writers.values())])
        owing, number = _mark_reloads(owing, number, 0)
        for piece in chain([first], rest):
            if items := news(capture, followers, piece):
                orders = [int(n) for _, i in items for n in (i.order[[0, -1]] if isinstance(i, Changes) else [i.order])]
                start = number - 2 * min(orders)
                for follower, item in items:
                    with _blamed(follower):
                        writers[follower].write(item, start)
                number = start + 2 * max(orders) + 2
            if piece.position is not None:
                break
        if piece.position is None:
            raise UnavailableError("The source's log ended inside a transaction, of which nothing was applied.")
        owing, number = _mark_reloads(owing, number, piece.position)
        origin, places = next(iter(followers.values())).log.origin(piece.position), {}
        for follower in followers.values():
            moved = Place(follower.place.mark, piece.position, origin=origin)
            place = moved if follower.position < piece.position else follower.place
            places[str(follower.copy.target)] = replace(place, owes_marker=writers.get(follower) in owing)
        progress = replace(progress, places=progress.places | places, sequence=number)
        if database.is_lake:
            for writer in writers.values():
                writer.note(piece.position, number)
        else:
            progress = progress.save(database)
    if database.is_lake:
        crash_point("before_progress")
        with database.transaction():
            progress = progress.save(database)
    for follower in followers.values():
        follower.place = places[str(follower.copy.target)]
        follower.position = follower.place.position or 0
    for writer in writers.values():
        database.context.committed.add(writer.parts[0].result)
    return progress, piece


@contextmanager
def _writers(database: Database, capture: Capture, followers: list[Follower]) -> Iterator[dict[Follower, Writer]]:
    if not followers:
        with database.transaction():
            yield {}
        return
    # A change table comes first: what the log leaves out of a change is taken from the copy, which must not be ahead.
    targets = [Target(database, table, FEED) for each in followers for table in reversed(capture.tables(each.copy))]
    with transactions(targets, streams_of(targets)) as parts:
        left, writers = iter(parts), {}
        for follower in followers:
            stored, current = (next(left) if is_on else None for is_on in (capture.stores, capture.applies))
            with _blamed(follower):
                writers[follower] = Writer(follower, current, stored)
        yield writers
        # The load's tests are run here, where a failure can be put down to its table.
        for follower, writer in writers.items():
            for part in (part for part in writer.parts if part.is_written):
                with _blamed(follower):
                    database.context.before_commit(database, part.table)
                part.is_written = False


def _mark_reloads(owing: list[Writer], number: int, reached: int) -> tuple[list[Writer], int]:
    """A reload's marker follows the changes that were older than the reload. Return who still owes one."""
    left = []
    for writer in owing:
        if max(reached, writer.follower.position) < writer.follower.mark["snapshot"]["position"]:
            left.append(writer)
            continue
        with _blamed(writer.follower):
            writer.mark_reload(number)
        number += 1
    return left, number


def _last_numbers(tables: list[Transaction]) -> Iterator[int]:
    """The numbers of pruned rows are known from those who read them."""
    if not tables:
        return
    database = tables[0].database
    names = {database.identity(stored.table) for stored in tables}
    yield from (at[CONSUMED] for _, _, at in bookkeeping.written(database) if at.get(READ_FROM) in names)
    for stored in tables:
        yield int(database.rows(f"SELECT max({SEQUENCE.name}) FROM {database.name(stored.table)}")[0][0] or 0)


@contextmanager
def _blamed(follower: Follower) -> Iterator[None]:
    try:
        yield
    except NeedsText as error:
        raise Setback(follower.copy.name, Outdated(error.column)) from error
    except (Outdated, DataError, DefinitionError, FailedTestError) as error:
        raise Setback(follower.copy.name, error) from error
