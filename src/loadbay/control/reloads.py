"""Which of a load's steps reload in an execution, and which wait until `reload_every` has passed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from loadbay.core.steps import StepSpec


@dataclass(frozen=True)
class Reloading:
    # The execution's tick, or its start if it has none.
    moment: datetime
    # Given a step's last reload, when the next is due. None for never.
    next_after: Callable[[datetime], datetime | None]

    def is_due(self, last: datetime | None) -> bool:
        # A reload in the future means that the clock was set back.
        if last is None or last > self.moment:
            return True
        due = self.next_after(last)
        return due is not None and due <= self.moment

    def thinned(self, steps: Mapping[str, StepSpec], last: Mapping[str, datetime]) -> dict[str, StepSpec]:
        """Of those that are not due, leave out the ones that only reload, and tell the others."""
        kept = {}
        for name, step in steps.items():
            if self.is_due(last.get(name)):
                kept[name] = step
            elif not step.is_reload:
                kept[name] = replace(step, options=replace(step.options, is_reload_due=False))
        return kept

    def upcoming(self, steps: Sequence[str], last: Mapping[str, datetime]) -> datetime | None:
        """Return when the first of these steps is due again, if those that are due now succeed."""
        times = (self.moment if self.is_due(last.get(step)) else last[step] for step in steps)
        return min(filter(None, map(self.next_after, times)), default=None)
