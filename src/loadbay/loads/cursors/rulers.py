"""The parts of a table as SQL conditions, which must choose the same rows in a source and in its copy."""

from collections.abc import Callable
from dataclasses import dataclass

from pyarrow import types

from loadbay.connectors.database import Database
from loadbay.connectors.source import Source, quoted_text
from loadbay.core.names import quote
from loadbay.core.types import Column, is_moment
from loadbay.loads.cursors.scales import Scale, Value

ALL, NONE = "1 = 1", "1 = 0"


@dataclass(frozen=True)
class Ruler:
    """A cursor as one database compares it."""

    value: str
    literal: Callable[[Value], str]
    earliest: Value | None

    def within(self, low: Value | None, high: Value | None) -> str:
        """Both ends count, and None is no end."""
        low = self.earliest if low is None else low
        start = f"{self.value} IS NOT NULL" if low is None else f"{self.value} >= {self.literal(low)}"
        return start if high is None else f"{start} AND {self.value} <= {self.literal(high)}"

    def before(self, low: Value | None, end: Value | None) -> str:
        return self.within(low, None) + ("" if end is None else f" AND {self.value} < {self.literal(end)}")

    def window(self, floor: Value | None, top: Value | None) -> str:
        return NONE if top is None else self.within(floor, top)

    def settled(self, floor: Value | None) -> str:
        return NONE if floor is None else self.before(None, floor)

    def newer(self, old_top: Value | None, top: Value | None) -> str:
        if old_top is None or top == old_top:
            return self.window(None, None if top == old_top else top)
        return f"{self.value} > {self.literal(old_top)} AND {self.value} <= {self.literal(top)}"

    def outside(self, top: Value | None) -> str:
        return ALL if top is None else self.unusual(top)

    def unusual(self, latest: Value | None) -> str:
        early = [] if self.earliest is None else [f"{self.value} < {self.literal(self.earliest)}"]
        late = [] if latest is None else [f"{self.value} > {self.literal(latest)}"]
        return either(f"{self.value} IS NULL", *early, *late)


def either(*conditions: str) -> str:
    return " OR ".join(f"({condition})" for condition in conditions if condition != NONE) or NONE


def source_ruler(source: Source, column: Column, scale: Scale) -> Ruler:
    name = source.quote(column.name)
    if source.dialect == "sqlite" and is_moment(scale.type):
        return _sqlite_time(name, scale)
    return Ruler(name, lambda value: source.literal(scale.spell(value), column), scale.earliest)


def target_ruler(database: Database, column: Column, scale: Scale) -> Ruler:
    """The column may be text, which it becomes for a value such as infinity."""
    name, type = quote(column.name), database.sql_type(Column(column.name, scale.type))
    if database.dialect == "sqlite" and is_moment(scale.type):
        return _sqlite_time(name, scale)
    if not is_moment(scale.type):
        type = "NUMERIC" if database.dialect != "duckdb" else "DECIMAL(38, 0)"
        return Ruler(name if types.is_integer(column.type) else f"CAST({name} AS {type})", str, None)
    cast = "TRY_CAST" if database.dialect == "duckdb" else "CAST"
    value = name if column.type == scale.type else f"{cast}({name} AS {type})"
    return Ruler(value, lambda value: f"CAST({quoted_text(scale.spell(value))} AS {type})", scale.earliest)


def _sqlite_time(name: str, scale: Scale) -> Ruler:
    """A time is text there, in any of several spellings that do not sort together. Its own functions cut digits."""
    if types.is_date(scale.type):
        return Ruler(f"date({name})", lambda value: quoted_text(str(value)), scale.earliest)
    zone = f"ltrim(substr({name}, 20), '.0123456789')"
    seconds = f"datetime(substr({name}, 1, 19) || CASE length({zone}) WHEN 6 THEN {zone} ELSE '' END)"
    fraction = f"CASE substr({name}, 20, 1) WHEN '.' THEN CAST(substr({name}, 20, 7) AS REAL) ELSE 0 END"
    value = f"({seconds} || substr(printf('%.6f', {fraction}), 2))"
    return Ruler(value, lambda value: quoted_text(value.isoformat(" ", "microseconds")), scale.earliest)
