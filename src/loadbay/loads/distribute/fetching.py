"""The one fetch of a dataset for a chunk of workspaces, and what each of them takes from it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from loadbay.connectors.source import Horizon, Source
from loadbay.loads.cursors.positions import highest
from loadbay.loads.cursors.scales import Value
from loadbay.loads.distribute import parts as decisions
from loadbay.loads.distribute.orders import Order
from loadbay.loads.distribute.parts import Facts, Part, Span
from loadbay.loads.distribute.scratch import MAIN, SIDE, Scratch, scratch_for
from loadbay.loads.distribute.tracks import Track


@dataclass(frozen=True)
class Fetch:
    order: Order
    main: Track
    side: Track | None
    scratch: Scratch
    parts: Sequence[Part]
    # The places of the parts that have something to write.
    due: Sequence[int]

    def position(self, part: Part, run: str) -> dict[str, Any]:
        return decisions.position_after(part, self.order, self.main.scale, self.side.scale if self.side else None, run)


@contextmanager
def fetched(source: Source, order: Order, given: Sequence[Part]) -> Iterator[Fetch]:
    """The source is read in one snapshot, which has ended when this yields."""
    main, side = order.tracks(source)
    parts = [replace(part, main=Span(), side=Span()) for part in given]
    floors: list[Value] = [decisions.begin(part, order, main.scale, side.scale if side else None) for part in parts]
    clients = [main.client_of(part.workspace.client_id) for part in parts]
    with scratch_for(main, side, source.context) as scratch:
        with source.snapshot():
            reading = _Reading(order, scratch, parts, source.clock(), source.horizon())
            if side:
                scratch.fill(SIDE, side.read((client, None) for client in clients))
                reading.measure_side(side)
                # Rows that came after a side table's row are written again once it is applied.
                for at, low in scratch.take_side(parts).items():
                    floors[at] = None if floors[at] is None else min(floors[at], low)
            rows = scratch.fill(MAIN, main.read(zip(clients, floors, strict=True), order.condition))
            facts = reading.measure_main(main)
            # A row without a stamp must not overwrite a version of its key that lies below the floor.
            unsure = [at for at, part in enumerate(parts) if facts[at].undated and part.main.takes_outside]
            if order.dataset.key and any(floors[at] is not None for at in unsure):
                floors = [None if at in unsure else floor for at, floor in enumerate(floors)]
                rows = scratch.fill(MAIN, main.read(zip(clients, floors, strict=True), order.condition))
        source.context.progress(rows, None)
        due = [at for at, part in enumerate(parts) if decisions.conclude(part, order, main.scale, reading.horizon)]
        if due:
            scratch.decide(parts, due, order.dataset.key, main.scale.at(reading.now))
        yield Fetch(order, main, side, scratch, parts, due)


@dataclass(frozen=True)
class _Reading:
    order: Order
    scratch: Scratch
    parts: Sequence[Part]
    now: datetime
    horizon: Horizon | None

    def measure_side(self, track: Track) -> None:
        spans = [part.side for part in self.parts]
        facts = self._facts(SIDE, track, spans)
        if not self.order.is_window:
            self._follow(SIDE, track, spans, facts)
            return
        for part, own in zip(self.parts, facts, strict=True):
            decisions.take_window(part.side, own, self.order, highest(part.main.old.top, part.reach))

    def measure_main(self, track: Track) -> list[Facts]:
        order, spans = self.order, [part.main for part in self.parts]
        facts = self._facts(MAIN, track, spans)
        if order.is_complete:
            self._follow(MAIN, track, spans, facts)
            return facts
        for part, own in zip(self.parts, facts, strict=True):
            if order.is_manual:
                decisions.take_asked(part.main, own, order, track.scale)
            else:
                decisions.take_window(part.main, own, order, part.reach)
            part.reach = highest(part.reach, own.highest)
        return facts

    def _facts(self, table: str, track: Track, spans: Sequence[Span]) -> list[Facts]:
        limits = [self._limit(track, span) for span in spans]
        return self.scratch.facts(table, self.parts, [span.old for span in spans], limits)

    def _limit(self, track: Track, span: Span) -> Value | None:
        """A stamp in the future moves no position."""
        present = track.scale.at(self.now)
        ends = [None if present is None else highest(present, span.old.top), self.order.end]
        return min((end for end in ends if end is not None), default=None)

    def _follow(self, table: str, track: Track, spans: Sequence[Span], before: Sequence[Facts]) -> None:
        for span, facts in zip(spans, before, strict=True):
            decisions.advance(span, facts, self.order, self.horizon, track.scale)
        after = self.scratch.facts(table, self.parts, [span.new for span in spans], [None] * len(spans))
        for span, old, new in zip(spans, before, after, strict=True):
            decisions.take_changes(span, old, new, track.has_checksum, track.scale)
