"""How far a table has been read, and the decisions that follow from it. Nothing here has an effect.

The cursor cuts a table in three. Below the floor, rows are settled. From the floor to the top lies the window, where
late commits and ties may still appear. All else is outside: rows that are new, and stamps that are NULL, infinite or
in the future. The position holds a tally of the last two, so it has the same size whatever they contain.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from loadbay.connectors.source import Horizon
from loadbay.loads.cursors.scales import Scale, Value

_VALUES = ("floor", "top", "next_floor", "first")
# A held window with this many rows is worth a write to the target that only narrows it.
_WIDE_WINDOW = 10_000


class Tally(NamedTuple):
    rows: int = 0
    checksum: str = ""


NOTHING = Tally()


@dataclass(frozen=True)
class Position:
    # Without a floor, the window starts at the table's beginning. Without a top, it is empty.
    floor: Value | None = None
    top: Value | None = None
    window: Tally = NOTHING
    outside: Tally = NOTHING
    # The floor moves here once every transaction with a number below `awaited` has ended.
    next_floor: Value | None = None
    awaited: int | None = None
    # The lowest value and the rows that have it, by which a table that was filled anew is told.
    first: Value | None = None
    oldest: Tally = NOTHING
    # How many rows outside no clock will soon bring into the window.
    strays: int = 0
    # False after the target was written from another snapshot than the tallies', and where they are mere counts.
    is_exact: bool = True

    @property
    def has_rows(self) -> bool:
        return bool(self.window.rows or self.outside.rows or self.oldest.rows)

    def stored(self, scale: Scale) -> dict[str, Any]:
        facts = vars(self)
        return facts | {name: scale.spell(facts[name]) for name in _VALUES if facts[name] is not None}

    @classmethod
    def restored(cls, facts: dict[str, Any], scale: Scale) -> "Position":
        values = {name: scale.parse(facts[name]) for name in _VALUES if facts[name] is not None}
        values |= {name: Tally(*facts[name]) for name in ("window", "outside", "oldest")}
        return cls(**facts | values)


def moved(old: Position, top: Value | None, horizon: Horizon | None, scale: Scale) -> Position:
    """Return the bounds after a read that saw this top and these transactions. None of them ever goes back."""
    top = highest(old.top, top)
    wanted = None if top is None else scale.behind(top)
    if horizon is None or horizon.oldest >= horizon.next:
        return replace(old, top=top, floor=highest(old.floor, wanted), next_floor=None, awaited=None)
    if old.awaited is not None and horizon.oldest < old.awaited <= horizon.next:
        return replace(old, top=top)
    floor = highest(old.floor, old.next_floor) if is_released(old, horizon) else old.floor
    return replace(old, top=top, floor=floor, next_floor=wanted, awaited=horizon.next)


def is_released(position: Position, horizon: Horizon | None) -> bool:
    return horizon is not None and position.awaited is not None and horizon.oldest >= position.awaited


def can_narrow(position: Position, horizon: Horizon | None) -> bool:
    return is_held_wide(position) and is_released(position, horizon)


def is_held_wide(position: Position) -> bool:
    is_held = position.awaited is not None and position.next_floor != position.floor
    return is_held and position.window.rows > _WIDE_WINDOW


def looks_refilled(old: Position, first: Value, oldest: Tally, last: Value | None) -> bool:
    """Whether a table whose window has changed also starts or ends in a way that writing to it does not explain."""
    if old.top is None:
        return False
    if last is None or (old.floor is not None and last < old.floor):
        return old.window.rows > 0
    if (first, oldest) == (old.first, old.oldest):
        return False
    if last < old.top:
        return True
    # Purges and updates only take rows from the start.
    is_settled = old.floor is not None and old.first is not None and first < old.floor
    return is_settled and bool(first < old.first or (first == old.first and oldest.rows >= old.oldest.rows))


def highest(*values: Value | None) -> Value | None:
    return max((value for value in values if value is not None), default=None)
