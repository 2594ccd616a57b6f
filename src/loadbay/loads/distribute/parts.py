"""One workspace's part in a load of one dataset, and the decisions about it. Nothing here has an effect."""

from dataclasses import dataclass, field, replace
from typing import Any

from loadbay.connectors.source import Horizon
from loadbay.core.names import TableName
from loadbay.core.types import Column
from loadbay.loads.cursors.positions import Position, Tally, can_narrow, highest, moved
from loadbay.loads.cursors.scales import Scale, Value
from loadbay.loads.distribute.entries import AUTO
from loadbay.loads.distribute.orders import Order
from loadbay.loads.distribute.workspaces import Workspace
from loadbay.writing.bookkeeping import Stream


@dataclass(frozen=True)
class Facts:
    """What a workspace's fetched rows are, measured by a position."""

    window: Tally
    outside: Tally
    # The highest stamp that may move the position, and the lowest above its top.
    highest: Value | None
    following: Value | None
    # How many stamps are NULL or too early.
    undated: int


@dataclass
class Span:
    """A workspace's progress through one table of the stage, and which of its rows this load takes."""

    old: Position = field(default_factory=Position)
    new: Position = field(default_factory=Position)
    takes_all: bool = False
    takes_outside: bool = False
    # From `low` to `high`, both included. None is no end.
    takes_range: bool = False
    low: Value | None = None
    high: Value | None = None
    # Later rows do not count, not even as versions of a key.
    ceiling: Value | None = None
    is_changed: bool = True


@dataclass
class Part:
    workspace: Workspace
    table: TableName
    seen: Stream
    columns: list[Column]
    # The position, or nothing if the table no longer holds what that stands for.
    kept: dict[str, Any]
    has_rows: bool
    main: Span = field(default_factory=Span)
    side: Span = field(default_factory=Span)
    replaces: bool = False
    # Whether the workspace can have none of the rows that it is given.
    is_fresh: bool = False
    # The highest stamp that a window or an unrestricted load has written, which may be above the LSLTS.
    reach: Value | None = None


def kept_of(position: dict[str, Any], order: Order, exists: bool, has_rows: bool) -> dict[str, Any]:
    is_lost = not exists or (position.get("has_rows") and not has_rows)
    return {} if is_lost or position.get("rules") != order.rules else position


def begin(part: Part, order: Order, scale: Scale, side_scale: Scale | None) -> Value | None:
    """Restore the part's positions, and return the floor from which its rows are needed."""
    kept = part.kept
    part.replaces = order.is_full or (order.is_complete and not kept.get("cursor"))
    is_anew = order.is_complete and order.asked.mode == "FULL"
    if kept.get("cursor") and not is_anew:
        part.main.old = Position.restored(kept["cursor"], scale)
    if kept.get("side") and side_scale and not is_anew:
        part.side.old = Position.restored(kept["side"], side_scale)
    if kept.get("reach") and not (part.replaces and order.is_complete):
        part.reach = scale.parse(kept["reach"])
    old = part.main.old
    if order.is_manual:
        return scale.above(old.top) if order.asked.includes_lslts else None
    if part.replaces or _gains_fields(part, order) or old.floor is None:
        return None
    return old.floor if order.start is None else min(old.floor, order.start)


def advance(span: Span, facts: Facts, order: Order, horizon: Horizon | None, scale: Scale) -> None:
    """Set the bounds that follow a complete load. Their tallies are still the old ones."""
    span.new = new = moved(span.old, facts.highest, horizon, scale)
    if order.calm is not None and new.top is not None:
        # The transactions that hold the floor began after the calm, as the run's own do on a shared server.
        floor = scale.behind(min(new.top, order.calm))
        if floor is not None and (new.floor is None or floor > new.floor):
            span.new = replace(new, floor=floor)


def take_changes(span: Span, before: Facts, after: Facts, is_exact: bool, scale: Scale) -> None:
    old = span.old
    is_known = old.is_exact and is_exact
    is_late = not is_known or _counted(before.window) != _counted(old.window)
    span.new = replace(span.new, window=after.window, outside=after.outside, is_exact=is_exact)
    span.takes_range, span.high = span.new.top is not None, span.new.top
    span.low = old.floor if is_late else scale.above(old.top)
    span.takes_outside = not is_known or _counted(after.outside) != _counted(old.outside)
    span.is_changed = is_late or span.takes_outside or span.new.top != old.top


def take_window(span: Span, facts: Facts, order: Order, reach: Value | None) -> None:
    """The floor stays, so that the next complete load looks again at all that the window left out."""
    old = span.old
    has_gap = order.start is not None and facts.following is not None and facts.following < order.start
    span.new = replace(old, top=old.top if has_gap else highest(old.top, facts.highest), is_exact=False)
    span.takes_range, span.low, span.high = True, old.floor if order.start is None else order.start, order.end
    span.ceiling = None if order.end is None else highest(order.end, old.top, reach)


def take_asked(span: Span, facts: Facts, order: Order, scale: Scale) -> None:
    """Nothing is automatic in an unrestricted load."""
    old, asked = span.old, order.asked
    span.takes_range = asked.includes_lslts and old.top is not None
    span.takes_all, span.low, span.new = not span.takes_range, scale.above(old.top), old
    is_retrieved = span.takes_all or facts.following is not None
    lslts = (facts.highest if is_retrieved else None) if asked.update_lslts == AUTO else order.lslts
    if lslts is not None:
        span.new = Position(floor=scale.above(lslts), top=lslts, is_exact=False)


def conclude(part: Part, order: Order, scale: Scale, horizon: Horizon | None) -> bool:
    """Settle how the part is written, and say whether it must be."""
    main, side, old = part.main, part.side, part.main.old
    is_sound = order.is_routine and bool(part.kept.get("cursor")) and part.kept["types"] == order.types
    if is_sound and not (main.is_changed or (order.has_side and side.is_changed) or can_narrow(old, horizon)):
        return False
    if order.is_complete:
        main.takes_all = part.replaces or _gains_fields(part, order)
        is_behind = part.reach is None or (old.top is not None and part.reach <= old.top)
        is_above = is_behind and old.is_exact and old.top is not None and main.low == scale.above(old.top)
        part.is_fresh = is_above and not old.outside.rows and not (order.has_side and side.is_changed)
    return True


def position_after(part: Part, order: Order, scale: Scale, side_scale: Scale | None, run: str) -> dict[str, Any]:
    kept, new, workspace = part.kept, part.main.new, part.workspace
    # Without a cursor, the next complete load is a first one.
    has_cursor = not order.is_manual or bool(kept.get("cursor")) or new.top is not None
    return {
        "workspace": workspace.id,
        "client_id": workspace.client_id,
        "dataset": order.dataset.name,
        "is_routed": not order.dataset.is_shared,
        "lslts": None if new.top is None else scale.spell(new.top),
        "custom_state": order.asked.upload_state or part.seen.position.get("custom_state"),
        "rules": order.rules,
        "types": order.types if order.is_complete else kept.get("types", order.types),
        "compared": list(order.types) if part.replaces else kept.get("compared", list(order.types)),
        "cursor": new.stored(scale) if has_cursor else None,
        "side": part.side.new.stored(side_scale) if side_scale else kept.get("side"),
        "reach": None if part.reach is None else scale.spell(part.reach),
        "run": run,
    }


def _gains_fields(part: Part, order: Order) -> bool:
    """Whether rows that were loaded lack a field. Without a key they cannot be found, and stay as they are."""
    return order.is_complete and bool(order.dataset.key) and not order.types.keys() <= part.kept.get("types", {}).keys()


def _counted(tally: Tally) -> tuple[int, int]:
    return tally.rows, int(tally.checksum or 0)
