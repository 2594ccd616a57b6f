"""Asks a source what has happened since a position."""

import hmac
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from loadbay.connectors.source import Source, SourceTable
from loadbay.core.errors import DataError
from loadbay.core.types import TEXT, TIMESTAMP, Column
from loadbay.loads.cursors.positions import NOTHING, Position, Tally, is_held_wide, is_released, looks_refilled, moved
from loadbay.loads.cursors.rulers import NONE, Ruler, either, source_ruler
from loadbay.loads.cursors.scales import Value, scale_of

# A table of this many bytes is worth waiting so many seconds for open transactions before its first read.
_LARGE, _PATIENCE = 32 << 20, 2.0
# No time zone is so far ahead.
_NEVER_SOON = timedelta(days=1)


@dataclass(frozen=True)
class Increment:
    """What takes a copy from one position to the next."""

    old: Position
    new: Position
    window_changed: bool
    outside_changed: bool
    # The table seems to have been emptied and filled again.
    is_refilled: bool = False

    def condition(self, ruler: Ruler) -> str:
        """Return the rows to read from the source, which without a key are also those to delete from the copy."""
        return either(
            ruler.window(self.old.floor, self.old.top) if self.window_changed else NONE,
            ruler.newer(self.old.top, self.new.top),
            ruler.outside(self.new.top) if self.outside_changed else NONE,
        )


class Follower:
    """The rows of a table that meet `where`. With a `secret`, the tallies tell nothing about hashed columns."""

    def __init__(
        self,
        source: Source,
        table: SourceTable,
        columns: Sequence[Column],
        cursor: Column,
        lookback: timedelta | int | None = None,
        where: str | None = None,
        secret: bytes = b"",
    ) -> None:
        if source.dialect == "sqlite" and cursor.type == TEXT:
            cursor = replace(cursor, type=TIMESTAMP)
        self.source, self.table, self.cursor, self.where, self.secret = source, table, cursor, where, secret
        self.scale = scale_of(cursor, lookback)
        self.ruler = source_ruler(source, cursor, self.scale)
        self._checksum = source.checksum(columns)
        self._read = ", ".join(map(source.quote, dict.fromkeys(column.name for column in (*columns, cursor))))

    def is_idle(self, old: Position) -> bool:
        return bool(idle_among(self.source, [(self, old)]))

    def beginning(self) -> Position:
        """Return the position of an empty copy. Ask before the snapshot.

        Nothing bounds the stamps of transactions that are open at a first read, so its window is the whole table
        unless they end first.
        """
        if self.table.size < _LARGE or self.source.horizon() is None:
            return Position()
        top = self._ends(None)[1]
        held = moved(Position(), top, self.source.horizon(), self.scale)
        deadline = time.monotonic() + _PATIENCE
        while held.awaited and not is_released(held, self.source.horizon()) and time.monotonic() < deadline:
            self.source.context.wait(0.02)
        return replace(held, top=None)

    def increment(self, old: Position, has_same_columns: bool = True) -> Increment:
        """Ask in the snapshot in which the rows are read."""
        ruler, now = self.ruler, self.source.clock()
        present = self.scale.at(now)
        first, highest = self._ends(present if present is None or old.top is None else max(present, old.top))
        new = moved(old, highest, self.source.horizon(), self.scale)
        before, window, outside, strays = self._tallies(
            ruler.window(old.floor, old.top),
            ruler.window(new.floor, new.top),
            ruler.outside(new.top),
            ruler.unusual(self.scale.at(now + _NEVER_SOON)),
        )
        is_known = has_same_columns and old.top is not None and (first, before) == (old.first, old.window)
        oldest = old.oldest if is_known else self._tallies(ruler.window(first, first))[0]
        new = replace(new, window=window, outside=outside, first=first, oldest=oldest, strays=strays.rows)
        compared = oldest if has_same_columns else old.oldest
        is_exact = old.is_exact and self._checksum is not None
        may_differ = before != old.window or self._checksum is None
        return Increment(
            old,
            replace(new, is_exact=self._checksum is not None),
            window_changed=before != old.window or not is_exact,
            outside_changed=outside != old.outside or not is_exact,
            is_refilled=may_differ and looks_refilled(old, first, compared, highest),
        )

    def misses_rows(self, step: Increment, count_copied: Callable[[Callable[[Ruler], str]], int | None]) -> bool:
        """Whether the copy lacks settled rows. It is only asked where something hints at that."""
        old, new = step.old, step.new
        if old.floor is None:
            return False
        starts_later = step.window_changed and new.first is not None and old.first != new.first < old.floor
        if starts_later and count_copied(lambda ruler: ruler.window(new.first, new.first)) == 0:
            return True
        # A stamp that was missing or mistyped may have been set to one in the past.
        copied = count_copied(lambda ruler: ruler.settled(old.floor)) if new.strays < old.strays else None
        return copied is not None and self.count(self.ruler.settled(old.floor)) > copied

    def count(self, condition: str) -> int:
        return int(self.source.rows(f"SELECT count(*) {self._rows(condition)}")[0][0])

    def _ends(self, latest: Value | None) -> tuple[Value | None, Value | None]:
        if latest is None and self.scale.earliest is not None:
            latest = self.scale.at(self.source.clock())
        ends = (self.source.text_of(f"{end}({self.ruler.value})", self.cursor) for end in ("min", "max"))
        low, high = self.source.rows(f"SELECT {', '.join(ends)} {self._rows(self.ruler.within(None, latest))}")[0]
        try:
            return (None, None) if low is None else (self.scale.parse(low), self.scale.parse(high))
        except ValueError:
            raise DataError(
                f'The cursor "{self.cursor.name}" of {self.table.name} runs from {low} to {high}, and one of these '
                "cannot be followed. Correct it, or leave its row out with `where`."
            ) from None

    def _tallies(self, *parts: str) -> list[Tally]:
        return self._summed(self.source.rows(self._grouping(parts)), len(parts))

    def _grouping(self, parts: Sequence[str], label: int = 0, most: int | None = None) -> str:
        """Parts may overlap, and each row is still hashed once. With `most`, it looks at no more rows."""
        member = " + ".join(f"CASE WHEN {part} THEN {1 << n} ELSE 0 END" for n, part in enumerate(parts))
        # Some of the systems that have no checksum cannot group by a number either.
        checksum, group = (self._checksum, "1") if self._checksum else ("0", member)
        rows = self._rows(either(*parts))
        if most is not None:
            rows = f"FROM (SELECT {self._read} {rows} LIMIT {most}) AS some_rows"
        return f"SELECT {member}, count(*), {checksum}, {label} {rows} GROUP BY {group}"

    def _summed(self, groups: Sequence[tuple[Any, ...]], parts: int) -> list[Tally]:
        tallies = []
        for n in range(parts):
            own = [(int(rows), int(checksum)) for group, rows, checksum, _ in groups if int(group) >> n & 1]
            sealed = hmac.digest(self.secret, str(sum(checksum for _, checksum in own)).encode(), "sha256")
            tallies.append(Tally(sum(rows for rows, _ in own), sealed[:12].hex()) if own else NOTHING)
        return tallies

    def _rows(self, condition: str) -> str:
        own = f"({self.where}\n) AND " if self.where else ""
        return f"FROM {self.source.name(self.table.name)} WHERE {own}({condition})"


def idle_among(source: Source, tables: Sequence[tuple[Follower, Position]]) -> list[int]:
    """Return the places of the tables that have nothing to do. It takes one query for all, and so no snapshot."""
    exact = {at: (follower, old) for at, (follower, old) in enumerate(tables) if old.is_exact and follower._checksum}
    # One row more than expected is proof enough, however many are new.
    queries = [
        follower._grouping(
            [follower.ruler.window(old.floor, old.top), follower.ruler.outside(old.top)],
            at,
            most=old.window.rows + old.outside.rows + 1,
        )
        for at, (follower, old) in exact.items()
    ]
    groups = defaultdict(list)
    for group in source.rows(" UNION ALL ".join(queries)) if queries else ():
        groups[group[-1]].append(group)
    return [
        at
        for at, (follower, old) in exact.items()
        if follower._summed(groups[at], 2) == [old.window, old.outside] and not _can_narrow(source, old)
    ]


def _can_narrow(source: Source, old: Position) -> bool:
    return is_held_wide(old) and is_released(old, source.horizon())
