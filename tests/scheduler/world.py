"""A project whose clock moves only when the test says so."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from loadbay.control.audience import Audience
from loadbay.operations.history import history
from loadbay.operations.project import ProjectHandle
from loadbay.operations.schedules import ticks
from loadbay.operations.serve import scheduler_of
from tests.fake_kind import FakeKind


class BlindKind(FakeKind):
    """It cannot tell beforehand whether there is work, so each tick runs it."""

    waiting = watch = None


class World:
    def __init__(self, root):
        self.time = datetime(2026, 1, 1, tzinfo=UTC)
        self.project = ProjectHandle(root, lambda: self.time)

    def define(self, more="", **schedules):
        lines = [f"  {n}: {{kind: files, from: {n}/*, to: {n}@warehouse, schedule: {s}}}" for n, s in schedules.items()]
        (self.project.root / "loadbay.yaml").write_text("\n".join(["loads:", *lines, more]))

    @contextmanager
    def serving(self):
        with scheduler_of(self.project, Audience()) as scheduler:
            try:
                yield scheduler
            except BaseException:
                scheduler.stop()
                scheduler.stop()
                raise
            finally:
                scheduler.drain()

    def turn(self, scheduler, seconds=0):
        """Without waiting for what it starts."""
        self.time += timedelta(seconds=seconds)
        scheduler.refresh()
        scheduler.start_due()

    def advance(self, scheduler, seconds=0):
        self.turn(scheduler, seconds)
        # A look is followed by a run, and that by another look or a follower.
        for _ in range(7):
            scheduler.settle()
            scheduler.start_due()
        scheduler.settle()

    def runs(self, plan):
        """Oldest first."""
        return [(e.trigger, e.status) for e in reversed(history(self.project, None, 10_000)) if e.plan == plan]

    def ticks(self, plan):
        return [(each.outcome, each.count) for each in reversed(ticks(self.project, plan, 10_000))]
