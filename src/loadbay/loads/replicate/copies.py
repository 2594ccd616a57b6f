"""One table's copy: what is read, where it goes, and what its position must remember."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from loadbay.connectors.source import SourceTable, as_text
from loadbay.core.errors import DefinitionError
from loadbay.core.names import TableName
from loadbay.core.types import Column
from loadbay.definitions.replicate import Method, NewColumns

# A table is the copy of one source at a time. Which one is part of the fingerprint.
FEED = "replica"
# In a position: up to where in a log the rows may be ahead of it. A copy or a repair leaves that unknown.
UNSURE = "unsure_until"


@dataclass(frozen=True)
class TableCopy:
    """All that its step needs. It can be pickled, and holds no secret that was given by reference."""

    # Tells it from the load's other tables.
    name: str
    source: SourceTable
    target: TableName
    # By name or URL, as written.
    source_connection: str
    target_connection: str
    # The source's columns that are read. Every name below is spelled as the source does.
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    where: str | None = None
    method: Method = "reload"
    cursor: str | None = None
    lookback: timedelta | int | None = None
    priority: int = 0
    hashed: tuple[str, ...] = ()
    # As written.
    hash_key: str | None = None
    # The patterns of `columns` that hide something, and the columns that any pattern names.
    hiding: tuple[str, ...] = ()
    ruled: tuple[str, ...] = ()
    new_columns: NewColumns = "add"
    # The source's columns that `new_columns` keeps out.
    ignored: tuple[str, ...] = ()
    # Whether source and target are one database.
    is_local: bool = False
    # Changes when the rows that were copied so far no longer count.
    fingerprint: str = ""
    # The columns that are read as text, since one of their values was too odd for their type.
    odd: tuple[str, ...] = ()
    # Why its step will fail.
    problem: str | None = None

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def condition(self, other: str | None = None) -> str | None:
        """Return its own `where` and another. The line break ends a last comment."""
        return " AND ".join(f"({each}\n)" for each in (self.where, other) if each) or None

    def with_odd(self, names: Sequence[str]) -> "TableCopy":
        odd = tuple(column.name for column in self.columns if column.name in (*self.odd, *names))
        return replace(self, odd=odd, columns=tuple(as_text(c) if c.name in names else c for c in self.columns))

    def types(self) -> dict[str, str]:
        """Return what tells when a column was retyped at the source."""
        described = {c.name: f"{c.native or c.type} {c.length} {c.second_digits}" for c in self.columns}
        return described | {name: f"hash {described[name]}" for name in self.hashed if name in described}


def settled(copy: TableCopy, position: dict[str, Any]) -> TableCopy:
    """Read as text what had to be before, and apply `new_columns` to what the source has gained since."""
    if copy.problem:
        raise DefinitionError(copy.problem)
    copy = copy.with_odd(position.get("odd", ()))
    if copy.new_columns == "add" or "known" not in position:
        return copy
    accepted = {*position["known"], *copy.ruled}
    new = tuple(column.name for column in copy.columns if column.name not in accepted)
    needed = [name for name in new if name in (*copy.key, copy.cursor)]
    if refused := (new if copy.new_columns == "fail" else needed):
        raise DefinitionError(
            f"{copy.source.name} has new columns: {', '.join(refused)}. Nothing of it was read. Say under `columns` "
            f'whether to keep, hash or exclude each, as in "{copy.source.name}.{refused[0]}": keep.'
        )
    return replace(copy, columns=tuple(column for column in copy.columns if column.name not in new), ignored=new)


def is_outdated(copy: TableCopy, position: dict[str, Any]) -> bool:
    """Whether the rows in the target were copied under other rules, or lack a column."""
    return position.get("fingerprint") != copy.fingerprint or not copy.types().items() <= position["types"].items()


def remembered(copy: TableCopy, position: dict[str, Any]) -> dict[str, Any]:
    """Return the position with this copy's rules in it."""
    known = {*position.get("known", ()), *(column.name for column in copy.source.columns)}.difference(copy.ignored)
    types = position.get("types", {}) | copy.types()
    rules = {"fingerprint": copy.fingerprint, "known": sorted(known), "types": types, "odd": list(copy.odd)}
    return position | rules | {"source": [copy.source.name.schema, copy.source.name.name]}
