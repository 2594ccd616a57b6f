"""Finds the workspaces that have nothing to do: a few queries of each database, and one of each table of the stage."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from loadbay.connectors import open_database
from loadbay.connectors.database import Database
from loadbay.connectors.source import Source
from loadbay.core.errors import LoadbayError
from loadbay.loads.cursors.positions import Position, Tally, can_narrow
from loadbay.loads.distribute.chunks import by_connection
from loadbay.loads.distribute.orders import Order
from loadbay.loads.distribute.parts import kept_of
from loadbay.loads.distribute.positions import FEED
from loadbay.loads.distribute.tracks import Track
from loadbay.loads.distribute.workspaces import Workspace
from loadbay.writing.target import Target, streams_of

# Of more tables than this, only those are looked into whose statistics say that they are empty. A table that is
# written is always looked into, so stale statistics can only put off the refilling of one that was emptied by hand.
_MOST_PROBED = 200


@dataclass
class Findings:
    """About one dataset, by workspaces' ids. Where a database fails, they are silent: its step will report that."""

    idle: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)
    # The positions that still stand for their tables.
    kept: dict[str, dict[str, Any]] = field(default_factory=dict)


def survey(source: Source, orders: Sequence[Order], workspaces: Sequence[Workspace]) -> list[Findings]:
    findings, context = [Findings() for _ in orders], source.context
    for name, group in by_connection(workspaces).items():
        with suppress(LoadbayError), open_database(context.environment.connection(name), context, create=False) as own:
            _look(own, orders, group, findings)
    for order, found in zip(orders, findings, strict=True):
        if order.is_routine:
            with suppress(LoadbayError):
                found.idle = _idle(source, order, [each for each in workspaces if _is_sound(each, order, found)], found)
    return findings


def _look(database: Database, orders: Sequence[Order], group: Sequence[Workspace], findings: list[Findings]) -> None:
    pairs = [(order, found, each) for order, found in zip(orders, findings, strict=True) for each in group]
    targets = [Target(database, workspace.table(order.dataset.name), FEED) for order, _, workspace in pairs]
    listed, streams = database.listed([target.table for target in targets]), streams_of(targets)
    expected = [
        t.table for t, s in zip(targets, streams, strict=True) if t.table in listed and s.position.get("has_rows")
    ]
    doubted = expected if len(expected) <= _MOST_PROBED else [table for table in expected if not listed[table]]
    emptied = set(doubted) - database.filled(doubted)
    for (order, found, workspace), target, stream in zip(pairs, targets, streams, strict=True):
        if target.table not in listed:
            found.absent.add(workspace.id)
        elif kept := kept_of(stream.position, order, True, not emptied or target.table not in emptied):
            found.kept[workspace.id] = kept


def _is_sound(workspace: Workspace, order: Order, found: Findings) -> bool:
    kept = found.kept.get(workspace.id, {})
    return kept.get("client_id") == workspace.client_id and kept["types"] == order.types


def _idle(source: Source, order: Order, workspaces: list[Workspace], found: Findings) -> set[str]:
    main, side = order.tracks(source)
    for track, name in ((main, "cursor"), (side, "side")):
        if track:
            stored = {each: found.kept[each.id][name] for each in workspaces}
            workspaces = _unchanged(track, {each: own for each, own in stored.items() if own and own["is_exact"]})
    return {workspace.id for workspace in workspaces}


def _unchanged(track: Track, stored: dict[Workspace, dict[str, Any]]) -> list[Workspace]:
    if not (stored and track.has_checksum):
        return []
    positions, horizon = [Position.restored(own, track.scale) for own in stored.values()], track.source.horizon()
    tallies = track.tallies([(track.client_of(w.client_id), p.floor) for w, p in zip(stored, positions, strict=True)])
    return [
        workspace
        for workspace, old, tally in zip(stored, positions, tallies, strict=True)
        if tally == _joined(old.window, old.outside) and not can_narrow(old, horizon)
    ]


def _joined(first: Tally, second: Tally) -> Tally:
    return Tally(first.rows + second.rows, str(int(first.checksum or 0) + int(second.checksum or 0)))
